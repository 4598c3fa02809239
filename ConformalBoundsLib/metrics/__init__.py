"""Metric names, and measuring them."""
