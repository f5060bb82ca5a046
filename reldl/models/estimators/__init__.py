"""Estimators, which learn from labelled examples, and the ensemble that combines them.

To add one, subclass `Estimator` and `FittedEstimator` in a file of its own, and decorate the first with
`register_estimator`. `gbdt.py` is the shortest example.
"""

# Importing them registers them, in the order in which an error lists their names.
from reldl.models.estimators import gbdt, gnn  # noqa: F401
