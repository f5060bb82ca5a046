"""The words that stand for a missing value."""

MISSING_WORDS = ("-", "?", "n/a", "na", "nan", "nat", "none", "null")
"""What people and exports commonly write for one, in lower case. Each reader adds those of its own setting."""
