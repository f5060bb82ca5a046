"""Making, reusing, refreshing and reopening a snapshot."""

import gc
import json
import os
import pickle
import shutil
import sqlite3
from contextlib import closing
from datetime import date
from pathlib import Path

import duckdb
import polars as pl
import pytest

import reldl
from reldl.task.labels.query import Query
from reldl_connectors.connector import Connector
from tests.connectors.support import create
from tests.data.store.support import assert_holds, copied, generations, run, small_shop, stored
from tests.servers import PASSWORD

NO_NOTES = {"customers": {"ignore": ["note"]}}


@pytest.fixture
def shop(tmp_path):
    return small_shop(tmp_path / "shop.db")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "snapshot"


@pytest.mark.parametrize("kind", ["sqlite", "duckdb", "parquet", "csv"])
def test_files_are_read_again_only_if_they_changed(kind, request, tmp_path, folder):
    def write(value):
        if kind in ("sqlite", "duckdb"):
            database = create(kind, request, tmp_path)
            database.run(
                "CREATE TABLE IF NOT EXISTS t (x INT)", "DELETE FROM t", f"INSERT INTO t VALUES ({value})"
            )
            return tmp_path / "shop.data"
        getattr(pl.DataFrame({"x": [value]}), f"write_{kind}")(tmp_path / f"t.{kind}")
        return tmp_path / f"t.{kind}"

    file = write(1)
    source, times = file if kind != "parquet" else tmp_path, file.stat()
    db = reldl.connect(source, snapshot=folder)
    assert copied(db) == {"t": 0}
    write(2)
    os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert stored(reldl.connect(source, snapshot=folder))["t"].item() == 2
    assert stored(db)["t"].item() == 1


def test_a_commit_that_is_only_in_the_log_is_seen(shop, folder):
    with closing(sqlite3.connect(shop, isolation_level=None)) as writer:
        writer.execute("PRAGMA journal_mode = WAL")
        db = reldl.connect(shop, snapshot=folder)
        for name in ("Cy", "Di"):
            writer.execute("UPDATE customers SET name = ?", [name])
            db.refresh()
            assert stored(db)["customers"]["name"][0] == name


def test_a_view_is_always_read_again(tmp_path, folder):
    pl.DataFrame({"x": [1]}).write_parquet(tmp_path / "t.parquet")
    with duckdb.connect(tmp_path / "d.duckdb") as connection:
        connection.execute(f"CREATE VIEW v AS FROM '{tmp_path}/t.parquet'")
    db = reldl.connect(tmp_path / "d.duckdb", tables=["v"], snapshot=folder)
    pl.DataFrame({"x": [2]}).write_parquet(tmp_path / "t.parquet")
    db.refresh()
    assert stored(db)["v"].item() == 2


def test_duckdb_caches_little_unless_the_limit_would_bind_the_user(tmp_path):
    def limit(session):
        return session.sql("SELECT current_setting('memory_limit')").fetchall()

    with duckdb.connect(tmp_path / "d.duckdb") as own:
        own.execute("CREATE TABLE t AS SELECT 1 AS x")
        source, usual = reldl.connect(tmp_path / "d.duckdb")._copy._source, limit(own)
        with source.connect_frugally():
            assert limit(own) == usual
    with source.connect_frugally() as session:
        assert limit(session) == [("123.9 MiB",)]


def test_equal_rows_keep_what_was_derived_and_changed_rows_do_not(shop, folder):
    db = reldl.connect(shop, snapshot=folder)
    before, kept = db.snapshot(), db._copy.folder / "graph"
    kept.touch()
    run(shop, "UPDATE customers SET name = name || 'x'; UPDATE customers SET name = rtrim(name, 'x')")
    assert db.refresh().rows() == [("customers", 2, 2), ("orders", 3, 3)]
    assert db.snapshot() is before
    assert kept.exists()
    del before
    run(shop, "UPDATE customers SET name = 'Cy'; CREATE TABLE notes (x); ALTER TABLE orders ADD total")
    db.refresh()
    assert_holds(db, shop)
    assert "notes" in db.schema.tables
    assert not kept.exists()
    assert generations(folder) == [db._copy.folder.parent]


def test_refreshing_in_memory_forgets_the_copy(shop):
    db = reldl.connect(shop)
    db.snapshot()
    run(shop, "DELETE FROM orders WHERE id = 1")
    assert db.refresh().rows() == [("customers", None, 0), ("orders", None, 0)]
    assert db.snapshot().frames["orders"].height == 2
    assert db._copy.folder is None


def test_a_snapshot_reopens_as_it_was_made_without_its_source(shop, folder):
    link = {"by": {"columns": "customer_id", "table": "customers"}}
    schema = NO_NOTES | {"orders": {"delay": "2d", "foreign_keys": link, "types": {"placed_at": "time"}}}
    options = {"schema": schema, "timezone": "Asia/Tokyo", "since": {"orders": date(2024, 1, 15)}}
    made = reldl.connect(shop, snapshot=folder, **options)
    expected = reldl.connect(shop, **options).snapshot()
    shop.unlink()
    db = reldl.connect(str(folder))
    assert (db._catalog, db._declared) == (made._catalog, made._declared)
    assert db.schema == expected.schema
    assert db.snapshot().times("orders").tolist() == expected.times("orders").tolist()
    other = reldl.connect(folder, timezone="UTC", since="2024-02-15").snapshot()
    assert (other.timezone, other.frames["orders"].height) == ("UTC", 1)
    with pytest.raises(reldl.Error, match="without its source"):
        db.refresh()


def test_a_snapshot_keeps_overrides_that_build_edges(shop, folder):
    edges = {"shared": ["name", ["name", "note"]], "nearest": {"columns": "name", "k": 3, "threshold": 0.5}}
    made = reldl.connect(shop, snapshot=folder, schema={"customers": edges})
    assert reldl.connect(folder)._declared == made._declared


def test_the_keys_of_the_manifest_and_the_index_are_those_of_format_1(shop, folder):
    reldl.connect(shop, snapshot=folder)
    manifest = json.loads((folder / "reldl-snapshot.json").read_text())
    keys = "format source identity stamp generation appended catalog settings checksums"
    assert list(manifest) == keys.split()
    assert list(manifest["catalog"]) == ["tables", "skipped"]
    assert list(manifest["settings"]) == ["schema", "timezone", "since"]
    orders = manifest["catalog"]["tables"]["orders"]
    keys = "name columns primary_key unique foreign_keys rows collations hides_rows hidden_columns"
    assert list(orders) == keys.split()
    assert list(orders["foreign_keys"][0]) == ["columns", "table", "references"]
    collations = manifest["catalog"]["tables"]["customers"]["collations"]
    assert list(collations["name"]) == ["name", "precedence", "normalized"]
    index = json.loads((folder / manifest["generation"] / "tables.json").read_text())
    assert list(index["orders"]) == ["columns", "since", "sizes"]


def test_an_ignored_column_is_added_from_the_source_or_else_named(shop, folder):
    db = reldl.connect(shop, schema=NO_NOTES, snapshot=folder)
    with pytest.raises(reldl.Error, match="lacks column 'note' of table 'customers'"):
        reldl.connect(folder).snapshot(extra_columns=Query("SELECT note FROM customers").columns)
    db.snapshot(extra_columns=Query("SELECT note FROM customers").columns)
    run(shop, "UPDATE customers SET note = 'new'")
    reldl.connect(shop, schema=NO_NOTES, snapshot=folder)
    assert (
        reldl.connect(folder)
        .snapshot(extra_columns=Query("SELECT note FROM customers").columns)
        .frames["customers"]["note"][0]
        == "new"
    )


def test_rows_that_were_skipped_are_fetched_from_the_source_or_else_named(request, tmp_path, folder):
    database = create("duckdb", request, tmp_path)
    database.run(
        "CREATE TABLE orders AS SELECT range AS id, DATE '2024-01-01' + range::INT AS at FROM range(30)"
    )
    options = {"schema": {"orders": {"time": "at"}}, "snapshot": folder, "append_only": {"orders": "id"}}
    db = reldl.connect(database.source, since="2024-01-21", **options)
    database.run("INSERT INTO orders VALUES (30, '2024-02-01'), (31, '2023-01-01')")
    assert db.refresh().rows() == [("orders", 12, 1)]
    assert reldl.connect(folder, since="2024-01-26").snapshot().frames["orders"].height == 6
    with pytest.raises(reldl.Error, match="lacks the earlier rows of table 'orders'"):
        reldl.connect(folder, since="2024-01-05").snapshot()
    assert reldl.connect(database.source, **options).snapshot().frames["orders"].height == 32


def test_another_source_and_another_folder_are_left_alone(shop, folder, tmp_path):
    reldl.connect(shop, snapshot=folder)
    (tmp_path / "link.db").symlink_to(shop)
    reldl.connect(f"sqlite:///{tmp_path}/link.db", snapshot=folder)
    other = run(small_shop(tmp_path / "other.db"), "DELETE FROM orders")
    with pytest.raises(reldl.Error, match=r"another source: .*link\.db"):
        reldl.connect(other, snapshot=folder)
    assert_holds(reldl.connect(folder), shop)
    before = sorted(tmp_path.iterdir())
    for taken in (tmp_path, other):
        with pytest.raises(reldl.Error, match="is not a snapshot"):
            reldl.connect(shop, snapshot=taken)
    assert sorted(tmp_path.iterdir()) == before


def test_no_password_is_kept_and_databases_of_one_server_differ(request, tmp_path, folder):
    first, second = (create("postgresql", request, tmp_path) for _ in range(2))
    for database in (first, second):
        database.run("CREATE TABLE t AS SELECT 1 AS x")
    db = reldl.connect(first.source, snapshot=folder)
    kept = [pickle.dumps(db), *(file.read_bytes() for file in folder.rglob("*") if file.is_file())]
    assert not any(PASSWORD[:6].encode() in content for content in kept)
    with pytest.raises(reldl.Error, match="another source"):
        reldl.connect(second.source, snapshot=folder)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"snapshot": None, "append_only": ["orders"]}, "Give snapshot="),
        ({"snapshot": True}, "Give the path of a folder"),
        ({"snapshot": ""}, "Give the path of a folder"),
        ({"append_only": True}, "must list tables"),
        ({"append_only": ["order"]}, "Did you mean 'orders'"),
        ({"append_only": {"orders": "placed"}}, "Did you mean 'placed_at'"),
        ({"append_only": "orders", "schema": {"orders": {"primary_key": None}}}, "no primary key of one"),
    ],
)
def test_bad_options_write_nothing(shop, folder, options, message):
    with pytest.raises(reldl.Error, match=message):
        reldl.connect(shop, **{"snapshot": folder} | options)
    assert not folder.exists()


def test_a_snapshot_takes_no_choice_of_tables(shop, folder):
    reldl.connect(shop, snapshot=folder)
    with pytest.raises(reldl.Error, match="only with its source"):
        reldl.connect(folder, tables=["orders"])


@pytest.mark.parametrize("umask", [0, 0o277])
def test_only_the_owner_can_read_it(shop, folder, umask):
    folder.mkdir()
    usual = os.umask(umask)
    try:
        reldl.connect(shop, snapshot=folder)
    finally:
        os.umask(usual)
    modes = {(path.is_dir(), path.stat().st_mode & 0o777) for path in [folder, *folder.rglob("*")]}
    assert modes == {(True, 0o700), (False, 0o600)}


@pytest.mark.parametrize("pattern", ["*/*.arrow", "*/tables.json"])
@pytest.mark.parametrize("harm", [os.remove, lambda file: os.truncate(file, 20)])
def test_a_damaged_file_is_named_and_the_source_mends_it(shop, folder, pattern, harm):
    reldl.connect(shop, snapshot=folder)
    harm(file := next(folder.glob(pattern)))
    with pytest.raises(reldl.Error, match=f"{file.name} is missing, cut short"):
        reldl.connect(folder)
    assert_holds(reldl.connect(shop, snapshot=folder), shop)


def test_a_newer_or_broken_manifest_is_refused_and_nothing_is_removed(shop, folder):
    reldl.connect(shop, snapshot=folder)
    manifest = folder / "reldl-snapshot.json"
    for text, message in ((json.dumps({"format": 2}), "format 2.*Upgrade"), ('{"form', "cut short")):
        manifest.write_text(text)
        for source, options in ((folder, {}), (shop, {"snapshot": folder})):
            with pytest.raises(reldl.Error, match=message):
                reldl.connect(source, **options)
    assert len(generations(folder)) == 1


def test_a_snapshot_of_format_1_opens(folder):
    shutil.copytree(Path(__file__).parents[2] / "stored" / "snapshot_1", folder)
    db = reldl.connect(folder)
    assert db.snapshot().frames["customers"].rows() == [(1, "Ann"), (2, "Bo")]
    assert db.snapshot().parents(*db.schema.links).tolist() == [1, 0]
    assert db.snapshot().timezone == "Asia/Tokyo"
    assert db._copy.folder.is_dir()


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_worker_gets_the_rows_that_were_read_and_no_source(shop, folder, on_disk, monkeypatch):
    db = reldl.connect(shop, schema=NO_NOTES, snapshot=folder if on_disk else None)
    expected, sent = db.snapshot(), pickle.dumps(db)
    assert (b"Ann" in sent) != on_disk
    run(shop, "DELETE FROM orders")
    reldl.connect(shop, schema=NO_NOTES, snapshot=folder)
    monkeypatch.setattr(Connector, "read", None)
    worker = pickle.loads(sent)
    assert worker.snapshot(db.schema, timezone="UTC").frames["orders"].equals(expected.frames["orders"])
    assert worker._copy.folder == db._copy.folder
    with pytest.raises(reldl.Error, match="its source"):
        worker.snapshot(extra_columns=Query("SELECT note FROM customers").columns)
    if on_disk:
        del db, worker, expected
        gc.collect()
        with pytest.raises(reldl.Error, match="cannot find the rows"):
            pickle.loads(sent)
