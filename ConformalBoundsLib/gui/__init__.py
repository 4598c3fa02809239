"""The 3D Slicer front end: the only code that imports slicer, qt or ctk."""
