"""NumPy and numba routines on plain arrays. Nothing here knows of Dask or xarray."""
