"""Protocols, studies, calibrations and results, and the jobs that make them."""
