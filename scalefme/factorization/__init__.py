"""SLCF and the concept-factorization family."""
