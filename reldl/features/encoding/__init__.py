"""Fitted column statistics, and the TensorFrames that they make of tables."""
