"""Looking inside a snapshot."""

import sqlite3
from contextlib import closing

from polars.testing import assert_frame_equal

import reldl
from reldl_connectors import Selection


def stored(db):
    """Every table as it was copied, before any schema is applied."""
    return db._copy.frames([Selection(name, tuple(x.columns)) for name, x in db._catalog.tables.items()])


def assert_holds(db, source, any_order=False):
    ours, theirs = stored(db), stored(reldl.connect(source))
    assert list(ours) == list(theirs)
    for name in ours:
        assert_frame_equal(ours[name], theirs[name], check_exact=True, check_row_order=not any_order)


def copied(db):
    return dict(db.refresh()["table", "copied"].rows())


def generations(folder):
    return sorted(folder.glob("generation-*"))


def run(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path


def small_shop(path):
    return run(
        path,
        """
        CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, note TEXT);
        CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id REFERENCES customers, placed_at DATETIME);
        INSERT INTO customers VALUES (1, 'Ann', 'a'), (2, 'Bo', NULL);
        INSERT INTO orders VALUES (1, 1, '2024-01-01 10:00'), (2, 2, '2024-02-01 11:00'), (3, 1, '2024-03-01 12:00');
        """,
    )
