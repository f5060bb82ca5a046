"""CSV files as people save them: the same table, or a message that names the cause."""

import gzip

import pyarrow as pa
import pytest

from reldl_connectors import ConnectorError
from tests.connectors.support import load, values

CLEAN = 'id,name,amount\n1,"Zoë, A",1234.5\n2,Bob,-7.25\n3,Cy,\n'
TABLE = {"id": [1, 2, 3], "name": ["Zoë, A", "Bob", "Cy"], "amount": [1234.5, -7.25, None]}
VARIANTS = {
    "clean": CLEAN,
    "byte order mark": "\ufeff" + CLEAN,
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).rstrip(),
    "title": "Orders for March\n\n" + CLEAN,
    "padded title": "Orders,,\n,,\n" + CLEAN,
    "export details": "Exported,2024-03-01\nBy,Ann\n" + CLEAN,
    "empty rows": CLEAN.replace("\n2", "\n\n  \n,,\n2") + ",,\n\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "spaces": 'id , name , amount\n1, "Zoë, A", 1234.5\n2, Bob , -7.25\n3, Cy, \n',
    "row numbers": ',id,name,amount\n0,1,"Zoë, A",1234.5\n1,2,Bob,-7.25\n2,3,Cy,\n',
    "tabs": "id\tname\tamount\n1\tZoë, A\t1234.5\n2\tBob\t-7.25\n3\tCy\t\\N\n",
    "German": "sep=;\nid;name;amount\n1;Zoë, A;1.234,5\n2;Bob;-7,25\n3;Cy;\n",
    "French": "id;name;amount\n1;Zoë, A;1\u202f234,5 €\n2;Bob;\u22127,25 €\n3;Cy;#N/A\n",
    "accounts": 'id,name,amount\n1.0,"Zoë, A","$1,234.50"\n2.0,Bob,($7.25)\n3.0,Cy,n/a\n',
    "decomposed accents": CLEAN.replace("ë", "e\u0308"),
}


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "t.CSV").write_bytes(text.encode(encoding))
        return values(load(tmp_path)["t"])

    return read


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("variant", VARIANTS)
def test_the_same_table(variant, read):
    assert read(VARIANTS[variant]) == TABLE


def test_one_compressed_file(tmp_path):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    assert values(load(tmp_path / "t.csv.gz")["t"]) == TABLE


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "cells",
    [
        ["007", "07", "7"],
        ["+4917", "+3312"],
        ["1E5", "2E3"],
        ["NA", "DE"],
        ["03/04/2024", "05/04/2024"],
        ["31.01.2024", "01.02.2024"],
        ["192.168.100.200", "172.116.100.101"],
        ['5" disk', "cable"],
        ["12", "A4", "7"],
    ],
)
def test_codes_and_dates_stay_text(cells, read):
    assert read("x,y\n" + "".join(f"{cell},1\n" for cell in cells))["x"] == cells


def test_sparse_records_are_not_taken_for_units_or_footers(read):
    assert read("id,n\nA1,n/a\nA2,1\nA3,2\nA4,\n")["n"] == [None, 1, 2, None]
    assert read("firm,n\nShell,1\nEni,2\nTotal,3\n")["n"] == [1, 2, 3]


def test_types_follow_from_all_rows(read):
    table = read("late,code,flag\n" + ",7,true\n" * 2000 + "1.5,007,FALSE\n")
    assert [column[-2:] for column in table.values()] == [[None, 1.5], ["7", "007"], [True, False]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\n1.234,1\n", 1.234),
        ("a;b\n1.234;0,5\n", 1234),
        ("a;b\n1.234;0.5\n", 1.234),
        ('a,b\n"1,234",0.5\n', 1234),
    ],
)
def test_the_rest_of_the_file_settles_a_doubtful_number(text, expected, read):
    assert read(text)["a"] == [expected]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a;b\n1.234;1\n", "column 'a'.*'1.234' may have a thousands separator"),
        ('a,b\n"1,234",1\n', "'1,234' may have a thousands separator"),
        ("1,Ann,2.5\n2,Bob,3.5\n", "Line 1 .* holds values"),
        ("a,b,a\n1,2,3\n", "'a' appears 2 times"),
        ("a,,c\nx,y,z\n", "column 2 has values and no name"),
        ("a,b\n1,2\n1,2\n1,2,3\n", "Row 4 .* more fields"),
        ('a,b\n1,2\n1,"open\n3,4\n', "Near record 2,.* quote that is not closed"),
        ("a,b,c\nkg,m,s\n1,2,3\n4,5,6\n", "'kg' above numbers"),
        ("id,price\n,$\n1,2.5\n2,3.5\n", "'[$]' above numbers"),
        (CLEAN + "Total,,1227.25\n", "last row .*'Total'.* not a record"),
        (CLEAN + "(3 rows)\n", "last row .*3 rows.* not a record"),
        ("id,n\nA1,1\nA2,2\nExported by Ann\n", "last row .*'Exported by Ann'"),
    ],
)
def test_a_message_names_the_cause(text, message, read):
    with pytest.raises(ConnectorError, match=message):
        read(text)


def test_another_encoding_is_named(read):
    with pytest.raises(ConnectorError, match="not UTF-8"):
        read(CLEAN, "cp1252")


def test_values_that_differ_only_in_a_no_break_space_are_one(read):
    cities = read("id,city\n1,New York\n2,New\u00a0York\n3,San\u00a0Jose\n")["city"]
    assert cities == ["New York", "New York", "San\u00a0Jose"]


def test_numbers_beside_a_stray_word_are_spelt_plainly(read):
    rows = "".join(f"{row};1.0{row},5\n" for row in range(10, 50))
    with pytest.warns(UserWarning, match="'offen' is not a number"):
        prices = read(f"id;price\n1;2,25\n2;offen\n3;n/a\n{rows}")["price"]
    assert prices[:4] == ["2.25", "offen", None, "1010.5"]


def test_a_word_among_numbers_is_pointed_out(read):
    with pytest.warns(UserWarning, match="'about 3' is not a number"):
        assert read("a,b\n1.5,1\n2.5,1\nabout 3,1\n")["a"] == ["1.5", "2.5", "about 3"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,name,n\n1,Ann,5\n2,Bob,\n3,C", "only 2 of 3 fields"),
        ("id,name,n\n1", "only 1 of 3 fields"),
        ("id,name,n\n" + "1,Ann,5\n2,Bob\n" * 20 + "3", "only 1 of 3 fields"),
        ('id,name\n1,Ann\n2,"Bo', "cut off or has a quote"),
        ("id,day\n1,2024-03-15\n2,2024-03-16\n3,2024-03-1", "ends in '2024-03-1'"),
        ("id,paid\n" + "1,true\n2,false\n" * 10 + "3,fal", "ends in 'fal'"),
        ("id,n\n" + "1,5\n" * 20 + "3,", "only one whose last field is empty"),
    ],
)
def test_a_file_that_was_cut_off(text, message, read):
    with pytest.raises(ConnectorError, match=message):
        read(text)


@pytest.mark.parametrize("suffix", [".gz", ".zst"])
def test_a_compressed_file_that_was_cut_off(suffix, tmp_path):
    content = ("id,n\n" + "".join(f"{i},{i * i}\n" for i in range(5000))).encode()
    packed = pa.compress(content, "gzip" if suffix == ".gz" else "zstd", asbytes=True)
    (tmp_path / f"t.csv{suffix}").write_bytes(packed[:-500])
    with pytest.raises(ConnectorError, match=r"t\.csv.*(cut off|Truncated)"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("text", "last"),
    [
        ("id,name,n\n1,Ann,5\n2,Bob\n", [5, None]),
        ("id,name,n\n1,Ann,5\n2,Bob,", [5, None]),
        ("id,name,n\n1,Ann,5\n2,Bob\n3", [5, None, None]),
        ("id,name,n\n1,Ann,55\n2,Bob,5", [55, 5]),
        ("id,name,n\n1,Ann,5\n  ", [5]),
    ],
)
def test_short_rows_and_a_missing_line_end_are_no_cut(text, last, read):
    assert read(text)["n"] == last
