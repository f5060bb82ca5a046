"""Each ready task runs on the synthetic shop and learns what was planted there."""

from pathlib import Path

import pytest

import reldl
from reldl import synthetic

TASKS = Path(__file__).parents[1] / "tasks"
EXPECTED = {
    "buy_again": ("binary", "auroc", 0.65),
    "churn": ("binary", "auroc", 0.8),
    "conversion": ("binary", "auroc", 0.85),
    "demand": ("regression", "r2", 0.3),
    "fraud": ("binary", "auroc", 0.7),
    "late_delivery": ("binary", "auroc", 0.8),
    "lifetime_value": ("regression", "r2", 0.2),
    "next_products": ("ranking", "map", 0.1),
}


@pytest.fixture(scope="module")
def db():
    return reldl.connect(synthetic.shop(600, days=400), schema=synthetic.SCHEMA)


@pytest.mark.parametrize("name", sorted(path.stem for path in TASKS.glob("*.sql")))
@pytest.mark.slow
def test_ready_task_learns(db, name):
    kind, metric, floor = EXPECTED[name]
    model = reldl.fit(db, reldl.Task.from_file(TASKS / f"{name}.sql"), model="trees")
    assert model.kind == kind
    assert model.evaluate()[metric] > floor
    assert "only entities with an outcome" not in repr(model.evaluate())
    assert not model.audit()["reason"].str.starts_with("Left out").any()
