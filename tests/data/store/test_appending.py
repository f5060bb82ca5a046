"""A refresh of an append-only table copies little, and ends with the rows of a full copy."""

import polars as pl
import pytest

import reldl
from reldl.data.store import segments
from tests.connectors.support import ENGINES, create
from tests.data.store.support import assert_holds, copied, generations, run, small_shop, stored


def insert(*rows):
    values = [f"({key}, {moment}, 'x')" for key, moment in rows]
    return f"INSERT INTO orders (id, loaded_at, note) VALUES {', '.join(values)}"


def at(day):
    return f"'2024-01-{day:02} 10:00:00.25'"


ALL = None
# Each change, and the rows that a refresh then copies: by key, and by load time.
STORY = [
    ([insert((40, at(4)), (50, at(5)))], 2, 2),
    ([], 0, 0),
    ([insert((45, at(6)))], ALL, 1),  # Commits out of order.
    ([insert((60, at(6)))], 1, ALL),  # Ties with the latest.
    ([insert((70, "NULL"))], 1, ALL),
    ([insert((80, at(8)))], 1, 1),
    (["DELETE FROM orders WHERE id = 10"], ALL, ALL),
    (["DELETE FROM orders WHERE id = 20", insert((25, at(2)))], ALL, ALL),  # The count stays the same.
    (["UPDATE orders SET note = 'the key is reused' WHERE id = 80"], ALL, ALL),
    (["ALTER TABLE orders ADD total INTEGER", insert((90, at(9)))], ALL, ALL),
    (["DELETE FROM orders"], ALL, ALL),
    ([insert((1, at(1)))], ALL, ALL),
]


@pytest.mark.parametrize("kind", [*ENGINES, "postgresql engine"])
@pytest.mark.slow
def test_a_refresh_gives_the_rows_of_a_full_copy(kind, request, tmp_path):
    database = create(kind, request, tmp_path)
    time = {"mariadb": "TIMESTAMP(6) NULL", "sqlite": "DATETIME"}.get(kind, "TIMESTAMPTZ")
    create_table = f"CREATE TABLE orders (id INTEGER PRIMARY KEY, loaded_at {time}, note TEXT)"
    database.run(create_table, insert((10, at(1)), (20, at(2)), (30, at(3))))
    by_key = reldl.connect(database.source, snapshot=tmp_path / "a", append_only=["orders"])
    by_time = reldl.connect(database.source, snapshot=tmp_path / "b", append_only={"orders": "loaded_at"})
    for statements, *expected in STORY:
        [(total,)] = database.run(*statements, "SELECT count(*) FROM orders")
        full = stored(reldl.connect(database.source))["orders"].sort("id")
        for db, count in zip((by_key, by_time), expected, strict=True):
            assert db.refresh().rows() == [("orders", total, total if count is ALL else count)], statements
            ours = stored(db)["orders"].sort("id")
            assert (ours.schema, ours.rows()) == (full.schema, full.rows())


@pytest.fixture
def shop(tmp_path):
    return small_shop(tmp_path / "shop.db")


def test_old_segments_are_shared_and_the_graph_is_that_of_a_full_copy(shop, tmp_path):
    def inodes():
        return {file.stat().st_ino for file in db._copy.folder.parent.glob("*.arrow")}

    db = reldl.connect(shop, snapshot=tmp_path / "s", append_only=["orders"])
    before = inodes()
    run(shop, "INSERT INTO orders VALUES (4, 2, '2024-01-15 09:00')")
    assert copied(db) == {"customers": 2, "orders": 1}
    assert len(inodes() - before) == 1
    assert before < inodes()
    ours, theirs = db.snapshot(), reldl.connect(shop).snapshot()
    assert ours.schema == theirs.schema
    assert ours.parents(*ours.schema.links).tolist() == theirs.parents(*ours.schema.links).tolist()
    assert ours.times("orders").tolist() == theirs.times("orders").tolist()


def test_new_rows_widen_old_ones_and_small_segments_are_merged(shop, tmp_path, monkeypatch):
    monkeypatch.setattr(segments, "_MOST_SMALL_SEGMENTS", 3)
    db = reldl.connect(shop, tables=["orders"], snapshot=tmp_path / "s", append_only=["orders"])
    for value in ("NULL", "2.5", "7", "'text'", "8"):
        run(shop, f"INSERT INTO orders (customer_id) VALUES ({value})")
        assert copied(db) == {"orders": 1}
        assert stored(db)["orders"].equals(stored(reldl.connect(shop))["orders"])
    assert stored(db)["orders"].n_chunks() <= 3
    assert len(generations(tmp_path / "s")) == 1


def test_rows_taken_on_trust_are_read_once_the_declaration_is_gone(shop, tmp_path):
    db = reldl.connect(shop, snapshot=tmp_path / "s", append_only=["orders"])
    run(shop, "UPDATE orders SET customer_id = 2 WHERE id = 1")
    assert copied(db)["orders"] == 0
    assert_holds(reldl.connect(shop, snapshot=tmp_path / "s"), shop)


def test_an_ignored_or_awkward_column_can_be_the_one_that_grows(shop, tmp_path):
    options = {"schema": {"customers": {"ignore": ["name"]}}, "append_only": {"customers": "name"}}
    db = reldl.connect(shop, snapshot=tmp_path / "s", **options)
    for name, count in (("O''Neil", 1), ("Zed", 4)):
        run(shop, f"INSERT INTO customers (name) VALUES ('{name}')")
        assert copied(db)["customers"] == count
    assert "name" not in db.snapshot().frames["customers"]


def test_files_are_copied_whole(tmp_path):
    pl.DataFrame({"id": [1]}).write_parquet(file := tmp_path / "t.parquet")
    db = reldl.connect(file, snapshot=tmp_path / "s", schema={"t": {"primary_key": "id"}}, append_only=["t"])
    pl.DataFrame({"id": [1, 2]}).write_parquet(file)
    assert copied(db) == {"t": 2}
