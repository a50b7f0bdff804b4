"""Runs a job's independent parts on Dask, or here if no scheduler is set."""

from botsieve.cluster.parts import spread

__all__ = ["spread"]
