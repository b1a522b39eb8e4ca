"""Starting Dask and Ray."""
