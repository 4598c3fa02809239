"""Segmenters, structure names and the thorax phantom."""
