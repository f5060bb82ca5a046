"""The shared checks, on every estimator that reldl registers."""

import pytest

import reldl
from reldl.models.estimators.registry import ESTIMATORS
from tests.models.estimators import checks

QUICKER = {"network": reldl.GNN(channels=8, neighbors=(4,), max_steps=30, learning_rate=0.02)}
"""Any other estimator is checked with its first preset."""


@pytest.fixture(scope="module", params=list(ESTIMATORS))
def model(request):
    first_preset = next(iter(ESTIMATORS[request.param].presets(ranking=False).values()))
    return checks.fit(QUICKER.get(request.param, first_preset))


@checks.each_check
def test_every_estimator(check, model, tmp_path):
    check(model, tmp_path)
