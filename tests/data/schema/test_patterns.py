import pytest

import reldl
from tests.data.discovery.builders import connect, days, draw, links, shop, sqlite_file


def loaded():
    """The shop, with a load time and a batch on its customers and orders."""
    tables = shop()
    for name, count in {"customers": 40, "orders": 200}.items():
        tables[name] |= {"loaded": days(range(300, 300 + count)), "batch": draw("xy", count)}
    return tables


def test_a_pattern_applies_wherever_its_columns_are():
    schema = connect(loaded(), schema={"*": {"time": "loaded", "delay": "2d"}}).schema
    assert {table.name: str(table.delay) for table in schema if table.time == "loaded"} == {
        "customers": "2d",
        "orders": "2d",
    }
    assert not schema["lines"].delay and schema["lines"].time_from


def test_each_item_of_a_list_applies_on_its_own():
    schema = connect(loaded(), schema={"*": {"ignore": ["batch", "note", "price"]}}).schema
    assert [table.ignore for table in schema] == [("batch",), (), ("batch", "note"), ("price",)]


def test_a_tables_own_entry_wins_and_then_the_longer_pattern():
    overrides = {
        "*": {"time": "loaded", "ignore": ["batch"], "types": {"batch": "text"}},
        "ord*": {"types": {"batch": "unused"}},
        "customers": {"time": "joined", "keep": ["batch"], "ignore": ["tier"]},
    }
    schema = connect(loaded(), schema=overrides).schema
    assert (schema["customers"].time, schema["customers"].ignore) == ("joined", ("tier",))
    assert (schema["orders"].time, schema["orders"].ignore) == ("loaded", ("batch",))
    assert [schema[name].types["batch"].kind for name in ("customers", "orders")] == ["text", "unused"]


def test_a_patterns_link_adds_to_those_that_are_inferred_or_declared(tmp_path):
    tables = shop()
    tables["orders"]["x"] = draw(range(10), 200)
    overrides = {"*": {"foreign_keys": {"x": "products"}}}
    expected = links(connect(shop()).schema) | {"orders.x -> products.id"}
    assert links(connect(tables, schema=overrides).schema) == expected

    script = """
        CREATE TABLE products (x INTEGER PRIMARY KEY);
        CREATE TABLE parts (whole INTEGER REFERENCES products, x INTEGER);
    """
    path = sqlite_file(tmp_path / "db", script, products=[(1,), (2,)], parts=[(1, 2)])
    assert links(reldl.connect(path, schema=overrides).schema) == {
        "parts.whole -> products.x",
        "parts.x -> products.x",
    }


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"sales_*": {"time": None}}, "matches no table"),
        ({"*": {"ignore": ["batch", "laoded"]}}, r"Unknown column 'laoded'.*Did you mean 'loaded'"),
        ({"*": {"primary_key": ["tier", "note"]}}, "No table that matches"),
        ({"*": {"derived": True}}, "Name each such table"),
    ],
)
def test_a_pattern_that_covers_nothing_is_an_error(overrides, message):
    with pytest.raises(reldl.Error, match=message):
        connect(loaded(), schema=overrides)


def test_one_pattern_serves_every_choice_of_tables_and_a_snapshot(tmp_path):
    overrides = {"*": {"ignore": ["note", "price"]}, "*s": {"time": "loaded", "delay": "1d"}}
    connect(loaded(), schema=overrides, tables=["products"], snapshot=tmp_path / "copy")
    products = reldl.connect(tmp_path / "copy").schema["products"]
    assert products.ignore == ("price",) and not products.delay
