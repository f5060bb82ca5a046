from datetime import datetime

import polars as pl
import pytest
from torch_frame import stype
from torch_frame.data.stats import StatType

import reldl

SCHEMA = {
    "people": {"primary_key": "id", "time": None},
    "payments": {
        "primary_key": None,
        "time": "at",
        "foreign_keys": {"sender": "people", "receiver": "people"},
    },
}


@pytest.fixture
def graph():
    people = pl.DataFrame({"id": [2**53 + 1, 2**53, 5], "city": ["a", "b", "only later"]})
    payments = pl.DataFrame(
        {
            "sender": [2**53, 2**53 + 1, None, 5],
            "receiver": [2**53 + 1, 99, 2**53, 5],
            "at": [datetime(2024, 1, day, 12) for day in (3, 1, 2, 9)],
            "settled": [datetime(2024, 2, 1, 12)] * 4,
            "way": ["card", "card", "cash", "only later"],
        }
    )
    return reldl.connect({"people": people, "payments": payments}, schema=SCHEMA).graph()


def test_each_link_is_an_edge_type_with_its_reverse(graph):
    data = graph.to_pyg()
    assert data.validate()
    assert {name: store.edge_index.tolist() for name, store in data.edge_items()} == {
        ("payments", "sender", "people"): [[0, 1, 3], [1, 0, 2]],
        ("people", "rev_sender", "payments"): [[1, 0, 2], [0, 1, 3]],
        ("payments", "receiver", "people"): [[0, 2, 3], [0, 1, 2]],
        ("people", "rev_receiver", "payments"): [[0, 1, 2], [0, 2, 3]],
    }
    assert repr(graph) == "<graph of 7 rows in 2 tables, 6 edges in 2 links>"


def test_only_timed_tables_have_times(graph):
    data = graph.to_pyg()
    assert data["payments"].time[1] == 1_704_110_400_000_000
    assert "time" not in data["people"]


def test_statistics_come_from_before_until(graph):
    data = graph.to_pyg(until="2024-01-05")
    assert data["payments"].col_stats["way"][StatType.COUNT] == (["card", "cash"], [2, 1])
    assert data["payments"].tf.feat_dict[stype.categorical].flatten().tolist() == [0, 0, 1, -1]
    assert data["people"].col_stats["city"][StatType.COUNT][0] == ["a", "b"]


def test_later_knowledge_is_not_exported(graph):
    assert graph.to_pyg()["payments"].tf.col_names_dict == {stype.categorical: ["way"]}
