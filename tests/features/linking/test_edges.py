"""Which edges a declaration makes."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

import reldl
from reldl.data.schema import Schema
from reldl.features.linking.linker import Linker
from reldl.task.task import task_on
from reldl.utils.times import NEVER

PEOPLE = pl.DataFrame(
    {
        "id": [1, 2, 3, 4, 5],
        "city": ["a", "a", "a, b", None, None],
        "plan": ["b, c", "x", "c", "x", "x"],
        "email": [f"{x}@example.org" for x in "abcda"],
        "tags": [["p", "q", "q"], ["q"], [], None, ["p", None]],
        "age": [10.0, 20.0, 30.0, 41.0, None],
        "place": [[1.0, 0.0], [3.0, 4.0], [0.0, 2.0], [-1.0, 0.0], None],
        "about": ["some words"] * 5,
    }
)


def connect(frame=PEOPLE, **entry):
    types = {"about": "text"} if "about" in frame.columns else {}
    return reldl.connect(frame, schema={"data": {"types": types, **entry}})


def linked(db, task=None):
    snapshot = db.snapshot()
    return Linker.fit(snapshot, NEVER).link(snapshot, snapshot, task and task_on(db, task))


def groups(snapshot, values):
    (link,) = (x for x in snapshot.schema.links if x.parent == values)
    parents, frame = snapshot.parents(link), snapshot.frames[link.child]
    rows = frame["(row)"].to_numpy() if "(row)" in frame.columns else np.arange(frame.height)
    return sorted(sorted(rows[parents == x].tolist()) for x in range(snapshot.frames[values].height))


def test_rows_meet_at_their_values_and_null_links_nothing():
    snapshot = linked(connect(shared=["city", ["city", "plan"], "tags", "email"]))
    assert groups(snapshot, "city of data") == [[0, 1], [2]]
    assert groups(snapshot, "city+plan of data") == [[0], [1], [2]]
    assert groups(snapshot, "tags of data") == [[0, 1], [0, 4]]
    assert groups(snapshot, "email of data") == [[0, 4], [1], [2], [3]]
    assert {"city", "plan", "tags"} <= snapshot.schema.inputs("data").keys()


def test_a_membership_summarises_the_members_no_later_than_it():
    days = [datetime(2024, 1, x, 9) for x in (2, 1, 3, 4, 5)]
    members = linked(connect(PEOPLE.with_columns(at=pl.Series(days)), shared="tags", time="at"))
    found = members.frames["data sharing tags"].sort("(row)", "(same tags)")
    assert found["(row)", "(same tags)", "rows (same tags)", "mean age (same tags)"].rows() == [
        (0, "p", 1, 10),
        (0, "q", 2, 15),
        (1, "q", 1, 20),
        (4, "p", 2, 10),
    ]


def test_the_similarity_of_vectors_is_their_cosine_and_a_threshold_cuts_it():
    edges = linked(connect(PEOPLE[:4], nearest={"columns": "place", "k": 2, "threshold": 0.6}))
    found = edges.frames["nearest data"].sort("(row)", "(neighbour)")
    assert found["(row)", "(neighbour)"].rows() == [(0, 1), (1, 0), (1, 2), (2, 1)]
    np.testing.assert_allclose(found["(similarity)"], [0.6, 0.6, 0.8, 0.8], atol=1e-6)


@pytest.mark.parametrize("per_row", [False, True])
def test_neighbours_are_the_nearest_of_the_rows_that_existed(per_row):
    random = np.random.default_rng(0)
    cells, days = random.normal(size=(150, 2)), random.integers(0, 20, 150)
    at = [datetime(2024, 1, 1, 9) + timedelta(days=int(x)) for x in days]
    frame = pl.DataFrame({"x": cells[:, 0], "y": 1000 * cells[:, 1], "at": at})
    task = reldl.Task.from_column("x") if per_row else None
    edges = linked(connect(frame, nearest={"k": 3}, time="at"), task).frames["nearest data"]
    distances = np.square((cells[:, None] - cells) / cells.std(0)).sum(2)
    expected = {
        (i, j)
        for i in range(150)
        for j in [j for j in distances[i].argsort() if j != i and days[j] <= days[i] - per_row][:3]
    }
    assert set(edges["(row)", "(neighbour)"].rows()) == expected


def test_declarations_survive_yaml(tmp_path):
    db = connect(shared=["city", ["city", "plan"]], nearest={"columns": ["age"], "k": 3, "threshold": -0.5})
    db.schema.save(tmp_path / "schema.yaml")
    assert reldl.connect(PEOPLE, schema=tmp_path / "schema.yaml").schema == db.schema
    assert Schema.from_dict(db.schema.to_dict()) == db.schema
    assert db.schema["data"].shared == (("city",), ("city", "plan"))
    assert "nearest 3" in repr(db.schema)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"shared": ["cty"]}, "'cty'.*shared of table 'data'.*city"),
        ({"shared": [3]}, "Expected one name"),
        ({"shared": [["tags", "city"]]}, "is a list. Name it alone"),
        ({"shared": "place"}, "is a vector"),
        ({"nearest": 8}, "Expected a mapping"),
        ({"nearest": {"colums": "age"}}, "colums.*columns"),
        ({"nearest": {"columns": "agee"}}, "'agee'.*nearest of table"),
        ({"nearest": {"columns": "about"}}, "is text"),
        *(({"nearest": {"k": k}}, "whole number from 1") for k in (0, 2.5, "many", True, None, 10**6)),
        *(({"nearest": {"threshold": x}}, "from -1 to 1") for x in (80, "high", float("nan"))),
    ],
)
def test_a_bad_declaration_is_named(entry, message):
    with pytest.raises(reldl.Error, match=message):
        linked(connect(**entry))


def test_edges_are_exported_to_pyg():
    data = connect(shared=["city", "tags"], nearest={"columns": "age", "k": 1}).graph().to_pyg()
    assert data.validate()
    assert data["data", "(same city)", "city of data"].edge_index.tolist() == [[0, 1, 2], [0, 0, 1]]
    assert data["data sharing tags"].num_nodes == 4
    assert data["nearest data", "(neighbour)", "data"].num_edges == 5
