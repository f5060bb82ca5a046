"""Rows as nodes and links as edges, in time order, with the sampler that walks them."""
