import json
import subprocess
import sys

import pytest

import reldl
from reldl.data.schema import Schema
from tests.data.discovery.builders import connect, days, links, shop

ODD = 'a"b%:'
ODD_TABLES = {
    "sales.orders": {"on": days([1, 2]), "no": [1, 2], "2024": ["x", "y"], "null": [7, 7], "größe": [1, 2]},
    "Order Details": {
        "no": [1, 2],
        "kind": ["x", "y"],
        "cutoff": [1, 2],
        "late": [1.5, 2],
        "seen": days([3, 4]),
    },
    ODD: {"label": [1, 2]},
}
ODD_SCHEMA = {
    "sales.orders": {"primary_key": ["no", "2024"], "delay": "36h", "ignore": ["null"], "keep": ["größe"]},
    "Order Details": {
        "foreign_keys": {
            "order": {"columns": ["no", "kind"], "table": "sales.orders"},
            "cutoff": ODD,
            "size": {"columns": "cutoff", "table": "sales.orders", "references": "größe"},
        },
        "time_from": ["order", "size"],
        "known_at": {"late": "seen"},
    },
    ODD: {"primary_key": "label"},
}


@pytest.mark.parametrize(("tables", "overrides"), [(shop(), None), (ODD_TABLES, ODD_SCHEMA)])
def test_a_resolved_schema_survives_json_yaml_and_another_connect(tmp_path, tables, overrides):
    schema = connect(tables, schema=overrides).schema
    assert Schema.from_dict(json.loads(json.dumps(schema.to_dict()))) == schema
    assert connect(tables, schema=schema.to_dict()).schema == schema
    schema.save(tmp_path / "schema.yaml")
    assert connect(tables, schema=tmp_path / "schema.yaml").schema == schema


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_as_people_type_it(tmp_path, encoding):
    path = tmp_path / "schema.yaml"
    path.write_text(
        "sales.orders:\r\n  time: on\r\n  primary_key: no\r\n  ignore: [2024, größe]\r\n", encoding
    )
    table = connect(ODD_TABLES, schema=str(path)).schema["sales.orders"]
    assert (table.time, table.primary_key, table.ignore) == ("on", ("no",), ("2024", "größe"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "Cannot read the schema file"),
        ("# to do", "is empty"),
        ("orders: [", "not valid YAML"),
        ("orders:\n  time: placed_at\norders:\n  ignore: note", "'orders' is given twice.*line 3"),
        ("- orders", "Expected a mapping"),
    ],
)
def test_bad_files(tmp_path, text, message):
    if text:
        (tmp_path / "schema.yaml").write_text(text)
    with pytest.raises(reldl.Error, match=message):
        connect(shop(), schema=tmp_path / "schema.yaml")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"ordres": {}}, "table 'ordres'.*Did you mean 'orders'"),
        ({"orders": {"primary_keys": "id"}}, "option 'primary_keys'.*Did you mean 'primary_key'"),
        ({"orders": {"time": "placed"}}, "column 'placed' in time of table 'orders'.*'placed_at'"),
        ({"orders": {"ignore": ["notes"]}}, "Did you mean 'note'"),
        ({"orders": {"known_at": {"note": "placed"}}}, "Did you mean 'placed_at'"),
        ({"orders": {"types": {"note": "categorical"}}}, "type 'categorical'.*Did you mean 'category'"),
        ({"orders": {"types": {"note": "date(DD/MM/YYYY)"}}}, "a pattern with a year"),
        ({"orders": {"foreign_keys": {"customer_id": "customer"}}}, "Did you mean 'customers'"),
        ({"orders": {"foreign_keys": {"customer_id": {"tabel": "customers"}}}}, "Did you mean 'table'"),
        ({"orders": {"foreign_keys": ["customer_id"]}}, "Expected a mapping"),
        ({"orders": {"time": ["placed_at"]}}, "Expected one name"),
        ({"orders": {"delay": 3}}, "delay of table 'orders'"),
        ({"orders": {"time": "placed_at", "time_from": "customer_id"}}, "both a time and a time_from"),
        ({"orders": {"ignore": "note", "keep": "note"}}, "both ignore and keep"),
        (
            {"lines": {"foreign_keys": {"order_id": "orders"}, "time_from": "order"}},
            "Did you mean 'order_id'",
        ),
    ],
)
def test_mistakes_are_caught_on_connecting(overrides, message):
    with pytest.raises(reldl.Error, match=message):
        connect(shop(), schema=overrides)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"lines": {"time_from": "order"}}, "Did you mean 'order_id'"),
        ({"orders": {"foreign_keys": {"id": "lines"}}}, "'lines', which has no primary key"),
        ({"orders": {"types": {"note": "number"}}}, "'note' of table 'orders' as number.*'gift'"),
        ({"orders": {"time": "placed_at", "types": {"placed_at": "text"}}}, "gives it the type text"),
        ({"orders": {"foreign_keys": {"id": "orders"}, "time_from": "id"}}, "cycle: 'orders' <- 'orders'"),
    ],
)
def test_mistakes_that_take_the_rows_to_see(overrides, message):
    with pytest.raises(reldl.Error, match=message):
        connect(shop(), schema=overrides).snapshot()


def test_given_links_replace_all_others_and_ignoring_a_column_drops_its_link():
    overrides = {"lines": {"foreign_keys": {"order_id": "orders"}}, "orders": {"foreign_keys": None}}
    assert links(connect(shop(), schema=overrides).schema) == {"lines.order_id -> orders.id"}
    overrides["lines"]["ignore"] = ["order_id"]
    assert not connect(shop(), schema=overrides).schema.links


def test_an_ignored_key_or_clock_still_serves():
    schema = connect(shop()).schema.to_dict()
    schema["orders"]["ignore"] = ["id", "placed_at"]
    assert (
        connect(shop(), schema=schema).snapshot().times("lines") == connect(shop()).snapshot().times("lines")
    ).all()


def test_one_schema_serves_any_choice_of_tables():
    overrides = connect(shop()).schema.to_dict()
    schema = connect(shop(), schema=overrides, tables=["orders", "lines"]).schema
    assert links(schema) == {"lines.order_id -> orders.id"}
    with pytest.raises(reldl.Error, match="Did you mean 'lines'"):
        connect(shop(), schema={"line": {}}, tables=["orders", "lines"])


def test_views_of_a_schema():
    schema = connect(shop()).schema
    graph = schema.to_networkx()
    assert graph.nodes["orders"]["time"] == "placed_at"
    assert set(graph.successors("lines")) == {"orders", "products"}
    assert "lines (time from orders)" in repr(schema)
    assert schema.evidence["orders", "placed_at"] in repr(schema)


def test_a_schema_needs_no_query_engine():
    code = "import sys, reldl.data.schema; "
    code += "print({'polars', 'duckdb', 'sqlalchemy', 'yaml', 'networkx'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
