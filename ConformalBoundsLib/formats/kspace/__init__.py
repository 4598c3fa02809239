"""MRI subjects from their files. `subjects.py` chooses the reader."""
