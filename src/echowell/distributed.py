"""Training on a Dask cluster."""

from echowell.runtime.cluster import connect

__all__ = ["connect"]
