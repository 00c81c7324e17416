"""What only a job on a Dask cluster needs."""
