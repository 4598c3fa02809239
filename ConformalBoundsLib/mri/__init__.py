"""Accelerated MRI: the encoding, MoDL, and a network that predicts its error."""
