"""What every source and every sink promises. A test module subclasses the checks, and gives them their fixture."""

from datetime import datetime

import polars as pl
import pytest

from reldl_connectors import ConnectorError, Selection, open_source, read_scores, write_scores
from tests.connectors.support import copy, load, values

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


class SourceChecks:
    """The fixture `shop` is what `open_source` takes, and holds the tables of SHOP."""

    def test_catalog_lists_tables_in_name_order_and_columns_in_stored_order(self, shop):
        catalog = open_source(shop).catalog()
        assert [(x.name, list(x.columns)) for x in catalog.tables.values()] == [
            (name, frame.columns) for name, frame in SHOP.items()
        ]
        assert not catalog.skipped

    def test_values_arrive_exactly(self, shop):
        frames = load(shop)
        placed = frames["orders"]["placed"]
        placed = placed.str.to_datetime() if placed.dtype == pl.String else placed.dt.replace_time_zone(None)
        frames["orders"] = frames["orders"].with_columns(placed)
        assert {name: values(frame) for name, frame in frames.items()} == {x: values(SHOP[x]) for x in SHOP}

    def test_only_selected_columns_come_in_the_order_asked_for(self, shop):
        frames = copy(open_source(shop), [Selection("orders", ("amount", "id"))])
        assert {name: frame.columns for name, frame in frames.items()} == {"orders": ["amount", "id"]}

    def test_since_keeps_later_and_undated_rows(self, shop):
        selection = Selection("orders", ("id",), since=("placed", datetime(2024, 3, 1, 12, 30)))
        assert {2, 3} <= set(copy(open_source(shop), [selection])["orders"]["id"])

    def test_tables_and_columns_can_be_chosen(self, shop):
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
    def test_a_misspelt_name_is_an_error(self, shop, options, message):
        with pytest.raises(ConnectorError, match=message):
            open_source(shop, **options).catalog()

    def test_a_column_that_is_gone_is_an_error_that_names_the_table(self, shop):
        with pytest.raises(ConnectorError, match="table 'orders'"):
            copy(open_source(shop), [Selection("orders", ("gone",))])


def scores_of(keys, month, prediction):
    return pl.DataFrame({"id": keys, "cutoff": datetime(2024, month, 1), "prediction": prediction})


def stored_in(destination):
    """Each row's key and prediction. A sink may give either back as text."""
    rows = read_scores(destination, "scores")
    assert rows.columns == ["id", "cutoff", "prediction"]
    return sorted(rows.select(pl.col("id").cast(pl.Int64), pl.col("prediction").cast(pl.Float64)).rows())


class SinkChecks:
    """The fixture `destination` is what `write_scores` takes, and has no table "scores" yet."""

    def test_batches_are_read_back(self, destination):
        write_scores(iter([scores_of([1], 1, 0.25), scores_of([2], 1, 0.5)]), destination, "scores")
        assert stored_in(destination) == [(1, 0.25), (2, 0.5)]

    @pytest.mark.parametrize(("replace", "kept"), [("rows", [(2, 0.25)]), ("cutoffs", [])])
    def test_a_rerun_replaces_only_what_it_matches(self, destination, replace, kept):
        write_scores([scores_of([1, 2], 1, 0.25), scores_of([1], 2, 0.5)], destination, "scores")
        write_scores(scores_of([1], 1, 0.75), destination, "scores", replace=replace)
        assert stored_in(destination) == [(1, 0.5), (1, 0.75), *kept]

    def test_scores_that_do_not_fit_change_nothing(self, destination):
        write_scores(scores_of([1], 1, 0.25), destination, "scores")
        with pytest.raises(ConnectorError, match="has the columns"):
            write_scores(scores_of([1], 1, 0.5).rename({"id": "key"}), destination, "scores")
        assert stored_in(destination) == [(1, 0.25)]

    def test_reading_before_any_write_is_an_error(self, destination):
        with pytest.raises(ConnectorError):
            read_scores(destination, "scores")
