"""A table that is reloaded or swapped during a copy arrives as it was before, or as it is after."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import reldl
from reldl_connectors import ConnectorError, Selection, open_source
from tests.connectors.server_support import create_role, is_postgresql
from tests.connectors.support import ENGINES, create, load, values

PLAIN = ["CREATE TABLE t (id INT)", "INSERT INTO t VALUES (1), (2)"]
PARTITIONED = [
    "CREATE TABLE t (id INT) PARTITION BY RANGE (id)",
    "CREATE TABLE part PARTITION OF t FOR VALUES FROM (0) TO (9)",
    "INSERT INTO t VALUES (1), (2)",
    "CREATE TABLE fresh AS SELECT 3 AS id",
]
VIEWED = ["CREATE TABLE base (id INT)", "INSERT INTO base VALUES (1), (2)"]
FRESH = "CREATE TABLE fresh AS SELECT 3 AS id"
# How the table is made, and the statements after which it holds only the id 3.
POSTGRESQL = {
    "truncate": (PLAIN, ["TRUNCATE t", "INSERT INTO t VALUES (3)"]),
    "swap": (PLAIN, [FRESH, "ALTER TABLE t RENAME TO old", "ALTER TABLE fresh RENAME TO t"]),
    "drop": (PLAIN, ["DROP TABLE t", "CREATE TABLE t AS SELECT 3 AS id"]),
    "rewrite": (PLAIN, ["DELETE FROM t WHERE id = 2", "ALTER TABLE t ALTER id TYPE bigint USING 3"]),
    "partition": (PARTITIONED, ["TRUNCATE part", "INSERT INTO part VALUES (3)"]),
    "detach": (
        PARTITIONED,
        [
            "ALTER TABLE t DETACH PARTITION part",
            "ALTER TABLE t ATTACH PARTITION fresh FOR VALUES FROM (0) TO (9)",
        ],
    ),
    "view": ([*VIEWED, "CREATE VIEW t AS TABLE base"], ["TRUNCATE base", "INSERT INTO base VALUES (3)"]),
    "refresh": (
        [*VIEWED, "CREATE MATERIALIZED VIEW t AS TABLE base"],
        ["TRUNCATE base", "INSERT INTO base VALUES (3)", "REFRESH MATERIALIZED VIEW t"],
    ),
}
MARIADB = {
    "truncate": POSTGRESQL["truncate"],
    "swap": (PLAIN, [FRESH, "RENAME TABLE t TO old, fresh TO t"]),
    "drop": POSTGRESQL["drop"],
    "view": (
        [*VIEWED, "CREATE VIEW t AS SELECT * FROM base"],
        [FRESH, "RENAME TABLE base TO old, fresh TO base"],
    ),
}
FIRST, SECOND = Selection("a", ("id",)), Selection("t", ("id",))


def prepare(server, setup):
    name = server.create_database()
    server.run(name, "CREATE TABLE a AS SELECT 1 AS id", *setup)
    return name


def ids(batches):
    return sorted(id_ for batch in batches for id_ in batch["id"].to_pylist())


def read(source):
    return ids(batch for table, batch in source.read([FIRST, SECOND]) if table == "t")


def until_blocked(server, job):
    waiting = (
        "SELECT 1 FROM pg_locks WHERE NOT granted"
        if is_postgresql(server)
        else "SELECT 1 FROM information_schema.processlist WHERE state LIKE '%metadata lock'"
    )
    while not (job.done() or server.run(None, waiting)):
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("engine", "how"), [*(("postgresql", how) for how in POSTGRESQL), *(("mariadb", how) for how in MARIADB)]
)
def test_a_reload_waits_for_the_copy(engine, how, request):
    server = request.getfixturevalue(f"{engine}_server")
    setup, reload = (POSTGRESQL if engine == "postgresql" else MARIADB)[how]
    name = prepare(server, setup)
    source = open_source(server.url(name), tables=["a", "t"])
    with ThreadPoolExecutor() as pool, source.transaction() as transaction:
        assert ids(transaction.batches(FIRST)) == [1]
        loader = pool.submit(server.run, name, "BEGIN", *reload, "COMMIT")
        until_blocked(server, loader)
        assert ids(transaction.batches(SECOND)) == [1, 2]
    loader.result()
    assert read(source) == [3]


@pytest.mark.parametrize("how", ["truncate", "swap", "detach", "refresh"])
def test_a_copy_waits_for_a_reload_even_if_it_may_not_lock(how, postgresql_server):
    server = postgresql_server
    setup, reload = POSTGRESQL[how]
    name, role = prepare(server, setup), create_role(server)
    grant = f"GRANT SELECT (id) ON a, t TO {role}"
    server.run(name, grant)
    with ThreadPoolExecutor() as pool, server.engine(name).connect() as loader:
        for statement in (*reload, grant):
            loader.exec_driver_sql(statement)
        copying = pool.submit(read, open_source(server.url(name, role)))
        until_blocked(server, copying)
        loader.commit()
        assert copying.result() == [3]


@pytest.mark.parametrize("through_engine", [False, True])
def test_the_copy_gives_way_to_a_loader_that_locks_in_the_other_order(through_engine, postgresql_server):
    server = postgresql_server
    name = prepare(server, PLAIN)
    with ThreadPoolExecutor() as pool, server.engine(name).connect() as loader:
        loader.exec_driver_sql("TRUNCATE t")
        copying = pool.submit(read, open_source(server.engine(name) if through_engine else server.url(name)))
        until_blocked(server, copying)
        loader.exec_driver_sql("TRUNCATE a; INSERT INTO t VALUES (3)")
        loader.commit()
        assert copying.result() == [3]


def test_the_roles_lock_timeout_ends_the_wait_and_the_catalog_never_waits(postgresql_server):
    name = prepare(postgresql_server, PLAIN)
    source = open_source(f"{postgresql_server.url(name)}?options=-clock_timeout%3D1")
    with postgresql_server.engine(name).connect() as loader:
        loader.exec_driver_sql("TRUNCATE t")
        assert list(source.catalog().tables) == ["a", "t"]
        with pytest.raises(ConnectorError, match='"t" was locked for longer than lock_timeout'):
            read(source)


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE fresh SET id = 9; ALTER TABLE t ATTACH PARTITION fresh FOR VALUES FROM (9) TO (99)",
        "ALTER SCHEMA public RENAME TO old; CREATE SCHEMA public; CREATE TABLE t AS SELECT 3 AS id",
    ],
)
def test_changes_that_no_lock_stops(change, postgresql_server):
    name = prepare(postgresql_server, PARTITIONED)
    with closing(open_source(postgresql_server.url(name)).read([FIRST, SECOND])) as batches:
        next(batches)
        postgresql_server.run(name, change)
        assert ids(batch for table, batch in batches if table == "t") == [1, 2]


def test_reading_through_a_pooler(postgresql_server, pgbouncer_server):
    name = prepare(postgresql_server, PLAIN)
    for _ in range(2):
        assert values(load(pgbouncer_server.url(name))["t"]) == {"id": [1, 2]}
    assert pgbouncer_server.run(name, "SHOW lock_timeout") == [("0",)]


@pytest.mark.parametrize("kind", ENGINES)
def test_a_reload_between_two_refreshes_of_an_append_only_table(kind, request, tmp_path):
    database = create(kind, request, tmp_path)

    def rows(total):
        return f"INSERT INTO t VALUES {', '.join(f'({id_}, {total})' for id_ in range(1, 100))}, (100, 0)"

    table = "CREATE TABLE t (id INTEGER PRIMARY KEY, total INTEGER)"
    database.run(table, rows(0))
    db = reldl.connect(database.source, snapshot=tmp_path / "s", append_only=["t"])
    for total, emptying in ((1, ["DELETE FROM t"]), (2, ["DROP TABLE t", table])):
        database.run(*emptying, rows(total))
        db.refresh()
        assert db.snapshot().frames["t"]["total"].sum() == 99 * total
