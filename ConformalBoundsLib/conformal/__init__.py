"""Conformal intervals and retrieval: arrays in, arrays out."""
