from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import reldl
from reldl.data.snapshot import memory
from reldl.inspection.evaluation.baselines import previous_labels
from reldl.task.labelers.given import GivenLabels
from reldl.task.labels import budget
from reldl.task.labels.budget import within_budget
from reldl.task.labels.examples import Labels
from reldl.task.labels.spec import TaskSpec
from reldl.utils.times import DAY, Duration
from tests import shops


@pytest.fixture(autouse=True)
def small_budget(monkeypatch):
    monkeypatch.setattr(budget, "_MOST_LABELS", 10_000)


def labels(kind, values, weights=None):
    count = len(values)
    splits = pl.Series(["train"] * (count - 4000) + ["val"] * 2000 + ["test"] * 2000)
    return Labels(kind, np.arange(count), np.arange(count) // 1000, pl.Series(values), splits, weights)


def test_few_labels_are_all_kept():
    few = labels("regression", np.arange(5000.0))
    assert within_budget(few, None, 0) is few


def test_each_split_is_thinned_evenly_and_stays_in_order():
    kept = within_budget(labels("regression", np.arange(104_000.0)), None, 0)
    assert len(kept.of("val")) == len(kept.of("test")) == 1000
    assert len(kept.rows) == pytest.approx(10_000, rel=0.05)
    assert kept.weights is None
    assert (np.diff(kept.rows) > 0).all()
    assert (kept.targets == kept.rows).all()
    assert kept.targets[kept.of("train")].mean() == pytest.approx(50_000, rel=0.03)


def test_a_rare_class_is_kept_whole_and_weighed_back_to_its_rate():
    rare = np.arange(104_000) % 500 == 0
    kept = within_budget(labels("binary", rare, np.full(104_000, 2.0)), None, 0)
    training = kept.of("train")
    assert kept.targets[training].sum() == 200
    assert np.average(kept.targets[training], weights=kept.weights[training]) == pytest.approx(
        0.002, rel=0.05
    )
    assert (kept.weights[kept.of("val")] == 2).all()


def test_test_labels_do_not_choose_the_training_labels():
    values = np.arange(104_000) % 50 == 0
    flipped = np.concatenate([values[:-2000], ~values[-2000:]])
    one, other = (within_budget(labels("binary", x), None, 0) for x in (values, flipped))
    assert np.array_equal(one.rows, other.rows)


def test_a_lower_memory_limit_affords_a_fit_fewer_labels(monkeypatch):
    monkeypatch.setattr(memory, "_A_LABEL", 10**6)
    db = reldl.connect(shops.frames(), schema=shops.SCHEMA, memory_limit="1.9GB")
    model = reldl.fit(db, shops.CHURN, model="trees")
    assert f"of the {shops.CHURN.labels(db).height:,} labels" in model.notes[0]
    assert len(model._fitted.holdouts["val"].labels) == 100
    assert model.evaluate()["auroc"] > 0.7


def test_the_previous_label_is_found_among_all_labels():
    given = GivenLabels(pl.DataFrame({"id": [1], "cutoff": "2024-01-01", "label": 1}), per_row=False)
    task = TaskSpec("t", given, horizon=Duration.parse("1d", "horizon"))
    every = labels("regression", np.arange(104_000.0))
    every = replace(every, rows=every.rows % 1000, cutoffs=every.cutoffs * DAY)
    kept = within_budget(every, None, 0)
    previous = previous_labels(task, [], None, kept, kept.of("test"))
    assert (previous[:, 0] == kept.targets[kept.of("test")] - 1000).all()
