"""What each column of a table holds, and how its cells are read. Knows no file format."""
