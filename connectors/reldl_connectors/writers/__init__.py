"""Scores into a table or a file. Each writer replaces the rows of the same cutoffs, all or nothing."""
