"""Files in and out: images, DICOM, scans and tables."""
