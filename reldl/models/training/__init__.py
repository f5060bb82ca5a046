"""Batches, objectives and the one training loop."""
