"""Synthetic volumes whose metric sits at an end of its interval, and which still fit the scan."""
