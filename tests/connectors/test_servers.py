"""PostgreSQL and MariaDB as companies run them: roles, namespaces, partitions, odd types and failures."""

import traceback

import polars as pl
import pytest
import sqlalchemy as sa

from reldl_connectors import ConnectorError, ForeignKey, Selection, open_source, write_scores
from tests.connectors.server_support import MARIADB_TYPES, NOON, POSTGRESQL_TYPES, create_role, is_postgresql
from tests.connectors.support import copy, create, load, values

# Each type, with what is stored and what must come back.


@pytest.fixture(params=["postgresql", "mariadb"])
def server(request):
    return request.getfixturevalue(f"{request.param}_server")


@pytest.mark.parametrize("kind", ["postgresql", "postgresql engine", "mariadb"])
def test_odd_types(kind, request, tmp_path):
    database = create(kind, request, tmp_path)
    types = MARIADB_TYPES if kind == "mariadb" else POSTGRESQL_TYPES
    if kind != "mariadb":
        database.run("CREATE TYPE mood AS ENUM ('glad')", "CREATE DOMAIN moment AS timestamp")
    columns = ", ".join(f'"{name}" {name}' for name in types)
    rows = [", ".join([*cells, "NULL", "NULL"][i] for cells in types.values()) for i in range(3)]
    inserts = [f"INSERT INTO t VALUES ({row})" for row in rows]
    database.run(f"CREATE TABLE t ({columns})", f"CREATE TABLE empty ({columns})", *inserts)
    frames = load(database.source)
    assert values(frames["t"]) == {name: [*cells.values(), None, None][:3] for name, cells in types.items()}
    assert frames["empty"].shape == (0, len(types))


def test_a_select_only_role_sees_keys_and_is_told_what_it_cannot_read(server):
    name, role = server.create_database(), create_role(server)
    server.run(
        name,
        "CREATE TABLE customers (id INT PRIMARY KEY, code INT UNIQUE)",
        "CREATE TABLE salaries (id INT PRIMARY KEY)",
        """CREATE TABLE orders (buyer INT, seller INT,
            FOREIGN KEY (buyer) REFERENCES customers (id), FOREIGN KEY (seller) REFERENCES salaries (id))""",
        "INSERT INTO customers VALUES (1, 2)",
        f"GRANT SELECT ON customers TO {role}",
        f"GRANT SELECT ON orders TO {role}",
        f"GRANT INSERT ON salaries TO {role}",
    )
    source = open_source(server.url(name, role))
    catalog = source.catalog()
    assert (list(catalog.tables), list(catalog.skipped)) == (["customers", "orders"], ["salaries"])
    assert (catalog.tables["customers"].primary_key, catalog.tables["customers"].unique) == (
        ("id",),
        (("code",),),
    )
    assert catalog.tables["orders"].foreign_keys == (ForeignKey(("buyer",), "customers", ("id",)),)
    assert copy(source)["customers"].rows() == [(1, 2)]
    with pytest.raises(ConnectorError, match=r"'salaries'.*SELECT"):
        open_source(server.url(name, role), tables=["salaries"]).catalog()


def test_the_documented_privileges_suffice_for_writing(server):
    name, role = server.create_database(), create_role(server)
    needs = (
        "CREATE ON SCHEMA public"
        if is_postgresql(server)
        else "CREATE, INDEX, SELECT, INSERT, DELETE ON scores"
    )
    server.run(name, f"GRANT {needs} TO {role}")
    for _ in range(2):
        write_scores(pl.DataFrame({"id": [1], "cutoff": [NOON]}), server.url(name, role), "scores")
    assert server.run(name, "SELECT cutoff FROM scores") == [(NOON,)]


def test_postgresql_reads_only_the_columns_granted(postgresql_server):
    server = postgresql_server
    name, role = server.create_database(), create_role(server)
    server.run(name, "CREATE TABLE t AS SELECT 1 AS id, 2 AS salary", f"GRANT SELECT (id) ON t TO {role}")
    with pytest.warns(UserWarning, match="'salary'"):
        assert values(load(server.url(name, role))["t"]) == {"id": [1]}


def test_namespaces(server):
    name = server.create_database()
    crm, sales = f"crm_{name}", f"sales_{name}"
    server.run(
        name,
        f"CREATE SCHEMA {crm}",
        f"CREATE SCHEMA {sales}",
        f"CREATE TABLE {crm}.people (id INT PRIMARY KEY)",
        f"CREATE TABLE {sales}.people (id INT PRIMARY KEY)",
        f"CREATE TABLE {sales}.orders (buyer INT, FOREIGN KEY (buyer) REFERENCES {crm}.people (id))",
        f"INSERT INTO {crm}.people VALUES (7)",
    )
    both = open_source(server.url(name), namespaces=[crm, sales])
    link = ForeignKey(("buyer",), f"{crm}.people", ("id",))
    assert both.catalog().tables[f"{sales}.orders"].foreign_keys == (link,)
    heights = {table: frame.height for table, frame in copy(both).items()}
    assert heights == {f"{crm}.people": 1, f"{sales}.orders": 0, f"{sales}.people": 0}
    one = open_source(server.url(name), namespaces=[sales]).catalog().tables
    assert {table.name: table.foreign_keys for table in one.values()} == {"orders": (), "people": ()}
    with pytest.raises(ConnectorError, match=r"no tables.*namespaces="):
        open_source(server.url(name)).catalog()


def test_partitions_are_one_table_with_the_links_that_they_declare(postgresql_server):
    name = postgresql_server.create_database()
    postgresql_server.run(
        name,
        "CREATE TABLE people (id int PRIMARY KEY, nick text, age int) PARTITION BY HASH (id)",
        "CREATE TABLE people_0 PARTITION OF people FOR VALUES WITH (MODULUS 1, REMAINDER 0)",
        "CREATE TABLE shops (id int PRIMARY KEY, code int, city int)",
        "CREATE UNIQUE INDEX ON shops (code) INCLUDE (city)",
        "CREATE UNIQUE INDEX ON shops (city) WHERE code > 0",
        "CREATE TABLE sales (buyer int REFERENCES people, shop int, year int) PARTITION BY LIST (year)",
        "CREATE TABLE sales_23 PARTITION OF sales (FOREIGN KEY (shop) REFERENCES shops) FOR VALUES IN (23)",
        "CREATE TABLE sales_24 PARTITION OF sales (FOREIGN KEY (shop) REFERENCES shops) FOR VALUES IN (24)",
        "INSERT INTO sales (year) VALUES (23), (24)",
    )
    source = open_source(postgresql_server.url(name).replace("postgresql:", "postgres:"))
    tables = source.catalog().tables
    assert list(tables) == ["people", "sales", "shops"]
    assert tables["shops"].unique == (("code",),)
    assert [(key.columns, key.table) for key in tables["sales"].foreign_keys] == [
        (("buyer",), "people"),
        (("shop",), "shops"),
    ]
    assert sorted(copy(source)["sales"]["year"]) == [23, 24]


@pytest.mark.parametrize("kind", ["postgresql", "postgresql engine", "mariadb"])
def test_a_view_cannot_write(kind, request, tmp_path):
    database = create(kind, request, tmp_path)
    advance = "nextval(counter)" if kind == "mariadb" else "nextval('counter')"
    database.run("CREATE SEQUENCE counter", f"CREATE VIEW v AS SELECT {advance} AS n")
    with pytest.raises(ConnectorError, match=r"(?i)read.only"):
        load(database.source, tables=["v"])


def test_the_pool_of_the_users_engine_is_left_as_it_was(server):
    name = server.create_database()
    server.run(name, "CREATE TABLE t (id INT)")
    engine = server.engine(name, poolclass=sa.QueuePool, pool_size=1, isolation_level="AUTOCOMMIT")
    load(engine)
    with engine.connect() as connection:
        zone = connection.exec_driver_sql("SHOW TimeZone" if is_postgresql(server) else "SELECT @@time_zone")
        assert zone.scalar() in ("America/New_York", "-05:00")
        connection.exec_driver_sql("INSERT INTO t VALUES (1)")
    engine.dispose()
    assert server.run(name, "SELECT id FROM t") == [(1,)]


def start_long_copy(server):
    name = server.create_database()
    numbers = "generate_series(1, 300000)" if is_postgresql(server) else "seq_1_to_300000"
    server.run(name, f"CREATE VIEW events AS SELECT repeat('x', 200) AS padding FROM {numbers}")
    batches = open_source(server.url(name)).read([Selection("events", ("padding",))])
    assert len(next(batches)[1]) < 300_000
    return name, batches


def sessions(server, name):
    if is_postgresql(server):
        return server.run(
            None, f"SELECT pid FROM pg_stat_activity WHERE datname = '{name}' AND state = 'active'"
        )
    return server.run(
        None, f"SELECT id FROM information_schema.processlist WHERE db = '{name}' AND info != ''"
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.slow
def test_a_dropped_connection_is_an_error_and_not_a_short_table(server):
    name, batches = start_long_copy(server)
    [(session,)] = sessions(server, name)
    server.run(
        None, f"SELECT pg_terminate_backend({session})" if is_postgresql(server) else f"KILL {session}"
    )
    with pytest.raises(ConnectorError, match=r"Copying table 'events' .* failed: .*(?i:connection)"):
        list(batches)


@pytest.mark.filterwarnings("error")
def test_an_abandoned_copy_ends_its_query(server):
    name, batches = start_long_copy(server)
    batches.close()
    assert any(not sessions(server, name) for _ in range(100))


@pytest.mark.parametrize("form", ["in the authority", "as an option", "in an engine"])
def test_a_wrong_password_appears_nowhere(server, form):
    secret = "hunter" + "2x"
    url = server.admin.set(password=secret)
    if form == "as an option":
        url = url._replace(password=None).update_query_dict({"password": secret})
    given = sa.create_engine(url) if form == "in an engine" else url.render_as_string(hide_password=False)
    source, scores = open_source(given), pl.DataFrame({"cutoff": [NOON]})
    attempts = [source.catalog, lambda: copy(source, []), lambda: write_scores(scores, given, "scores")]
    for attempt in attempts:
        with pytest.raises(ConnectorError, match=r"authentication failed|Access denied") as caught:
            attempt()
        assert (caught.value.__context__, caught.value.__cause__) == (None, None)
        assert secret not in "".join([repr(source), source.name, *traceback.format_exception(caught.value)])
