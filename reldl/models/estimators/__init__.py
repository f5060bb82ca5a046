"""Estimators, which learn from labelled examples, and the ensemble that combines them.

To add one, subclass `Estimator` and `FittedEstimator` in a file of its own, and decorate the first with
`register_estimator`. `gbdt.py` is the shortest example.
"""

# Importing them registers them, in the order in which an error lists their names.
from reldl.models.estimators import gbdt, gnn  # noqa: F401
from reldl.models.estimators.base import Attributions, Estimator, FittedEstimator
from reldl.models.estimators.context import FitContext, LoadContext
from reldl.models.estimators.registry import register_estimator

__all__ = ["Attributions", "Estimator", "FitContext", "FittedEstimator", "LoadContext", "register_estimator"]
