"""Several labels a row, and numbers: their sources, and how those are combined and assessed."""
