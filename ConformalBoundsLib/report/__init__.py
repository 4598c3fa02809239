"""Figures and text for people to read."""
