"""Ranking tasks: which items of a target table each entity will turn to next."""
