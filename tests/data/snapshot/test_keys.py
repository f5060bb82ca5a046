import uuid

import numpy as np
import polars as pl
import pytest

import reldl
from reldl.data.snapshot.array_cache import ArrayCache
from reldl.data.snapshot.keys import ABSENT, NULL, find_rows, repeated
from tests.data.discovery.builders import connect

DECLARED = {"parents": {"primary_key": "k"}, "children": {"foreign_keys": {"p": "parents"}}}
UUIDS = [uuid.UUID(int=i).bytes for i in (1, 2)]


def parents(keys, references):
    snapshot = connect({"parents": {"k": keys}, "children": {"p": references}}, schema=DECLARED).snapshot()
    return snapshot.parents(*snapshot.schema.links).tolist()


@pytest.mark.parametrize(
    ("keys", "references", "rows"),
    [
        ([907, 12, 55], [55, 907], [2, 0]),
        ([2**53, 2**53 + 1], [2**53 + 1, None, 2**53], [1, NULL, 0]),
        ([1, 2], [1, 99, None], [0, ABSENT, NULL]),
        ([1, 2], [2.0, float("nan")], [1, NULL]),
        (pl.Series([2**64 - 1, 5], dtype=pl.UInt64), [5, -1], [1, ABSENT]),
        (["007", "07", "7"], ["7", "007"], [2, 0]),
        (UUIDS, UUIDS[::-1], [1, 0]),
        ([1, 2], [None, None], [NULL, NULL]),
        ([], [1], [ABSENT]),
        ([1, None, None], [1, None], [0, NULL]),
    ],
)
def test_links_are_exact(keys, references, rows):
    assert parents(keys, references) == rows


def test_the_parts_of_a_composite_key_stay_apart():
    tables = {"parents": {"a": ["a,b", "a"], "b": ["c", "b,c"]}, "children": {"x": ["a"], "y": ["b,c"]}}
    schema = {
        "parents": {"primary_key": ["a", "b"]},
        "children": {"foreign_keys": {"parent": {"columns": ["x", "y"], "table": "parents"}}},
    }
    snapshot = connect(tables, schema=schema).snapshot()
    assert snapshot.parents(*snapshot.schema.links).tolist() == [1]


def test_a_duplicate_key_is_named():
    with pytest.raises(reldl.Error, match="Table 'parents' has more than one row with k = 2,"):
        parents([1, 2, 2], [1])


def test_a_duplicate_in_a_referenced_column_is_named():
    tables = {"users": {"id": [1, 2], "email": ["a", "a"]}, "posts": {"by": ["a"]}}
    schema = {"posts": {"foreign_keys": {"by": {"table": "users", "references": "email"}}}}
    with pytest.raises(reldl.Error, match="Table 'users' has more than one row with email = 'a'"):
        connect(tables, schema=schema).snapshot()


@pytest.mark.parametrize("references", [["a", "b"], UUIDS])
def test_keys_of_another_kind_are_an_error_rather_than_orphans(references):
    with pytest.raises(reldl.Error, match=r"'p' of table 'children'.*none is in column 'k'"):
        parents([1, 2], references)


@pytest.mark.parametrize("dtype", [pl.Int16, pl.UInt64, pl.Int128, pl.String])
@pytest.mark.parametrize(("step", "count"), [(1, 500), (50, 500), (1, 5)])
def test_every_way_of_finding_rows_agrees_with_a_dict(dtype, step, count, tmp_path, monkeypatch):
    monkeypatch.setattr("reldl.data.snapshot.keys._MOST_IN_MEMORY", 0)
    random = np.random.default_rng(0)
    table = (random.permutation(300)[:200] * step + 20).tolist()
    asked = [None, 0, 30_000, *(random.integers(0, 340, count) * step + 20).tolist()]
    expected = [NULL if x is None else table.index(x) if x in table else ABSENT for x in asked]
    frames = [pl.Series(x).cast(dtype).to_frame() for x in (asked, table)]
    assert find_rows(*frames).tolist() == find_rows(*frames, ArrayCache(tmp_path)).tolist() == expected


@pytest.mark.parametrize("twice", range(1, 9))
def test_a_repeated_key_is_found_wherever_the_slices_end(twice, monkeypatch):
    monkeypatch.setattr("reldl.data.snapshot.arrays._ROWS", 4)
    assert repeated(pl.DataFrame({"id": range(9)})).is_empty()
    assert repeated(pl.DataFrame({"id": sorted([*range(9), twice])}))["id"].to_list() == [twice] * 2
