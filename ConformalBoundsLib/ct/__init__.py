"""Cone-beam CT: geometry, projection, simulation and reconstruction."""
