"""The checks that every registered kind of task gets. A new kind needs only some labels among `CANDIDATES`."""

import ast
import json
import math
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
import torch

import reldl
from reldl.models.training.objectives import Objective, fit_objective, restore_objective, store_objective
from reldl.task.kinds import TASK_KINDS, TaskKind
from reldl.task.kinds.inference import read_labels

COUNT = 60
K = 3
CANDIDATES = [
    pl.Series([i % 3 / 2 + i / 100 for i in range(COUNT)]),
    pl.Series(["a", "b", "c"] * (COUNT // 3)),
    pl.Series([[1], [1, 2], [], [3]] * (COUNT // 4)),
    pl.Series([True, False, False] * (COUNT // 3)),
]


class Case(NamedTuple):
    kind: TaskKind
    labels: pl.Series
    classes: list
    targets: np.ndarray
    objective: Objective
    predictions: np.ndarray


@pytest.fixture(params=list(TASK_KINDS))
def case(request):
    kind = TASK_KINDS[request.param]
    labels = kind.cast(next(filter(kind.accepts, CANDIDATES)))
    classes = kind.classes(labels)
    targets = kind.encode(labels, classes)
    weights = kind.training_weights(targets, np.ones(COUNT))
    objective = fit_objective(kind.objective(None, targets, weights), targets, weights)
    predictions = objective.predictions(random_outputs(objective)).numpy()
    if kind.has_target:
        predictions = np.random.default_rng(0).random((COUNT, K)) * (np.arange(K) < targets[:, None] - 1)
    return Case(kind, labels, classes, targets, objective, predictions)


def random_outputs(objective):
    return torch.randn(COUNT, objective.outputs, generator=torch.Generator().manual_seed(0))


def test_labels_are_read_as_the_kind_that_is_named(case):
    kind, labels = read_labels(case.labels, case.kind.name, case.kind.metrics[-1])
    assert kind is case.kind
    assert labels.equals(case.labels, check_dtypes=True)


def test_labels_of_no_kind_are_refused(case):
    with pytest.raises(reldl.Error, match=case.kind.name):
        read_labels(pl.Series([b"bytes"]), case.kind.name, None)


def test_a_label_is_encoded_alike_in_any_company(case):
    assert len(case.targets) == len(case.kind.strata(case.labels)) == COUNT
    assert np.array_equal(case.kind.encode(case.labels[5:7], case.classes), case.targets[5:7])


def test_varied_labels_can_be_learnt(case):
    assert case.kind.can_learn_from(case.targets)
    case.kind.check_targets(case.targets, np.arange(COUNT))


def test_summaries_are_one_number_each(case):
    summaries = case.kind.summaries(case.labels)
    assert case.labels.to_frame("label").select(**summaries).height == bool(summaries)


def test_the_objective_has_finite_losses_and_gives_trees_as_many_outputs(case):
    losses = case.objective.losses(random_outputs(case.objective), torch.tensor(case.targets))
    assert losses.shape == (COUNT,)
    assert losses.isfinite().all()
    problems = case.objective.tree_problems(case.targets)
    assert sum(len(problem.starting_scores) for problem in problems) == case.objective.outputs


def test_the_objective_of_every_metric_is_stored_and_read_back(case):
    weights = np.ones(COUNT)
    for metric in case.kind.metrics:
        objective = fit_objective(case.kind.objective(metric, case.targets, weights), case.targets, weights)
        assert restore_objective(json.loads(json.dumps(store_objective(objective)))) == objective


def test_scores_are_read_back_as_they_were_predicted(case):
    if case.kind.has_target:
        scores, expected = pl.DataFrame({"prediction": case.labels}), np.arange(COUNT)
    else:
        scores = pl.DataFrame(case.kind.prediction_columns(case.predictions, case.classes))
        expected = case.predictions
    assert scores.columns[0] == "prediction"
    assert np.array_equal(case.kind.read_scores(scores.with_columns(cutoff=None), case.classes), expected)


def test_every_named_metric_is_measured(case):
    metrics = case.kind.measure(case.targets, case.predictions)
    assert next(iter(metrics)) == case.kind.metrics[0]
    assert {*case.kind.metrics, *case.kind.lower_is_better} <= metrics.keys()
    assert all(map(math.isfinite, metrics.values()))


def test_a_weight_counts_as_so_many_copies(case):
    weights = np.arange(COUNT) % 5
    copies = np.repeat(np.arange(COUNT), weights)
    weighed = case.kind.measure(case.targets, case.predictions, weights)
    assert weighed == pytest.approx(case.kind.measure(case.targets[copies], case.predictions[copies]))


def test_without_weight_no_metric_is_defined(case):
    assert all(map(math.isnan, case.kind.measure(case.targets, case.predictions, np.zeros(COUNT)).values()))


def test_plots_have_finite_points(case):
    for plot in case.kind.plots(case.targets, case.predictions, np.ones(COUNT)).values():
        assert plot.points.height
        assert np.isfinite(plot.points[:, :2].to_numpy()).all()


def test_no_code_compares_a_kind_to_a_name():
    package = Path(reldl.__file__).parent
    places = []
    for path in package.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Compare) and "kind" in ast.unparse(node):
                constants = {part.value for part in ast.walk(node) if isinstance(part, ast.Constant)}
                if constants & TASK_KINDS.keys():
                    places.append(f"{path.relative_to(package)}:{node.lineno}")
    assert not places


def test_a_task_and_its_kinds_load_no_heavy_library():
    code = "import sys, reldl.task.task; assert not {'torch', 'numba', 'scipy'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)
