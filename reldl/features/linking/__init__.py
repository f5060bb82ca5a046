"""Edges where the schema has none, as extra tables and links that the graph reads like any others."""
