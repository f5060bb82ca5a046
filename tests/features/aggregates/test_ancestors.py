"""The columns of grandparents and of their parents are inputs."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import reldl
from reldl.features.aggregates.features import candidates
from reldl.features.aggregates.paths import paths_from
from reldl.task.audit.point_in_time import to_point_in_time
from reldl.utils.times import NEVER, Duration

TO_BOOKS = "loans > copies via copy > books via book"


def library(**of_books):
    random = np.random.default_rng(0)
    books = pl.DataFrame({"id": range(40), "pages": random.random(40), "rated": datetime(2024, 1, 9)})
    copies = pl.DataFrame({"id": range(900), "book": random.integers(0, 40, 900)})
    lent = random.permutation(900)
    loans = pl.DataFrame(
        {
            "id": range(900),
            "copy": lent,
            "at": [datetime(2024, 1, 1) + timedelta(hours=hour) for hour in range(900)],
            "late": random.random(900) < books["pages"].gather(copies["book"].gather(lent)).to_numpy(),
        }
    )
    schema = {
        "books": {"primary_key": "id", "time": None, **of_books},
        "copies": {"primary_key": "id", "foreign_keys": {"book": "books"}},
        "loans": {"primary_key": "id", "time": "at", "foreign_keys": {"copy": "copies"}},
    }
    return reldl.connect({"books": books, "copies": copies, "loans": loans}, schema=schema)


@pytest.mark.slow
def test_trees_learn_from_a_grandparent_and_explain_it(tmp_path):
    db = library()
    model = reldl.fit(db, reldl.Task.from_column("loans.late", horizon="1d"), model="trees")
    assert model.evaluate()["auroc"] > 0.7
    assert f"{TO_BOOKS}: value(pages)" in model.features(db, [899]).columns
    assert {"copies", "books"} <= set(model.explain(db, 899).rows["table"])
    model.save(tmp_path / "model")
    assert reldl.load(tmp_path / "model").predict(db, [899]).equals(model.predict(db, [899]))


def test_a_late_column_of_a_grandparent_is_reached_as_an_event():
    snapshot = to_point_in_time(library(known_at={"pages": "rated"}).snapshot(), {}, Duration())
    paths = {
        str(each.path) for each in candidates(snapshot, "loans", NEVER) if each.measure.column == "pages"
    }
    assert paths == {f"{TO_BOOKS} > books at rated by reldl row"}


@pytest.mark.parametrize(("width", "most_links", "count"), [(1, 5, 4), (4, 3, 32)])
def test_ancestors_are_bounded_in_deep_and_wide_schemas(width, most_links, count):
    links = [f"up{i}" for i in range(width)]
    frames = {f"t{i}": pl.DataFrame({name: range(3) for name in ["id", *links]}) for i in range(8)}
    schema = {
        f"t{i}": {"primary_key": "id", "foreign_keys": dict.fromkeys(links * (i < 7), f"t{i + 1}")}
        for i in range(8)
    }
    paths = paths_from(reldl.connect(frames, schema=schema).schema, "t0")
    lengths = [len(path.steps) for path in paths if path.anchor.further]
    assert (max(lengths), len(lengths)) == (most_links, count)
