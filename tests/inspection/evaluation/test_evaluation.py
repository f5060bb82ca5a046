from datetime import datetime

import numpy as np
import polars as pl
import pytest

import reldl
from reldl.inspection.evaluation.holdout import Holdout
from reldl.inspection.evaluation.segments import segments
from reldl.utils.times import DAY


def evaluation(count=1000, copies=1, kind="binary", cutoffs=None, **options):
    """Calibrated scores. Each entity's label and score repeat at `copies` cutoffs."""
    random = np.random.default_rng(0)
    predicted = random.random(count)
    truth, predicted = np.tile(1.0 * (random.random(count) < predicted), copies), np.tile(predicted, copies)
    predictions = {"model": predicted, "constant": np.full(len(truth), 0.5)}
    if options.pop("outdone", False):
        predictions["previous_label"] = 0.1 + 0.8 * truth
    cutoffs = np.repeat(np.arange(copies) * DAY, count) if cutoffs is None else cutoffs
    holdout = Holdout.of(np.tile(np.arange(count), copies), cutoffs, truth, np.ones(len(truth)), predictions)
    return reldl.Evaluation(kind, "test", holdout, **options)


def test_an_interval_has_the_width_that_theory_gives():
    found = evaluation(kind="regression")
    low, high = found.intervals["mae"]
    # The errors have the density 2(1 - x), whose variance is 1/18.
    assert high - low == pytest.approx(2 * 1.96 * (1 / 18 / 1000) ** 0.5, rel=0.15)
    assert low < found["mae"] < high


def test_repeating_an_entity_does_not_narrow_the_interval():
    assert evaluation(copies=5).intervals["auroc"] == pytest.approx(evaluation().intervals["auroc"])


@pytest.mark.parametrize(
    ("kind", "metric"), [("binary", None), ("binary", "log_loss"), ("regression", "mae")]
)
def test_a_winning_baseline_is_stated(kind, metric):
    assert evaluation(kind=kind, metric=metric).notes == []
    beaten = evaluation(kind=kind, metric=metric, outdone=True)
    assert f"A baseline wins: with the entity's previous label, {metric or 'auroc'} is" in repr(beaten)


def test_by_cutoff():
    found = evaluation(copies=2).by_cutoff()
    assert found["cutoff", "count"].rows() == [(datetime(1970, 1, 1), 1000), (datetime(1970, 1, 2), 1000)]
    assert found["auroc"].to_list() == pytest.approx([evaluation()["auroc"]] * 2)


def test_a_cutoff_for_each_label_gives_periods():
    found = evaluation(1200, cutoffs=np.arange(1200) * DAY).by_cutoff()
    assert found["count"].to_list() == [100] * 12
    assert evaluation(60, cutoffs=np.arange(60) * DAY).by_cutoff()["count"].to_list() == [10] * 6


def test_curves_agree_with_the_metrics():
    found = evaluation(5000)
    roc, precision, calibration = found.curves().values()
    area = np.trapezoid(roc["true_positive_rate"], roc["false_positive_rate"])
    assert area == pytest.approx(found["auroc"], abs=1e-3)
    assert precision.row(-1)[:2] == pytest.approx((1, found.others["constant"]["average_precision"]))
    assert calibration["actual"].to_list() == pytest.approx(calibration["predicted"].to_list(), abs=0.06)


def test_top():
    found = evaluation()
    assert found.top(100)["lift"] == pytest.approx(found["lift_top_10pct"])
    with pytest.raises(reldl.Error, match="from 1 to 1,000"):
        found.top(1001)


def test_many_numbers_are_segmented_into_fifths():
    found = segments(pl.Series("age", [*range(100), None]))
    assert found.name == "age from"
    assert found.to_list() == [x // 20 * 20 for x in range(100)] + [None]
    with pytest.raises(reldl.Error, match="'name' holds 300 different"):
        segments(pl.Series("name", map(str, range(300))))
