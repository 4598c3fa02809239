"""The command line, which is also the worker that Slicer starts."""
