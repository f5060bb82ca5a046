"""The fitted parts of a model, and how they score a snapshot."""
