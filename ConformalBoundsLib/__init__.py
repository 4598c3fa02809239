"""Conformal bounds on the metrics that clinicians take from sparse-view CT."""

__version__ = "0.3.0"
