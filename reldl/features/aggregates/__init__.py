"""Exact, time-cut summaries of each entity's neighbourhood, over the graph's own adjacency."""
