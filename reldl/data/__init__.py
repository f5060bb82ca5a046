"""From a source to typed, timed tables."""
