"""Scores into a table or a file, all or nothing, and back out of it."""
