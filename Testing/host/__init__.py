"""A strict stand-in for the Slicer application, around slicer-core's real scene."""
