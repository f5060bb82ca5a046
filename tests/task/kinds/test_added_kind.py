"""A new kind of task takes one file, and no edit to any other. This is that file, with its tests."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
import torch

import reldl
from reldl.models.training.objectives import OBJECTIVES, Objective, TreeProblem, register_objective
from reldl.task.kinds import TASK_KINDS, TaskKind, register_kind
from tests import shops

WEB_SHARE = """
SELECT customer_id, avg((channel = 'web')::INT) FROM orders
WHERE placed_at >= $cutoff AND placed_at < $until GROUP BY customer_id
"""


class Share(TaskKind):
    """The label is a share, from 0 to 1."""

    name = "share"
    metrics = ("brier",)
    lower_is_better = ("brier",)

    def accepts(self, labels):
        return labels.dtype.is_float() and labels.is_between(0, 1).all()

    def encode(self, labels, classes):
        return labels.to_numpy()

    def objective(self, metric, targets, weights):
        return "SoftLogLoss"

    def metrics_of(self, targets, predictions):
        return lambda shares: {"brier": shares @ (predictions - targets) ** 2}

    def prediction_columns(self, predictions, classes):
        return {"prediction": pl.Series(predictions), "percent": pl.Series(100 * predictions)}


@dataclass(frozen=True)
class SoftLogLoss(Objective):
    is_probability = True
    log_odds: float

    @classmethod
    def fit(cls, labels, weights):
        mean = np.average(labels, weights=weights)
        return cls(float(np.log(mean / (1 - mean))))

    def losses(self, outputs, labels):
        logits = outputs[:, 0] + self.log_odds
        return torch.nn.functional.binary_cross_entropy_with_logits(logits, labels.float(), reduction="none")

    def predictions(self, outputs):
        return torch.sigmoid(outputs[:, 0].double() + self.log_odds)

    def tree_problems(self, labels):
        return [TreeProblem({"objective": "cross_entropy"}, labels, [self.log_odds])]

    def to_dict(self):
        return {"log_odds": self.log_odds}

    @classmethod
    def from_dict(cls, stored):
        return cls(stored["log_odds"])


@pytest.fixture(autouse=True)
def registered():
    register_kind(Share)
    register_objective("SoftLogLoss")(SoftLogLoss)
    yield
    del TASK_KINDS["share"], OBJECTIVES["SoftLogLoss"]


def web_share(**options):
    return reldl.Task(WEB_SHARE, entity="customers", horizon="30d", **options)


@pytest.mark.slow
def test_it_is_labelled_fitted_predicted_evaluated_saved_and_loaded(tmp_path):
    db = shops.database(300)
    task = web_share(kind="share")
    assert task.labels(db)["label"].is_between(0, 1).all()
    assert "share" in str(db.show(task))

    model = reldl.fit(db, task, model=[shops.QUICK, "trees"])
    scores = model.predict(db)
    assert model.kind == "share"
    assert scores.columns == ["customer_id", "cutoff", "prediction", "percent"]

    evaluation = model.evaluate()
    assert list(evaluation) == ["brier"]
    assert evaluation["brier"] < 0.25
    assert {"network", "trees", "constant"} <= evaluation.others.keys()
    assert "brier" in repr(evaluation) + evaluation._repr_html_()

    with pytest.warns(reldl.InSampleWarning):
        earlier = model.predict(db, at=task.labels(db)["cutoff"].min())
    assert model.evaluate(db=db, scores=earlier)["brier"] < 0.25

    model.save(tmp_path / "share.reldl")
    loaded = reldl.load(tmp_path / "share.reldl")
    assert loaded.predict(db).equals(scores)
    assert dict(loaded.evaluate()) == dict(evaluation)


def test_it_is_inferred_only_from_its_own_metric():
    db = shops.database(300)
    assert reldl.fit(db, web_share(), model="trees").kind == "regression"
    assert reldl.fit(db, web_share(metric="brier"), model="trees").kind == "share"


def test_a_name_is_registered_once():
    with pytest.raises(reldl.Error, match="already a kind of task named 'share'"):
        register_kind(Share)
    with pytest.raises(reldl.Error, match="already an objective named 'Binary'"):
        register_objective("Binary")(SoftLogLoss)
