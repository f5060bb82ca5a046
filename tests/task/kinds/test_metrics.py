import math

import numpy as np
import pytest
from sklearn import metrics

from reldl.task.kinds import task_kind

COUNT = 400


@pytest.fixture(params=["even", "weighted"])
def weights(request):
    return None if request.param == "even" else np.random.default_rng(1).integers(0, 4, COUNT) * 0.7


@pytest.fixture
def random():
    return np.random.default_rng(0)


def assert_includes(found, expected):
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_binary_with_ties(random, weights):
    predicted = random.uniform(0.1, 0.9, COUNT).round(1)
    truth = 1.0 * (random.random(COUNT) < predicted)
    theirs = {
        "auroc": metrics.roc_auc_score,
        "average_precision": metrics.average_precision_score,
        "log_loss": metrics.log_loss,
    }
    expected = {name: x(truth, predicted, sample_weight=weights) for name, x in theirs.items()}
    assert_includes(task_kind("binary").measure(truth, predicted, weights), expected)


def test_regression(random, weights):
    truth, predicted = random.normal(size=(2, COUNT)) + 1e6
    theirs = {
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "r2": metrics.r2_score,
    }
    expected = {name: x(truth, predicted, sample_weight=weights) for name, x in theirs.items()}
    assert_includes(task_kind("regression").measure(truth, predicted, weights), expected)


def test_multiclass_with_a_class_that_training_never_saw(random, weights):
    truth, predicted = random.integers(-1, 3, COUNT), random.dirichlet([1, 1, 1, 1e-3], COUNT)
    chosen = predicted.argmax(1)
    expected = {
        "accuracy": metrics.accuracy_score(truth, chosen, sample_weight=weights),
        "macro_f1": metrics.f1_score(truth, chosen, average="macro", sample_weight=weights),
    }
    assert_includes(task_kind("multiclass").measure(truth, predicted, weights), expected)


def test_multilabel(random, weights):
    predicted = random.random((COUNT, 3))
    truth = random.random((COUNT, 3)) < predicted
    expected = {"auroc": metrics.roc_auc_score(truth, predicted, sample_weight=weights)}
    for x in ("micro", "macro"):
        expected[f"{x}_f1"] = metrics.f1_score(truth, predicted >= 0.5, average=x, sample_weight=weights)
    assert_includes(task_kind("multilabel").measure(truth, predicted, weights), expected)


def test_a_tie_at_the_edge_of_the_top_counts_pro_rata():
    predicted, truth = np.array([0.9, *[0.5] * 4, *[0.1] * 15]), np.array([1.0, 1, *[0] * 16, 1, 1])
    expected = {"precision_top_10pct": 1.25 / 2, "lift_top_10pct": 1.25 / 2 / 0.2}
    assert_includes(task_kind("binary").measure(truth, predicted), expected)


def test_calibration_error_is_the_mean_gap_in_each_tenth():
    found = task_kind("binary").measure(np.array([1.0, 0, 1, 1]), np.array([0.25, 0.25, 0.9, 1.0]))
    assert found["calibration_error"] == pytest.approx((0.25 + 0.05) / 2)


def test_what_the_labels_leave_undefined_is_nan():
    zeros, predicted = np.zeros(3), np.array([0.1, 0.2, 0.3])
    undefined = {name for name, x in task_kind("binary").measure(zeros, predicted).items() if math.isnan(x)}
    assert undefined == {"auroc", "average_precision", "lift_top_10pct"}
    assert math.isnan(task_kind("regression").measure(zeros, predicted)["r2"])
    assert math.isnan(task_kind("regression").measure(predicted, zeros, weights=zeros)["mae"])
