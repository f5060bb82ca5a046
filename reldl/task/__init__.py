"""From a question to labels, and to what may be known at each cutoff."""
