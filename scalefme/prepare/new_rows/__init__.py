"""New rows, matched to the columns of a fit and checked against its values."""
