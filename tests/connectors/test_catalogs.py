"""What a catalog says of the rows that are there, and of those that a role cannot see."""

import warnings

import pytest

from reldl_connectors import ConnectorError, open_source
from tests.connectors.server_support import create_role
from tests.connectors.support import create


def sizes(source):
    return {name: table.rows for name, table in open_source(source).catalog().tables.items()}


def test_postgresql_sizes_see_partitions_heirs_and_growth(request, tmp_path):
    database = create("postgresql", request, tmp_path)
    rows = "SELECT generate_series(1, 5000), 1"
    database.run(
        "CREATE TABLE parted (id int, n int) PARTITION BY LIST (n)",
        "CREATE TABLE branch PARTITION OF parted DEFAULT PARTITION BY LIST (n)",
        "CREATE TABLE leaf PARTITION OF branch DEFAULT",
        "CREATE TABLE elder (id int, n int); CREATE TABLE heir () INHERITS (elder)",
        f"CREATE TABLE grown (id, n) AS {rows}; ANALYZE grown",
        *(f"INSERT INTO {table} {rows}" for table in ("parted", "elder", "heir", "grown")),
    )
    assert sizes(database.source) == pytest.approx(
        {"parted": 5000, "elder": 10_000, "grown": 10_000}, rel=0.1
    )


def test_a_sqlite_table_without_row_ids_is_counted(request, tmp_path):
    database = create("sqlite", request, tmp_path)
    database.run("CREATE TABLE t (id INT PRIMARY KEY) WITHOUT ROWID", "INSERT INTO t VALUES (5), (50)")
    assert sizes(database.source) == {"t": 2}


def test_mariadb_sizes_see_partitions(request, tmp_path):
    database = create("mariadb", request, tmp_path)
    database.run(
        "CREATE TABLE t (id INT) STATS_AUTO_RECALC = 0 PARTITION BY HASH (id) PARTITIONS 2",
        "INSERT INTO t SELECT seq FROM seq_1_to_500",
    )
    assert sizes(database.source) == pytest.approx({"t": 500}, rel=0.1)


def test_row_security_is_not_silent(postgresql_server):
    server = postgresql_server
    name, role, owner = server.create_database(), create_role(server), create_role(server)
    policies = {"mine": "id = 1", "shared": "true", "shut": "false"}
    for table, test in policies.items():
        server.run(
            name,
            f"CREATE TABLE {table} (id int); ALTER TABLE {table} ENABLE ROW LEVEL SECURITY",
            f"CREATE POLICY p ON {table} USING ({test})",
        )
    server.run(
        name,
        "CREATE VIEW as_admin AS TABLE mine; CREATE VIEW as_reader WITH (security_invoker) AS TABLE mine",
        f"CREATE VIEW as_other AS TABLE mine; ALTER VIEW as_other OWNER TO {owner}",
        "CREATE VIEW nested AS TABLE as_other",
        f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}, {owner}",
    )
    tables = [*policies, "as_admin", "as_reader", "nested"]
    with pytest.warns(UserWarning, match="hide rows of 'as_reader', 'mine', 'nested', 'shut' from"):
        open_source(server.url(name, role), tables=tables).catalog()
    with warnings.catch_warnings(action="error"):
        open_source(server.url(name), tables=list(policies)).catalog()


def test_column_grants_are_not_silent(postgresql_server):
    server = postgresql_server
    name, role = server.create_database(), create_role(server)
    server.run(name, "CREATE TABLE t (id int, salary int)", f"GRANT SELECT (id) ON t TO {role}")
    url = server.url(name, role)
    with pytest.warns(UserWarning, match="left out: 'salary' of table 't'"):
        open_source(url).catalog()
    with warnings.catch_warnings(action="error"):
        open_source(url, tables={"t": ["id"]}).catalog()
    with pytest.raises(ConnectorError, match="may not read column 'salary'"):
        open_source(url, tables={"t": ["salary"]}).catalog()
