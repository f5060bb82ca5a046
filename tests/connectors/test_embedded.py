"""SQLite, DuckDB, Parquet and frames, each with what is peculiar to it."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import date, datetime, timedelta
from uuid import UUID

import duckdb
import pandas as pd
import polars as pl
import pytest
import sqlalchemy as sa

from reldl_connectors import ConnectorError, ForeignKey, open_source
from tests.connectors.support import create, load, values


@pytest.fixture
def sqlite(request, tmp_path):
    return create("sqlite", request, tmp_path)


def test_sqlite_keys_as_people_type_them(sqlite):
    sqlite.run(
        "CREATE TABLE People (ID INTEGER PRIMARY KEY AUTOINCREMENT, mail VARCHAR(9) UNIQUE, twice AS (ID * 2))",
        "CREATE TABLE t (a REFERENCES people, b REFERENCES PEOPLE (Mail), c REFERENCES gone (id))",
        "CREATE UNIQUE INDEX on_expression ON t (lower(a))",
        "CREATE UNIQUE INDEX on_some_rows ON t (b) WHERE c",
        "CREATE VIRTUAL TABLE search USING fts5(body)",
    )
    tables = open_source(sqlite.source).catalog().tables
    assert list(tables) == ["People", "t"]
    assert (list(tables["People"].columns), tables["People"].unique) == (
        ["ID", "mail", "twice"],
        (("mail",),),
    )
    assert tables["t"].unique == ()
    assert tables["t"].foreign_keys == (
        ForeignKey(("a",), "People", ("ID",)),
        ForeignKey(("b",), "People", ("mail",)),
    )


def test_sqlite_values_that_change_type_in_a_late_batch(sqlite):
    sqlite.run(
        "CREATE TABLE t (late REAL, whole INT, mixed DATETIME)",
        """WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 40000)
            INSERT INTO t SELECT NULL, i, i FROM n""",
        "INSERT INTO t VALUES (1.5, 2.5, '2024-03-01')",
    )
    assert load(sqlite.source)["t"][-2:].rows() == [(None, 40000.0, "40000"), (1.5, 2.5, "2024-03-01")]


def test_sqlite_in_memory():
    engine = sa.create_engine("sqlite://")
    with engine.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE t AS SELECT 1 AS id")
    assert values(load(engine)["t"]) == {"id": [1]}
    engine.dispose()


def test_sqlite_that_this_process_is_writing_keeps_its_log_and_its_locks(tmp_path):
    path = tmp_path / "what? #1 100%.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as live:
        live.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t AS SELECT 1 AS id")
        assert values(load(path)["t"]) == {"id": [1]}
        # A process that believes itself the last user deletes the log as it closes.
        visit = (
            "import sqlite3, sys; c = sqlite3.connect(sys.argv[1]); c.execute('SELECT * FROM t'); c.close()"
        )
        subprocess.run([sys.executable, "-c", visit, path], check=True)
        assert path.with_name(f"{path.name}-wal").exists()


def test_duckdb_odd_types_in_a_file_that_is_open_for_writing(tmp_path):
    cells = {
        f"{2**127 - 1}::HUGEINT": str(2**127 - 1),
        "5::HUGEINT": 5,
        "'infinity'::TIMESTAMP": datetime.max,
        "'-infinity'::TIMESTAMP_NS": None,
        "'-infinity'::DATE": date.min,
        "INTERVAL 1 MONTH": timedelta(days=30),
        "'a'::ENUM('a')": "a",
        "{a: 1}": '{"a": 1}',
        "[1, 2]::INT[2]": [1, 2],
        "'101'::BIT": "101",
        f"'{UUID(int=1)}'::UUID": str(UUID(int=1)),
    }
    with duckdb.connect(tmp_path / "odd.db") as live:
        live.execute(f"CREATE TABLE t AS SELECT {', '.join(cells)}")
        assert load(tmp_path / "odd.db")["t"].row(0) == tuple(cells.values())


def test_duckdb_namespaces_even_one_named_like_the_file(tmp_path):
    with duckdb.connect(tmp_path / "sales.duckdb") as setup:
        setup.execute("CREATE TABLE t AS SELECT 1 AS id; CREATE SCHEMA sales")
        setup.execute("CREATE TABLE sales.sales.t AS SELECT 2 AS id")
    frames = load(tmp_path / "sales.duckdb", namespaces=["main", "sales"])
    assert {name: frame.item() for name, frame in frames.items()} == {"main.t": 1, "sales.t": 2}


def test_parquet_folder(tmp_path):
    files = {
        "sales/shop=007/a.parquet": {"n": [1]},
        "sales/shop=7/a.parquet": {"n": [2.5]},
        "tasks/churn.labels.parquet": {"label": [1]},
        "unrelated/a.parquet": {"a": [1]},
        "unrelated/b.parquet": {"b": [1]},
        "lake/a.parquet": {"a": [1]},
    }
    for name, columns in files.items():
        pl.DataFrame(columns).write_parquet(tmp_path / name, mkdir=True)
    pd.DataFrame({"id": [5, 6, 7]}, index=[9, 2, 4]).to_parquet(tmp_path / "people.parquet")
    for name in ["dataset.json", "tasks/churn.sql", "sales/_SUCCESS", "lake/_delta_log", "budget.xlsx"]:
        (tmp_path / name).touch()
    assert list(open_source(tmp_path).catalog().skipped) == [
        "budget",
        "dataset.json",
        "lake",
        "tasks",
        "unrelated",
    ]
    assert {name: values(frame) for name, frame in load(tmp_path).items()} == {
        "people": {"id": [5, 6, 7]},
        "sales": {"n": [1.0, 2.5], "shop": ["007", "7"]},
    }
    assert list(load(tmp_path / "people.parquet")) == ["people"]


def test_two_files_for_one_table(tmp_path):
    pl.DataFrame({"id": [1]}).write_parquet(tmp_path / "t.parquet")
    (tmp_path / "t.csv").write_text("id\n2\n")
    with pytest.raises(ConnectorError, match=r"'t.csv', 't.parquet' would be the same table"):
        load(tmp_path)


def test_pandas_indexes_and_objects():
    columns = {
        0: [1, "a"],
        "key": pd.array([2**53 + 1, None], dtype="Int64"),
        "uuid": [UUID(int=1), float("nan")],
        "month": pd.period_range("2024-01", periods=2, freq="M"),
    }
    assert values(load({"t": pd.DataFrame(columns, index=pd.Index([7, 8], name="id"))})["t"]) == {
        "id": [7, 8],
        "0": ["1", "a"],
        "key": [2**53 + 1, None],
        "uuid": [str(UUID(int=1)), None],
        "month": [datetime(2024, 1, 1), datetime(2024, 2, 1)],
    }


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        ([1, 2], "is a list"),
        (pl.DataFrame(), "no columns"),
        (pd.DataFrame(columns=["a", "a"]), "two columns 'a'"),
    ],
)
def test_what_is_no_table(frame, message):
    with pytest.raises(ConnectorError, match=message):
        open_source({"t": frame})
