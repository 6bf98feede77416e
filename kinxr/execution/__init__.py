"""Running work in blocks on Dask, within a memory budget. Nothing here knows of the analyses."""
