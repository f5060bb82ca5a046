"""Networks with the statistics that they need to score a snapshot, and the pickling of what holds them."""
