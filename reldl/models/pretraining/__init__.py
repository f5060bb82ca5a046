"""Learning without labels, and handing on what was learnt."""
