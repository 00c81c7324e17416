"""Users' own files, opened as a `DataSource`."""
