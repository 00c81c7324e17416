"""FME, FME/U, and the methods that they generalise."""
