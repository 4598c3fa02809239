"""K-space: how it is sampled, and how it becomes a reconstructor's input."""
