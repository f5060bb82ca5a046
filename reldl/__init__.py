"""Deep learning on relational databases.

The packages follow the way of the data:

1. `reldl_connectors`, a package of its own, reads a source, and `data` makes typed, timed tables of it.
2. `task` computes the labels, splits them, and audits the columns for leaks.
3. `features` turns rows into a model's inputs, as of each cutoff.
4. `models` trains the estimators, whose networks are in `nn`. `plans` holds optional ways to train.
5. `inspection` evaluates, explains and monitors a model.

`api` joins them. Start to read at `api/fit.py`, and then at `Model.predict_batches` in `api/model.py`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from reldl.utils import processes  # noqa: F401 (it must see every fork)
from reldl.utils.errors import Error, InSampleWarning, StalledFeedError, StalledFeedWarning

if TYPE_CHECKING:
    from reldl import plans, synthetic
    from reldl.api.database import Database, connect
    from reldl.api.fit import fit
    from reldl.api.model import Model, load
    from reldl.api.scoring_session import ScoringSession
    from reldl.api.writing import write
    from reldl.inspection.evaluation import Evaluation
    from reldl.models.fitting.pretraining import pretrain
    from reldl.models.pretraining.encoder import Pretrained
    from reldl.models.training.trees import Trees
    from reldl.models.unsupervised import impute
    from reldl.models.unsupervised.anomalies import anomalies
    from reldl.nn.config import GNN
    from reldl.task.task import Task

# Each name loads on first use: connecting needs no torch, and training needs no DuckDB.
_HOMES = {
    "Database": "api.database",
    "connect": "api.database",
    "Task": "task.task",
    "GNN": "nn.config",
    "Evaluation": "inspection.evaluation",
    "fit": "api.fit",
    "Model": "api.model",
    "load": "api.model",
    "pretrain": "models.fitting.pretraining",
    "Pretrained": "models.pretraining.encoder",
    "ScoringSession": "api.scoring_session",
    "Trees": "models.training.trees",
    "anomalies": "models.unsupervised",
    "impute": "models.unsupervised",
    "write": "api.writing",
}

__all__ = [
    "GNN",
    "Database",
    "Error",
    "Evaluation",
    "InSampleWarning",
    "Model",
    "Pretrained",
    "ScoringSession",
    "StalledFeedError",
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
