"""Exact, time-cut aggregates of each entity's neighbourhood, over the graph's own adjacency."""
