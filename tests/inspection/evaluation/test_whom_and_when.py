"""The headline covers whom `predict` scores, and says what it owes to telling periods apart."""

import numpy as np
import pytest

import reldl
from reldl.inspection.evaluation.holdout import Holdout
from reldl.utils.times import DAY
from tests import shops

COUNT = 3000
PERIODS = np.arange(COUNT) * 4 // COUNT
ORDERS = (
    "SELECT customer_id, count(*) FROM orders WHERE placed_at >= $cutoff AND placed_at < $until GROUP BY 1"
)


def evaluation(kind, of_period, of_entity, is_scored=None):
    """The model knows the truth, which has a part that moves between periods and a part of each entity's own."""
    random = np.random.default_rng(0)
    signal = of_period * (PERIODS - 1.5) + of_entity * random.normal(size=COUNT)
    guess = signal + 0.01 * random.normal(size=COUNT)
    labels = signal + random.logistic(size=COUNT)
    if kind == "binary":
        labels, guess = 1.0 * (labels > 0), 1 / (1 + np.exp(-guess))
    holdout = Holdout(np.arange(COUNT), PERIODS * DAY, labels, np.ones(COUNT), {"model": guess}, is_scored)
    return reldl.Evaluation(kind, "test", holdout)


@pytest.mark.parametrize(("kind", "metric", "chance"), [("binary", "auroc", 0.5), ("regression", "r2", 0)])
def test_a_metric_that_only_tells_periods_apart_says_so(kind, metric, chance):
    found = evaluation(kind, of_period=1.5, of_entity=0)
    assert found[metric] > chance + 0.3
    assert found.within_periods[metric] == pytest.approx(chance, abs=0.04)
    assert "comes only from telling periods apart" in repr(found)
    assert f"{metric} is {found.within_periods[metric]:.4f}" in found.notes[0]
    assert "comes mostly from" in repr(evaluation(kind, of_period=1.5, of_entity=0.7))


@pytest.mark.parametrize("kind", ["binary", "regression"])
@pytest.mark.parametrize(("of_period", "of_entity"), [(0, 0), (0, 1), (0.5, 2)])
def test_any_other_metric_does_not(kind, of_period, of_entity):
    assert evaluation(kind, of_period, of_entity).notes == []


def test_if_nobody_is_scored_all_labels_count():
    found = evaluation("binary", 0, 1, is_scored=np.zeros(COUNT, bool))
    assert (found.count, found.unscored) == (COUNT, None)
    assert "scores none of them" in repr(found)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::reldl.InSampleWarning")
def test_the_headline_covers_whom_predict_scores(tmp_path):
    db = shops.database()
    task = reldl.Task(ORDERS, entity="customers", horizon="30d")
    reldl.fit(db, task, model="trees").save(tmp_path / "model")
    model = reldl.load(tmp_path / "model")
    test = task.labels(db).filter(split="test")
    errors = []
    for (cutoff,), labels in test.group_by("cutoff"):
        both = labels.join(model.predict(db, at=cutoff), "customer_id")
        errors += (both["label"] - both["prediction"]).abs().to_list()

    for found in (model.evaluate(), model.evaluate(db=db, by="region")):
        assert found.count == len(errors) < test.height == found.overall.count
        assert found["mae"] == pytest.approx(np.mean(errors), rel=1e-4)
        assert f"leave out {found.unscored.count:,} of {test.height:,} labels" in repr(found)
    assert found.by_segment()["count"].sum() == found.count
