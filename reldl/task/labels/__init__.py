"""Labelling: task SQL, cutoffs, splits, and the labels that come of them."""
