"""Noticing an image, or a set of files, that cannot be right."""
