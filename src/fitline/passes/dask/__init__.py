"""Passes over rows that lie on the workers of a Dask cluster."""
