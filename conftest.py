"""What the examples in docstrings may use without defining it."""

from functools import cache

import polars as pl
import pytest

import reldl


@cache
def example_names():
    db = reldl.connect(reldl.synthetic.shop(300, days=365))
    task = reldl.Task(reldl.synthetic.CHURN, entity="customers", horizon="30d")
    model = reldl.fit(db, task)
    return {"reldl": reldl, "pl": pl, "db": db, "task": task, "model": model, "scores": model.predict(db)}


@pytest.fixture(autouse=True)
def _docstring_examples(request):
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
        request.node.dtest.globs.update(example_names())
