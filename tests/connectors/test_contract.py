"""What every connector promises, checked on the same small shop in each."""

from datetime import datetime

import polars as pl
import pytest
import sqlalchemy as sa

from reldl_connectors import ConnectorError, ForeignKey, Selection, open_source
from tests.connectors.support import ENGINES, copy, create, load, values

DATABASES = [*ENGINES, "sqlite engine", "postgresql engine", "mariadb engine", "other"]
FRAMES = ["parquet", "csv", "polars", "lazy", "pandas", "arrow"]
ODD = 'a"b%:'
BIG = 2**53
TEXTS = ["'; DROP TABLE orders; --", "Zoë, <script>\n晨 😀"]
SHOP = {
    "Order Details": pl.DataFrame({"order_id": [1, 1], "line": [1, 2]}),
    ODD: pl.DataFrame({ODD: [5], "select": [6]}),
    "customers": pl.DataFrame({"id": [BIG, BIG + 1], "code": ["007", "07"], "note": TEXTS}),
    "empty": pl.DataFrame(schema={"id": pl.Int64}),
    "orders": pl.DataFrame(
        {
            "id": [1, 2, 3],
            "buyer": [BIG + 1, None, BIG],
            "amount": [None, 1.0, 2.5],
            "placed": [datetime(2020, 1, 1), None, datetime(2024, 3, 1, 12, 30)],
        }
    ),
    "sales.returns": pl.DataFrame({"order_id": [1], "line": [2], "code": ["07"]}),
}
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


def test_catalog_lists_tables_in_name_order_and_columns_in_stored_order(shop):
    catalog = open_source(shop).catalog()
    assert [(x.name, list(x.columns)) for x in catalog.tables.values()] == [
        (name, frame.columns) for name, frame in SHOP.items()
    ]
    assert not catalog.skipped


def test_values_arrive_exactly(shop):
    frames = load(shop)
    placed = frames["orders"]["placed"]
    placed = placed.str.to_datetime() if placed.dtype == pl.String else placed.dt.replace_time_zone(None)
    frames["orders"] = frames["orders"].with_columns(placed)
    assert {name: values(frame) for name, frame in frames.items()} == {x: values(SHOP[x]) for x in SHOP}


def test_only_selected_columns_come_in_the_order_asked_for(shop):
    frames = copy(open_source(shop), [Selection("orders", ("amount", "id"))])
    assert {name: frame.columns for name, frame in frames.items()} == {"orders": ["amount", "id"]}


def test_since_keeps_later_and_undated_rows(shop):
    selection = Selection("orders", ("id",), since=("placed", datetime(2024, 3, 1, 12, 30)))
    assert {2, 3} <= set(copy(open_source(shop), [selection])["orders"]["id"])


def test_tables_and_columns_can_be_chosen(shop):
    tables = open_source(shop, tables={"orders": ["amount", "buyer"], "empty": None}).catalog().tables
    assert {x: list(table.columns) for x, table in tables.items()} == {
        "empty": ["id"],
        "orders": ["buyer", "amount"],
    }
    assert (tables["orders"].primary_key, tables["orders"].foreign_keys) == ((), ())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tables": ["ordrs"]}, "no table 'ordrs'.*Did you mean 'orders'"),
        ({"tables": {"orders": ["amuont"]}}, "no column 'amuont'.*Did you mean 'amount'"),
        ({"namespaces": ["nowhere"]}, "no namespace 'nowhere'"),
    ],
)
def test_a_misspelt_name_is_an_error(shop, options, message):
    with pytest.raises(ConnectorError, match=message):
        open_source(shop, **options).catalog()


def test_a_column_that_is_gone_is_an_error_that_names_the_table(shop):
    with pytest.raises(ConnectorError, match="table 'orders'"):
        copy(open_source(shop), [Selection("orders", ("gone",))])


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
def test_many_tables_and_many_columns(kind, request, tmp_path):
    database = create(kind, request, tmp_path)
    # In MariaDB, InnoDB takes long to create tables and checks no keys here anyway.
    storage = " ENGINE=MEMORY" if kind == "mariadb" else ""
    tables = [f"CREATE TABLE t{i} (id INT){storage}" for i in range(299)]
    wide = f"CREATE TABLE wide ({', '.join(f'c{i} SMALLINT' for i in range(1000))})"
    database.run("BEGIN", *tables, wide, "INSERT INTO wide (c999) VALUES (7)", "COMMIT")
    frames = load(database.source)
    assert (len(frames), frames["wide"].row(0)) == (300, (*[None] * 999, 7))
