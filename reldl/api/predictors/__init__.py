"""From a request to predictions: one for each entity, or a list of items for each."""
