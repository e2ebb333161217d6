"""Batch prediction on images and tables, on threads or on a Dask cluster."""
