"""Links and labels follow each database's own idea of equal keys."""

import pickle

import pytest

import reldl
from reldl.task.labels.query import Query
from tests.connectors.support import create

pytestmark = pytest.mark.filterwarnings("ignore:Table .* is named for events")

ICU = "CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level1', deterministic = false)"
PARENTS = ("k7", "Mé", "strasse")
SPELLINGS = (
    "k7",
    "K7",
    "k7 ",
    " k7",
    "Mé",
    "mÉ",
    "me",
    "ME ",
    "straße",
    "STRASSE",
    "strasse",
    "gone",
    "GONE",
)
# Each engine and type, with what it needs first.
TYPES = [
    ("mariadb", "VARCHAR(9)", []),
    ("mariadb", "VARCHAR(9) COLLATE utf8mb4_unicode_ci", []),
    ("mariadb", "VARCHAR(9) COLLATE utf8mb4_uca1400_as_ci", []),
    ("mariadb", "VARCHAR(9) COLLATE latin1_german2_ci", []),
    ("mariadb", "VARCHAR(9) COLLATE utf8mb4_bin", []),
    ("mariadb", "VARCHAR(9) COLLATE utf8mb4_nopad_bin", []),
    ("postgresql", "citext", ["CREATE EXTENSION citext"]),
    ("postgresql engine", "text COLLATE loose", [ICU]),
    ("postgresql", "char(9)", []),
    ("sqlite", "TEXT COLLATE NOCASE", []),
    ("sqlite", "TEXT COLLATE RTRIM", []),
    ("duckdb", "TEXT COLLATE NOCASE.NOACCENT", []),
]
JOIN = "FROM customers c JOIN orders o ON c.code = o.customer_code"
COUNTS = "SELECT customer_code, count(*) AS label FROM orders GROUP BY 1"


def insert(table, rows):
    return f"INSERT INTO {table} VALUES {', '.join(repr(tuple(row)).replace(',)', ')') for row in rows)}"


def shop(database, parent_type, child_type=None, declared=""):
    database.run(
        f"CREATE TABLE customers (code {parent_type} PRIMARY KEY)",
        f"CREATE TABLE orders (id INT PRIMARY KEY, customer_code {child_type or parent_type} {declared})",
        insert("customers", zip(PARENTS)),
        insert("orders", enumerate(SPELLINGS)),
    )


def linked(db, child="orders"):
    """Each linked row's id, with its parent's key."""
    snapshot = db.snapshot()
    [link] = snapshot.schema[child].links
    keys = snapshot.frames[link.parent][link.references]
    pairs = zip(snapshot.frames[child]["id"], snapshot.parents(link), strict=True)
    return sorted((id_, *keys.row(int(row))) for id_, row in pairs if row >= 0)


def answer(db, sql, **options):
    with Query(sql).on(db.snapshot(extra_columns=Query(sql).columns, **options)) as run:
        return sorted(run(0, 0).rows())


@pytest.mark.parametrize(
    ("kind", "dtype", "setup"), TYPES, ids=[f"{kind} {dtype}" for kind, dtype, _ in TYPES]
)
def test_an_inferred_link_and_task_sql_agree_with_the_server(kind, dtype, setup, request, tmp_path):
    database = create(kind, request, tmp_path)
    database.run(*setup, "SELECT 1")
    shop(database, dtype)
    db = reldl.connect(database.source)
    joined = sorted((id_, code.rstrip()) for id_, code in database.run(f"SELECT o.id, c.code {JOIN}"))
    assert linked(db) == joined
    assert answer(db, f"SELECT o.id, c.code {JOIN}") == joined
    assert sorted(row[1] for row in answer(db, COUNTS)) == sorted(row[1] for row in database.run(COUNTS))


@pytest.mark.parametrize(
    ("kind", "parent", "child"),
    [
        ("mariadb", "VARCHAR(9)", "VARCHAR(9) COLLATE utf8mb4_bin"),
        ("mariadb", "VARCHAR(9) COLLATE utf8mb4_nopad_bin", "VARCHAR(9)"),
        ("mariadb", "VARCHAR(9) COLLATE latin1_bin", "VARCHAR(9)"),
        ("postgresql", "citext", "text"),
        ("postgresql", "char(9)", "varchar(9)"),
        ("postgresql", "char(9)", "text"),
        ("postgresql", "text COLLATE loose", "text"),
        ("sqlite", "TEXT COLLATE NOCASE", "TEXT"),
        ("duckdb", "TEXT", "TEXT COLLATE NOCASE"),
    ],
)
def test_a_given_link_between_two_collations_is_the_servers_join(kind, parent, child, request, tmp_path):
    database = create(kind, request, tmp_path)
    if kind == "postgresql":
        database.run("CREATE EXTENSION citext", ICU)
    shop(database, parent, child)
    db = reldl.connect(database.source, schema={"orders": {"foreign_keys": {"customer_code": "customers"}}})
    assert linked(db) == sorted(
        (id_, code.rstrip()) for id_, code in database.run(f"SELECT o.id, c.code {JOIN}")
    )


@pytest.fixture
def sqlite(request, tmp_path):
    return create("sqlite", request, tmp_path)


def test_a_composite_key_keeps_each_parents_own_spelling(request, tmp_path):
    database = create("mariadb", request, tmp_path)
    database.run(
        "CREATE TABLE shops (region VARCHAR(9), n INT, code VARCHAR(9), PRIMARY KEY (region, n, code))",
        """CREATE TABLE orders (id INT PRIMARY KEY, r VARCHAR(9), n INT, c VARCHAR(9),
            FOREIGN KEY (r, n, c) REFERENCES shops (region, n, code))""",
        insert("shops", [("EU", 1, "a"), ("eu", 2, "a")]),
        insert("orders", [(1, "eu", 1, "A"), (2, "EU", 2, "a "), (3, "Eu", 2, "a"), (4, "EU", 1, "a")]),
    )
    expected = [(1, "EU", 1, "a"), (2, "eu", 2, "a"), (3, "eu", 2, "a"), (4, "EU", 1, "a")]
    assert linked(reldl.connect(database.source)) == expected


def test_a_chain_of_links_takes_the_first_parents_spelling(sqlite):
    sqlite.run(
        "CREATE TABLE users (name TEXT COLLATE NOCASE PRIMARY KEY)",
        "CREATE TABLE profiles (name TEXT COLLATE NOCASE PRIMARY KEY REFERENCES users)",
        "CREATE TABLE orders (id INT PRIMARY KEY, name REFERENCES profiles)",
        "INSERT INTO users VALUES ('ann')",
        "INSERT INTO profiles VALUES ('ANN')",
        "INSERT INTO orders VALUES (1, 'Ann')",
    )
    db = reldl.connect(sqlite.source)
    assert answer(db, "SELECT name FROM users JOIN profiles USING (name) JOIN orders USING (name)") == [
        ("ann",)
    ]


def test_rows_that_a_primary_key_tells_apart_stay_apart(sqlite):
    sqlite.run(
        "CREATE TABLE users (name TEXT COLLATE NOCASE PRIMARY KEY)",
        "CREATE TABLE aliases (name TEXT PRIMARY KEY REFERENCES users)",
        "INSERT INTO users VALUES ('ann')",
        "INSERT INTO aliases VALUES ('ann'), ('ANN')",
    )
    assert answer(reldl.connect(sqlite.source), "FROM aliases") == [("ANN",), ("ann",)]


def test_sqlite_reads_text_as_the_integer_that_its_parent_holds(sqlite):
    sqlite.run(
        "CREATE TABLE customers (id INTEGER PRIMARY KEY)",
        "CREATE TABLE orders (id INT PRIMARY KEY, buyer TEXT REFERENCES customers)",
        "INSERT INTO customers VALUES (0), (7)",
        insert("orders", enumerate(["7", "07", "7.0", " 7", "7x", "none", "7.5"])),
    )
    joined = sqlite.run("SELECT o.id, c.id FROM orders o JOIN customers c ON c.id = buyer ORDER BY 1")
    assert len(joined) == 4
    assert linked(reldl.connect(sqlite.source)) == joined


def test_a_link_that_only_its_values_show(sqlite):
    codes = [f"k{number}x" for number in range(40)]
    sqlite.run(
        "CREATE TABLE customers (code TEXT COLLATE NOCASE PRIMARY KEY)",
        "CREATE TABLE orders (id INT PRIMARY KEY, whose TEXT COLLATE NOCASE)",
        insert("customers", zip(codes)),
        insert("orders", enumerate([*codes[:39], *codes[:39], "K0X"])),
    )
    assert linked(reldl.connect(sqlite.source))[-1] == (78, "k0x")


def test_an_entity_that_is_a_column_has_one_row_for_each_key(sqlite):
    sqlite.run("CREATE TABLE visits (who TEXT COLLATE NOCASE)", insert("visits", zip(["ann", "ANN", "bo"])))
    db = reldl.connect(sqlite.source)
    assert db.snapshot().frames["visits"]["who"].to_list() == ["ann", "ANN", "bo"]
    assert db.snapshot(entity="who").frames["who"]["who"].to_list() == ["ANN", "bo"]


def test_a_snapshot_keeps_the_servers_word_through_appends_and_without_its_source(sqlite, tmp_path):
    shop(sqlite, "TEXT COLLATE NOCASE", declared="REFERENCES customers")
    db = reldl.connect(sqlite.source, snapshot=tmp_path / "s", append_only=["orders"])
    sqlite.run("INSERT INTO customers VALUES ('Gone')", "INSERT INTO orders VALUES (99, 'Strasse')")
    assert db.refresh()["copied"].to_list() == [4, 1]
    joined = sorted(sqlite.run(f"SELECT o.id, c.code {JOIN}"))
    assert (
        linked(db)
        == linked(reldl.connect(tmp_path / "s"))
        == linked(pickle.loads(pickle.dumps(db)))
        == joined
    )
    assert linked(reldl.connect(sqlite.source, snapshot=tmp_path / "t", memory_limit="9GB")) == joined


def test_a_snapshot_that_was_never_told_says_so(sqlite, tmp_path):
    sqlite.run("CREATE TABLE visits (who TEXT COLLATE NOCASE)", insert("visits", zip(["ann", "ANN"])))
    reldl.connect(sqlite.source, snapshot=tmp_path / "s")
    with pytest.warns(UserWarning, match="spellings of column 'who' of table 'visits'"):
        assert reldl.connect(tmp_path / "s").snapshot(entity="who").frames["who"].height == 2


def test_integer_keys_and_other_text_are_copied_as_they_are(request, tmp_path):
    database = create("mariadb", request, tmp_path)
    database.run(
        "CREATE TABLE customers (id INT PRIMARY KEY, email VARCHAR(9) UNIQUE, city VARCHAR(9))",
        "CREATE TABLE orders (id INT PRIMARY KEY, customer_id INT, note TEXT)",
    )
    db = reldl.connect(database.source)
    db.snapshot()
    assert [frame.width for frame in db._copy._frames.values()] == [3, 3]
