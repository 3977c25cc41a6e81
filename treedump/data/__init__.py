"""A user's rows and targets in, from memory, files or Dask; and tables out."""
