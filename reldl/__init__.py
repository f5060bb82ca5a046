"""Deep learning on relational databases."""

from importlib import import_module
from typing import TYPE_CHECKING

from reldl import processes  # noqa: F401 (it must see every fork)
from reldl.errors import Error, InSampleWarning

if TYPE_CHECKING:
    from reldl import plans, synthetic
    from reldl.database import Database, connect
    from reldl.evaluation import Evaluation
    from reldl.fitting import fit
    from reldl.fitting.pretraining import pretrain
    from reldl.labels import Task
    from reldl.model import Model, load
    from reldl.monitoring import StalledFeedWarning
    from reldl.nn.config import GNN
    from reldl.pretraining.encoder import Pretrained
    from reldl.training.trees import Trees
    from reldl.unsupervised import anomalies, impute
    from reldl.writing import write

# Each name loads on first use: connecting needs no torch, and training needs no DuckDB.
_HOMES = {
    "Database": "database",
    "connect": "database",
    "Task": "labels",
    "GNN": "nn.config",
    "Evaluation": "evaluation",
    "fit": "fitting",
    "Model": "model",
    "load": "model",
    "pretrain": "fitting.pretraining",
    "Pretrained": "pretraining.encoder",
    "StalledFeedWarning": "monitoring",
    "Trees": "training.trees",
    "anomalies": "unsupervised",
    "impute": "unsupervised",
    "write": "writing",
}

__all__ = [
    "GNN",
    "Database",
    "Error",
    "Evaluation",
    "InSampleWarning",
    "Model",
    "Pretrained",
    "StalledFeedWarning",
    "Task",
    "Trees",
    "anomalies",
    "connect",
    "fit",
    "impute",
    "load",
    "plans",
    "pretrain",
    "synthetic",
    "write",
]


def __getattr__(name: str) -> object:
    if name in ("plans", "synthetic"):
        return import_module(f"reldl.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'reldl' has no attribute {name!r}")
    return getattr(import_module(f"reldl.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
