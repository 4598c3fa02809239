"""The evidence for a calibration: trials of its intervals on patients whose truth is known."""
