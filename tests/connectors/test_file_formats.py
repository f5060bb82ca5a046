"""JSON records, workbooks and the times in Parquet files."""

import gzip
from datetime import UTC, date, datetime, time
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

import reldl
from reldl_connectors import ConnectorError, open_source
from reldl_connectors.engines.files import json_records
from tests.connectors.support import load, values

pytestmark = pytest.mark.filterwarnings("error")

RECORDS = '{"id": 1, "name": "Zoë"}\n{"id": 2, "name": null}\n'
NOON, FIRST, LAST = datetime(2023, 6, 1, 12), datetime(1, 1, 1), datetime(9999, 12, 31, 9)
NANOSECONDS = 1_685_620_800_000_000_123


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.jsonl", RECORDS),
        ("t.NDJSON", "\ufeff" + RECORDS.replace("\n", "\r\n \r\n").rstrip()),
        ("t.json", RECORDS),
        ("t.json", '[\n  {"id": 1, "name": "Zo\\u00eb"},\n  {"id": 2}\n]'),
    ],
)
def test_json_records(name, text, tmp_path):
    (tmp_path / name).write_bytes(text.encode())
    assert values(load(tmp_path / name)["t"]) == {"id": [1, 2], "name": ["Zoë", None]}
    assert open_source(tmp_path).catalog().tables["t"].rows == 2


@pytest.mark.parametrize("batch_rows", [1, 100])
def test_json_values_keep_their_meaning(batch_rows, tmp_path, monkeypatch):
    monkeypatch.setattr(json_records, "BATCH_ROWS", batch_rows)
    (tmp_path / "t.jsonl").write_text(
        '{"big": 9007199254740993, "huge": 1, "n": 1, "mixed": 7, "tags": [], "items": [{"a": 1}], "o": {"a": 1}}\n'
        '{"big": null, "huge": 18446744073709551617, "n": 2.5, "mixed": "007", "tags": [1, 2], '
        '"items": [{"b": 2}], "o": {"b": [2]}, "late": true}\n'
    )
    assert values(load(tmp_path)["t"]) == {
        "big": [2**53 + 1, None],
        "huge": [Decimal(1), Decimal(2**64 + 1)],
        "n": [1, 2.5],
        "mixed": ["7", "007"],
        "tags": [[], [1, 2]],
        "items": [['{"a": 1}'], ['{"b": 2}']],
        "o": ['{"a": 1}', '{"b": [2]}'],
        "late": [None, True],
    }


def test_whole_floats_in_json_are_integers(tmp_path):
    (tmp_path / "t.jsonl").write_text('{"id": 12.0, "n": 1e300}\n{"id": null, "n": 1.0}\n')
    assert load(tmp_path)["t"].dtypes == [pl.Int64, pl.Float64]


@pytest.mark.parametrize(("last", "expected"), [("13", [12, 13]), ("007", ["12", "007"])])
def test_quoted_integers_in_json(last, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(json_records, "BATCH_ROWS", 1)
    (tmp_path / "t.jsonl").write_text(f'{{"id": "12"}}\n{{"id": "{last}"}}\n')
    assert values(load(tmp_path)["t"]) == {"id": expected}


def test_half_a_character_in_json_is_missing_and_counted(tmp_path):
    (tmp_path / "t.jsonl").write_text('{"text": "whole"}\n{"text": "cut \\ud83d"}\n')
    with pytest.warns(UserWarning, match="'text'.* 1 of the values"):
        assert values(load(tmp_path)["t"]) == {"text": ["whole", None]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.jsonl", RECORDS[:-5].encode(), "Line 2 .* cut off"),
        ("t.json", RECORDS[:-5].encode(), "Line 2 .* cut off"),
        ("t.json", b'[{"id": 1},\n{"id"', "Line 2 .* cut off"),
        ("t.jsonl.gz", gzip.compress(RECORDS.encode(), mtime=0)[:-9], "cut off"),
        ("t.jsonl", b'{"id": 1}\n\n{"id": 2},\n', "Line 3 .* not valid JSON.* one object on each line"),
        ("t.jsonl", b'{"id": 1}\n5\n', "Line 2 .* no JSON object"),
        ("t.jsonl", b"", "is empty"),
        ("t.xlsx", b"PK\x03\x04", "cut off"),
    ],
)
def test_a_broken_file_is_an_error(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ConnectorError, match=message):
        load(tmp_path)


def write_book(path, sheets, hidden=()):
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
                if "#DIV/0!" in row:
                    sheet.write_formula(number, row.index("#DIV/0!"), "=1/0", None, "#DIV/0!")
            if name in hidden:
                sheet.hide()
    return path


def test_cells_of_a_sheet(tmp_path):
    rows = [
        [],
        [None, "Orders for March"],
        [None, "id", "code", "amount", "day", "at", "paid", "opens"],
        [None, 1, "007", 1e-12, date(2024, 3, 1), NOON, True, time(8, 30)],
        [],
        [None, "2", 7, "1,234.5", date(9999, 12, 31), date(2024, 3, 1), False, None],
        [None, 3, 8, "#DIV/0!", None, None, True, None],
    ]
    assert values(load(write_book(tmp_path / "t.xlsx", {"Sheet1": rows}))["t"]) == {
        "id": [1, 2, 3],
        "code": ["007", "7", "8"],
        "amount": [1e-12, 1234.5, None],
        "day": [date(2024, 3, 1), date(9999, 12, 31), None],
        "at": [NOON, datetime(2024, 3, 1), None],
        "paid": [True, False, True],
        "opens": ["08:30:00", None, None],
    }


def test_stored_numbers_beside_typed_ones_and_a_word_far_down(tmp_path):
    rows = [["stored", "typed", "late"], *[[1.234, "1.234,5", 1]] * 1100, [2.345, 0.125, "A4"]]
    path = write_book(tmp_path / "t.xlsx", {"Sheet1": rows})
    assert load(path)["t"][-2:].rows() == [(1.234, 1234.5, "1"), (2.345, 0.125, "A4")]
    assert open_source(path).catalog().tables["t"].rows == 1101


def test_a_date_before_1900_is_missing_and_counted(tmp_path):
    rows = [["id", "born"], [1, date(1898, 6, 9)], [2, date(1945, 3, 20)]]
    with pytest.warns(UserWarning, match="'born'.* 1 of the dates"):
        frame = load(write_book(tmp_path / "t.xlsx", {"Sheet1": rows}))["t"]
    assert frame["born"].to_list() == [None, date(1945, 3, 20)]


def test_a_total_under_a_sheet_is_refused(tmp_path):
    rows = [["id", "name", "n"], [1, "a", 1], [2, "b", 2], ["Total", None, 3]]
    with pytest.raises(ConnectorError, match=r"last row of sheet 'Sales' .*not a record"):
        load(write_book(tmp_path / "t.xlsx", {"Sales": rows}))


def test_a_sheet_of_short_notes_does_not_rename_the_only_table(tmp_path):
    sheets = {"Read me": [["Made by accounts"], ["March 2024"]], "Sheet1": [["id", "n"], [1, 2]]}
    catalog = open_source(write_book(tmp_path / "shop.xlsx", sheets)).catalog()
    assert list(catalog.tables) == ["shop"]
    assert catalog.skipped == {
        "shop.xlsx[Read me]": "a sheet of notes; to read it, name 'Read me' in tables="
    }


def test_each_sheet_is_a_table_or_is_named(tmp_path):
    table = [["id", "n"], [1, 2]]
    sheets = {
        "people": table,
        "orders": table,
        "Notes": [["Ask Ann about these figures"]],
        "Blank": [],
        "Old": table,
        "Pivot": [[1.5, 2.5], [3.5, 4.5]],
    }
    path = write_book(tmp_path / "shop.xlsx", sheets, hidden=["Old"])
    catalog = open_source(path).catalog()
    assert list(catalog.tables) == ["orders", "people"]
    assert list(catalog.skipped) == [f"shop.xlsx[{name}]" for name in ("Blank", "Notes", "Old", "Pivot")]
    assert values(load(path, tables=["Old"])["Old"]) == {"id": [1], "n": [2]}

    (tmp_path / "orders.csv").write_text("id\n5\n")
    assert {name: frame["id"].item() for name, frame in load(tmp_path).items()} == {"orders": 5, "people": 1}
    (tmp_path / "shop.csv").write_text("id\n6\n")
    catalog = open_source(tmp_path).catalog()
    assert list(catalog.tables) == ["orders", "shop"]
    assert catalog.skipped == {"shop.xlsx": "shop.csv is read in its place"}


def write_int96(path, columns):
    pq.write_table(pa.table(columns), path, use_deprecated_int96_timestamps=True, store_schema=False)


def test_int96_keeps_far_dates_in_one_column_and_nanoseconds_in_another(tmp_path):
    columns = {
        "far": [FIRST, LAST],
        "fine": pa.array([NANOSECONDS, None], pa.timestamp("ns")),
        "listed": [[LAST, NOON], None],
        "record": [{"to": LAST}, None],
    }
    write_int96(tmp_path / "t.parquet", columns)
    frame = load(tmp_path)["t"]
    assert frame["fine"].to_physical().to_list() == [NANOSECONDS, None]
    assert values(frame.drop("fine")) == {
        "far": [FIRST, LAST],
        "listed": [[LAST, NOON], None],
        "record": ['{"to": "9999-12-31 09:00:00"}', None],
    }


@pytest.mark.parametrize("dtype", [pa.timestamp("s"), pa.timestamp("ms"), pa.timestamp("us"), pa.date32()])
def test_parts_that_differ_in_unit(dtype, tmp_path):
    last = datetime(9999, 12, 31)
    (tmp_path / "t").mkdir()
    fine = pa.array([NANOSECONDS], pa.timestamp("ns"))
    near, far = pa.array([datetime(2024, 1, 1)]).cast(dtype), pa.array([last]).cast(dtype)
    for name, (kept, cut) in {"1": (fine, fine), "2": (near, far)}.items():
        columns = {"kept": kept, "cut": cut, "listed": pa.ListArray.from_arrays([0, 1], cut)}
        pq.write_table(pa.table(columns), tmp_path / f"t/{name}.parquet")
    frame = load(tmp_path)["t"]
    assert frame["kept"].to_physical()[0] == NANOSECONDS
    assert values(frame.drop("kept")) == {"cut": [NOON, last], "listed": [[NOON], [last]]}


def test_parts_that_differ_in_zone(tmp_path):
    (tmp_path / "t").mkdir()
    write_int96(tmp_path / "t/1.parquet", {"at": [LAST]})
    for name, zone in {"2": "UTC", "3": "Asia/Tokyo"}.items():
        zoned = pa.array([NOON.replace(tzinfo=UTC)], pa.timestamp("ms", zone))
        pq.write_table(pa.table({"at": zoned}), tmp_path / f"t/{name}.parquet")
    assert load(tmp_path)["t"]["at"].to_list() == [at.replace(tzinfo=UTC) for at in (LAST, NOON, NOON)]
    pq.write_table(pa.table({"at": [NOON]}), tmp_path / "t/4.parquet")
    zoned = [f"{at}.000000Z" for at in (LAST, NOON, NOON)]
    assert load(tmp_path)["t"]["at"].to_list() == [*zoned, f"{NOON}.000000"]
    db = reldl.connect(tmp_path, timezone="Asia/Tokyo")
    assert db.snapshot().frames["t"]["at"].to_list()[1:] == [NOON, NOON, NOON.replace(hour=3)]
