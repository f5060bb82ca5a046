"""The graph for a PyG model of the user's own."""
