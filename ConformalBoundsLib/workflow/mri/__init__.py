"""Pixel-wise intervals for accelerated MRI, with a guarantee on their risk."""
