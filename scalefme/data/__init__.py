"""Sources as row shards, labels, validation, zarr stores and model files."""
