"""What every connector promises, checked on the same small shop in each."""

from datetime import datetime

import polars as pl
import pytest
import sqlalchemy as sa

from reldl_connectors import ForeignKey, Selection, open_source
from tests.connectors.contract import ODD, SHOP, SinkChecks, SourceChecks
from tests.connectors.support import ENGINES, copy, create, load, values

DATABASES = [*ENGINES, "sqlite engine", "postgresql engine", "mariadb engine", "other"]
FRAMES = ["parquet", "csv", "polars", "lazy", "pandas", "arrow"]
SCHEMA = [
    "CREATE TABLE customers (id BIGINT PRIMARY KEY, code VARCHAR(9), note TEXT, UNIQUE (code))",
    """CREATE TABLE orders (id INT PRIMARY KEY, buyer BIGINT, amount DOUBLE PRECISION, placed TIMESTAMP NULL,
        FOREIGN KEY (buyer) REFERENCES customers (id))""",
    'CREATE TABLE "Order Details" (order_id INT, line INT, PRIMARY KEY (line, order_id))',
    """CREATE TABLE "sales.returns" (order_id INT, line INT, code VARCHAR(9),
        FOREIGN KEY (line, order_id) REFERENCES "Order Details" (line, order_id),
        FOREIGN KEY (code) REFERENCES customers (code))""",
    'CREATE TABLE "a""b%:" ("a""b%:" INT, "select" INT)',
    "CREATE TABLE empty (id BIGINT)",
    "CREATE VIEW large_orders AS SELECT id FROM orders WHERE amount > 2",
]


def quoted(value, mark="'"):
    return "NULL" if value is None else mark + str(value).replace(mark, mark * 2) + mark


def fill(database):
    inserts = [
        "INSERT INTO {} VALUES ({})".format(quoted(name, '"'), ", ".join(map(quoted, row)))
        for name in ["customers", "orders", "Order Details", "sales.returns", ODD]
        for row in SHOP[name].rows()
    ]
    database.run(*SCHEMA, *inserts)
    return sa.create_engine(database.source) if database.kind == "sqlite engine" else database.source


@pytest.fixture(scope="module", params=DATABASES + FRAMES)
def shop(request, tmp_path_factory):
    kind, folder = request.param, tmp_path_factory.mktemp("shop [1]")
    if kind in DATABASES:
        return fill(create(kind, request, folder))
    if kind in ("parquet", "csv"):
        for name, frame in SHOP.items():
            getattr(frame, f"write_{kind}")(folder / f"{name}.{kind}")
        return folder
    convert = {
        "polars": pl.DataFrame.clone,
        "lazy": pl.DataFrame.lazy,
        "arrow": pl.DataFrame.to_arrow,
        "pandas": lambda frame: frame.to_pandas(use_pyarrow_extension_array=True),
    }[kind]
    return {name: convert(frame) for name, frame in SHOP.items()}


declared = pytest.mark.parametrize("shop", DATABASES, indirect=True)


@pytest.fixture(params=[*ENGINES, "parquet", "csv"])
def destination(request, tmp_path):
    if request.param in ENGINES:
        return create(request.param, request, tmp_path).source
    return tmp_path / f"scores.{request.param}"


class TestEverySource(SourceChecks):
    pass


class TestEverySink(SinkChecks):
    pass


@declared
def test_declared_keys(shop):
    tables = open_source(shop).catalog().tables
    assert tables["Order Details"].primary_key == ("line", "order_id")
    assert (tables["customers"].primary_key, tables["customers"].unique) == (("id",), (("code",),))
    assert tables["orders"].foreign_keys == (ForeignKey(("buyer",), "customers", ("id",)),)
    assert tables["sales.returns"].foreign_keys == (
        ForeignKey(("code",), "customers", ("code",)),
        ForeignKey(("line", "order_id"), "Order Details", ("line", "order_id")),
    )
    assert tables["orders"].columns["placed"].startswith("TIMESTAMP")


@declared
def test_a_view_is_read_when_named(shop):
    assert values(load(shop, tables=["large_orders"])["large_orders"]) == {"id": [3]}


@pytest.mark.parametrize("shop", [x for x in DATABASES if "sqlite" not in x], indirect=True)
def test_since_leaves_old_rows_in_the_database(shop):
    selection = Selection("orders", ("id",), since=("placed", datetime(2024, 3, 1)))
    assert sorted(copy(open_source(shop), [selection])["orders"]["id"]) == [2, 3]


@pytest.mark.parametrize("kind", ["sqlite", "postgresql", "postgresql engine", "mariadb"])
def test_all_tables_come_from_one_moment(kind, request, tmp_path):
    database = create(kind, request, tmp_path)
    concurrent = ["PRAGMA journal_mode = WAL"] if kind == "sqlite" else []
    database.run(
        *concurrent, "CREATE TABLE a (id INT)", "CREATE TABLE b (id INT)", "INSERT INTO b VALUES (1)"
    )
    batches = open_source(database.source).read([Selection("a", ("id",)), Selection("b", ("id",))])
    next(batches)
    database.run("INSERT INTO b VALUES (2)")
    assert sum(len(batch) for _, batch in batches) == 1


@pytest.mark.parametrize("kind", ENGINES)
@pytest.mark.slow
def test_many_tables_and_many_columns(kind, request, tmp_path):
    database = create(kind, request, tmp_path)
    # In MariaDB, InnoDB takes long to create tables and checks no keys here anyway.
    storage = " ENGINE=MEMORY" if kind == "mariadb" else ""
    tables = [f"CREATE TABLE t{i} (id INT){storage}" for i in range(299)]
    wide = f"CREATE TABLE wide ({', '.join(f'c{i} SMALLINT' for i in range(1000))})"
    database.run("BEGIN", *tables, wide, "INSERT INTO wide (c999) VALUES (7)", "COMMIT")
    frames = load(database.source)
    assert (len(frames), frames["wide"].row(0)) == (300, (*[None] * 999, 7))
