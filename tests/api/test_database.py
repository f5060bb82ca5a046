import subprocess
import sys
from datetime import date, datetime

import duckdb
import polars as pl
import pytest

import reldl
from reldl.data.schema import Schema
from reldl.task.labels.query import Query
from reldl.utils.times import to_instant
from reldl_connectors import ConnectorError
from reldl_connectors.connector import Connector
from tests.data.discovery.builders import connect, days, links, shop, sqlite_file

LATE = {"orders": {"ignore": ["seen"]}}


@pytest.fixture
def reads(monkeypatch):
    """The selections of each read, by table."""
    calls, read = [], Connector.read

    def recording(self, selections):
        calls.append({selection.table: selection for selection in selections})
        return read(self, selections)

    monkeypatch.setattr(Connector, "read", recording)
    return calls


def changed(table, **columns):
    tables = shop()
    tables[table] = {k: v for k, v in (tables[table] | columns).items() if v is not None}
    return tables


def test_rows_are_copied_once_and_on_first_use(tmp_path, reads):
    script = "CREATE TABLE a (id INTEGER PRIMARY KEY); CREATE TABLE b (a_id REFERENCES a, at DATETIME)"
    db = reldl.connect(sqlite_file(tmp_path / "db", script))
    assert "b: 2 columns, a_id -> a.id" in repr(db)
    assert not reads
    assert db.schema["b"].time == "at"
    assert db.snapshot() is db.snapshot()
    assert db.snapshot(db.schema) is db.snapshot(Schema.from_dict(db.schema.to_dict()))
    assert len(reads) == 1


def test_connecting_loads_no_torch():
    code = "import sys, reldl, polars; reldl.connect({'t': polars.DataFrame({'x': [1]})}).schema;"
    code += "print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_bad_arguments(tmp_path):
    with pytest.raises(reldl.Error, match=r"shop\.db"):
        reldl.connect(tmp_path / "shop.db")
    assert not list(tmp_path.iterdir())
    with pytest.raises(reldl.Error, match="Did you mean 'Europe/Paris'"):
        connect(shop(), timezone="Europe/Pariss")


def test_an_interrupted_copy_leaves_nothing_behind(monkeypatch):
    def interrupted(self, selections, read=Connector.read):
        yield next(read(self, selections))
        raise ConnectorError("The connection was lost.")

    db = connect(shop())
    with monkeypatch.context() as patch, pytest.raises(reldl.Error, match="connection was lost"):
        patch.setattr(Connector, "read", interrupted)
        db.snapshot()
    assert [frame.height for frame in db.snapshot().frames.values()] == [40, 400, 200, 10]


def test_unreadable_tables_are_named(tmp_path):
    script = "CREATE TABLE a (x); CREATE VIRTUAL TABLE b USING fts5(x); PRAGMA writable_schema = ON;"
    script += "UPDATE sqlite_master SET sql = 'CREATE  VIRTUAL TABLE b USING gone(x)' WHERE name = 'b'"
    with pytest.warns(UserWarning, match=r"Left out of .*: b \(no such module"):
        db = reldl.connect(sqlite_file(tmp_path / "db", script))
    assert "b: left out" in repr(db)


@pytest.mark.parametrize(
    ("sql", "fetched"),
    [
        (None, False),
        ("SELECT count(*), 2 * 3 AS unseen FROM orders", False),
        ("SELECT max(o.SEEN) FROM orders o", True),
        ("SELECT o.* FROM orders o", True),
        ("SELECT hash(o) FROM orders o", True),
        ("SELECT 'seen' FROM orders -- Not seen.", False),
        ("SELECT max(COLUMNS('^s')) FROM orders", True),
    ],
)
def test_ignored_columns_are_fetched_only_for_sql_that_may_read_them(reads, sql, fetched):
    db = connect(changed("orders", seen=["2024-03-01T10:00:00+01:00"] * 200), schema=LATE)
    snapshot = db.snapshot(extra_columns=sql and Query(sql).columns)
    assert [("seen" in read["orders"].columns) for read in reads] == [fetched]
    assert "seen" not in snapshot.schema["orders"].types
    if fetched:
        assert snapshot.frames["orders"]["seen"][0] == datetime(2024, 3, 1, 9)


def test_a_wider_copy_replaces_every_table(reads):
    db = connect(changed("orders", seen=["03/04/2024"] * 200), schema=LATE)
    before = db.snapshot()
    assert (
        db.snapshot(extra_columns=Query("SELECT seen FROM orders").columns).frames["orders"]["seen"][0]
        == "03/04/2024"
    )
    assert [len(read) for read in reads] == [4, 4]
    assert db.snapshot() is not before
    assert "seen" not in db.snapshot().frames["orders"]


def test_a_models_schema_infers_nothing_and_skips_what_is_new(reads):
    schema = connect(shop()).schema
    tables = changed("orders", day=["03/04/2024"] * 200, note=[f"n{i}" for i in range(200)])
    snapshot = connect({**tables, "scores": {"id": [1, 1]}}).snapshot(schema)
    assert snapshot.schema is schema
    assert "scores" not in reads[-1]
    assert "day" not in reads[-1]["orders"].columns


def test_a_models_zone_applies_unless_another_is_given():
    schema, nine = connect(shop()).schema, to_instant(days([0])[0])
    assert connect(shop()).snapshot(schema, timezone="Etc/GMT+1").times("customers")[0] == nine + 3600e6
    assert (
        connect(shop(), timezone="UTC").snapshot(schema, timezone="Etc/GMT+1").times("customers")[0] == nine
    )


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({k: v for k, v in shop().items() if k != "products"}, "needs table 'products'"),
        (changed("orders", note=None), "column 'note' of table 'orders'"),
        (changed("products", price=["cheap"] * 10), "'price' of table 'products' as number"),
        (changed("orders", placed_at=range(2, 202)), "'placed_at' of table 'orders' as time"),
        (changed("orders", note=[["a"]] * 200), "'note' of table 'orders' as category"),
    ],
)
def test_a_model_names_what_has_gone_or_changed(tables, message):
    with pytest.raises(reldl.Error, match=message):
        connect(tables).snapshot(connect(shop()).schema)


def test_a_model_takes_empty_columns_of_any_type_and_does_without_unused_ones():
    schema = connect(changed("orders", blob=[b"x"] * 200, seen=range(200)), schema=LATE).schema
    tables = changed("products", price=pl.Series([None] * 10, dtype=pl.String))
    tables["customers"] = {"id": [], "joined": [], "tier": []}
    frames = connect(tables).snapshot(schema, extra_columns=Query("SELECT * FROM orders").columns).frames
    assert (frames["products"]["price"].dtype, frames["customers"]["joined"].dtype) == (
        pl.Float64,
        pl.Datetime,
    )


@pytest.mark.parametrize("since", ["2024-06-01", date(2024, 6, 1), {"orders": datetime(2024, 6, 1)}])
def test_since_bounds_events_and_their_lines_but_no_entities(since):
    heights = {name: frame.height for name, frame in connect(shop(), since=since).snapshot().frames.items()}
    assert heights == {"customers": 40, "lines": 176, "orders": 88, "products": 10}


def test_since_tells_entities_from_events_without_their_names():
    tables = changed("lines", order_id=None, product_id=None, kauf_id=[*range(200)] * 2, ware_id=[1, 2] * 200)
    tables["kauf"], tables["ware"] = tables.pop("orders"), tables.pop("products") | {"at": days([0] * 10)}
    frames = connect(tables, since="2024-06-01").snapshot().frames
    assert [frames[name].height for name in ("kauf", "lines", "ware")] == [88, 176, 10]


def test_names_that_polars_reads_as_patterns():
    tables = {"t": {"": [1, 2], "^a$": [1, 2]}}
    with pytest.raises(reldl.Error, match=r"'\^a\$' in table 't'.*Rename or ignore"):
        connect(tables).snapshot()
    assert connect(tables, schema={"t": {"ignore": "^a$"}}).snapshot(
        extra_columns=Query("SELECT * FROM t").columns
    ).frames["t"].columns == [""]


def test_since_reaches_the_source_where_the_clock_is_known(tmp_path, reads):
    with duckdb.connect(tmp_path / "db") as session:
        session.execute("""
            CREATE TABLE customers (id INT PRIMARY KEY, joined DATE);
            CREATE TABLE orders (id INT PRIMARY KEY, customer_id INT REFERENCES customers, placed_at TIMESTAMP);
            CREATE TABLE lines (order_id INT REFERENCES orders);
            INSERT INTO customers VALUES (1, '2020-01-01');
            INSERT INTO orders VALUES (1, 1, '2021-01-01 10:00'), (2, 1, '2023-12-31 23:00');
            INSERT INTO orders VALUES (3, 1, '2024-01-01 01:00');
            INSERT INTO lines VALUES (1), (2), (3);
        """)
    snapshot = reldl.connect(tmp_path / "db", since="2024-01-01").snapshot()
    assert {name: x.since for name, x in reads[0].items() if x.since} == {
        "orders": ("placed_at", datetime(2024, 1, 1))
    }
    assert snapshot.frames["lines"].rows() == [(3,)]
    assert snapshot.frames["customers"].height == 1


@pytest.mark.parametrize(
    ("since", "message"),
    [
        ("March", "Cannot read 'March'"),
        ({"order": "2024-01-01"}, "'orders'"),
        ({"products": "2024-01-01"}, "no time"),
    ],
)
def test_bad_since(since, message):
    with pytest.raises(reldl.Error, match=message):
        connect(shop(), since=since).snapshot()


def feeds(buyers):
    return {
        "orders": {"customer_id": buyers, "at": days(range(len(buyers)))},
        "visits": {"customer_id": [9.0, None], "at": days([0, 1])},
    }


@pytest.mark.parametrize("entity", ["customer_id", "orders.customer_id"])
def test_an_entity_that_is_only_a_column(entity):
    db = connect(feeds([7, 3, 7]))
    snapshot = db.snapshot(entity=entity)
    assert snapshot is db.snapshot(entity=entity)
    assert snapshot.frames[entity].to_dict(as_series=False) == {"customer_id": [3, 7, 9]}
    assert links(snapshot.schema) == {
        f"{x}.customer_id -> {entity}.customer_id" for x in ("orders", "visits")
    }
    assert entity not in db.schema.tables

    stored, newer = snapshot.schema.to_dict(), feeds([7, 3, 7, 1])
    later = connect(newer).snapshot(Schema.from_dict(stored), entity=entity)
    assert later.frames[entity]["customer_id"].to_list() == [1, 3, 7, 9]
    assert connect(newer, schema=stored).schema == snapshot.schema


def test_an_entity_must_name_a_table_or_a_free_column():
    db = connect(shop())
    assert db.snapshot(entity="customers") is db.snapshot()
    with pytest.raises(reldl.Error, match="Did you mean 'customers'"):
        db.snapshot(entity="customer")
    with pytest.raises(reldl.Error, match="Use entity='customers'"):
        db.snapshot(entity="customer_id")
