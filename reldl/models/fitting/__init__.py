"""The steps of a whole fit: checks, feature selection, attempts, the search and the refit.

`estimators` says how each member learns, and `training` holds the loops and objectives that members use.
"""
