"""Folders of tables, folders of parts, and all that lies beside them."""

import bz2
import gzip
import io
import lzma
from pathlib import PurePosixPath, PureWindowsPath

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from reldl_connectors import ConnectorError, open_source
from reldl_connectors.sqlite_files import sqlite_uri
from tests.connectors.support import load, values

pytestmark = pytest.mark.filterwarnings("error")

ONE = {"id": [1], "city": ["Oslo"]}
TWO = {"id": [2], "city": ["Rome"]}
BOTH = {"id": [1, 2], "city": ["Oslo", "Rome"]}
OTHER = {"id": [1], "price": [2.5]}
COMPRESSORS = {
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda content: pa.compress(content, "zstd", asbytes=True),
}


def fill(folder, files):
    """Text and bytes are written as they are, and columns in the format that the name says, or as Parquet."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            frame = pl.DataFrame(content)
            writers = {".csv": frame.write_csv, ".json": frame.write_ndjson, ".xlsx": frame.write_excel}
            write = next((write for end, write in writers.items() if end in name[-12:]), frame.write_parquet)
            write(buffer := io.BytesIO())
            content = buffer.getvalue()
        content = content.encode() if isinstance(content, str) else content
        path.write_bytes(COMPRESSORS.get(path.suffix, bytes)(content))
    return folder


def tables(source, **options):
    return {name: values(frame) for name, frame in load(source, **options).items()}


def skipped(source, **options):
    return open_source(source, **options).catalog().skipped


@pytest.mark.parametrize(
    "names",
    [
        ["part-00000-3f2a9c1e-aaaa-4bcd-8def-0123456789ab-c000.snappy.parquet", "part-00001-fe12.parquet"],
        ["000000_0", "000000_0_copy_1"],
        ["20240101_120000_00001_qwxyz_bucket-0", "20240102_120000_00007_hjklm_bucket-0"],
        ["2023/12/data.csv", "2024/01/data.csv.gz"],
        ["orders_2024-01.csv.bz2", "orders_2024-02.csv.zst"],
        ["feb.jsonl", "jan.jsonl.xz"],
        ["part-0.json", "part-1.json.gz"],
        ["2024-q1.xlsx", "2024-q2.xlsx"],
        ["data_0.parquet", "data_1.csv"],
    ],
)
def test_parts_are_one_table_in_a_sub_folder_and_as_the_source(names, tmp_path):
    fill(tmp_path / "orders", dict(zip(names, [ONE, TWO], strict=True)) | {"_SUCCESS": "", ".a.crc": "x"})
    for source in (tmp_path, tmp_path / "orders"):
        assert tables(source) == {"orders": BOTH}
        catalog = open_source(source).catalog()
        assert (catalog.tables["orders"].rows, catalog.skipped) == (2, {})


@pytest.mark.parametrize("parts", [["id,city\n1,Oslo\n", ""], ['{"id": 1, "city": "Oslo"}\n', ""]])
def test_text_parts_without_a_suffix(parts, tmp_path):
    fill(tmp_path / "t", {"000000_0.gz": parts[0], "000001_0": parts[1]})
    assert tables(tmp_path) == {"t": ONE}


def test_the_folder_that_spark_names_as_a_file(tmp_path):
    fill(tmp_path, {"orders.parquet/part-00000.snappy.parquet": ONE})
    assert tables(tmp_path) == tables(tmp_path / "orders.parquet") == {"orders": ONE}


@pytest.mark.parametrize("suffix", ["parquet", "csv", "jsonl", "xlsx"])
def test_columns_types_and_partitions_that_changed(suffix, tmp_path):
    files = {
        f"old.{suffix}": {"ID": [1], "n": [1], "code": [7], "gone": ["x"]},
        f"y=2023/a.{suffix}": {"id": [2], "n": [2.5], "code": ["007"]},
        f"y=2024/shop=01/a.{suffix}": {"new": [True], "id": [3], "n": [3], "code": [8]},
    }
    fill(tmp_path / "t", files)
    expected = {
        "ID": [1, 2, 3],
        "n": [1, 2.5, 3],
        "code": ["7", "007", "8"],
        "gone": ["x", None, None],
        "new": [None, None, True],
        "y": [None, 2023, 2024],
        "shop": [None, None, "01"],
    }
    assert tables(tmp_path) == tables(tmp_path / "t") == {"t": expected}
    assert tables(tmp_path, tables={"t": ["y"]}) == {"t": {"y": [None, 2023, 2024]}}


def test_text_parts_are_typed_as_one_file(tmp_path):
    fill(tmp_path / "t", {"1.csv": "code;n\n1.50;1.234\n", "2.csv": "code;n\n007;0,5\n", "3.csv": ""})
    assert tables(tmp_path) == {"t": {"code": ["1.50", "007"], "n": [1234, 0.5]}}


@pytest.mark.parametrize("names", [("test", "train"), ("customers", "suppliers"), ("a", "b"), ("t1", "u1")])
def test_files_of_the_source_with_equal_columns_stay_apart(names, tmp_path):
    fill(tmp_path, {f"{names[0]}.csv": ONE, f"{names[1]}.csv": TWO})
    assert tables(tmp_path) == {names[0]: ONE, names[1]: TWO}


def test_numbered_files_with_other_columns_stay_apart(tmp_path):
    fill(tmp_path, {"data1.csv": ONE, "data2.csv": OTHER})
    assert tables(tmp_path) == {"data1": ONE, "data2": OTHER}


def test_a_series_in_the_source_is_pointed_out(tmp_path):
    folder = fill(tmp_path / "exports", {"sales_2023.csv": ONE, "sales_2024.csv": TWO})
    with pytest.warns(UserWarning, match=r"separate tables.*tables=\['exports'\]"):
        assert tables(folder) == {"sales_2023": ONE, "sales_2024": TWO}
    assert tables(folder, tables=["exports"]) == {"exports": BOTH}


def test_parts_named_by_words_are_pointed_out(tmp_path):
    fill(tmp_path, {"sales/north.csv": ONE, "sales/south.csv": TWO})
    with pytest.warns(UserWarning, match=r"read as one table.*namespaces=\['sales'\]"):
        assert tables(tmp_path) == {"sales": BOTH}
    assert tables(tmp_path, tables=["sales"]) == {"sales": BOTH}
    assert tables(tmp_path, namespaces=["sales"]) == {"north": ONE, "south": TWO}


def test_sub_folders_of_tables_are_namespaces(tmp_path):
    files = {
        "crm/customers.csv": ONE,
        "crm/suppliers.csv": TWO,
        "sales/orders/part-0.parquet": OTHER,
        "sales/shop.csv": ONE,
    }
    fill(tmp_path, files)
    everything = {"crm.customers": ONE, "crm.suppliers": TWO, "sales.orders": OTHER, "sales.shop": ONE}
    assert (tables(tmp_path), skipped(tmp_path)) == (everything, {})
    fill(tmp_path, {"top.csv": TWO})
    assert tables(tmp_path) == {"top": TWO}
    assert "namespaces=['crm']" in skipped(tmp_path)["crm"]
    assert "namespaces=['sales']" in skipped(tmp_path)["sales"]
    assert tables(tmp_path, namespaces=["sales"]) == {"orders": OTHER, "shop": ONE}
    assert tables(tmp_path, namespaces=["crm", "sales"], tables=["sales.shop"]) == {"sales.shop": ONE}
    assert list(skipped(tmp_path, namespaces=["main", "crm"])) == ["sales"]
    with pytest.raises(ConnectorError, match=r"no namespace 'sale'.*Did you mean 'sales'"):
        load(tmp_path, namespaces=["sale"])
    with pytest.raises(ConnectorError, match="it is a folder of tables"):
        load(tmp_path, tables=["sales"])


def test_everything_else_is_named(tmp_path):
    files = {
        "people.csv": ONE,
        "people.jsonl": TWO,
        "visits.txt": "id\tcity\n1\tOslo\n",
        "README.md": "# Shop",
        "notes.txt": "Hello, reader\nGoodbye, reader\n",
        "settings.json": '{"a": 1}',
        "latin.txt": "id,città\n1,2\n".encode("cp1252"),
        "events.avro": "Obj",
        "tasks/churn.sql": "SELECT 1",
        "orders/part-0.csv": TWO,
        "orders/about.md": "Orders",
        "lake/part-0.parquet": ONE,
        "lake/_delta_log/0.json": "{}",
        **{f"{number}.png": "" for number in range(20)},
        "churn": b'12345678{"__metadata__":{}}',
        "copy/reldl-snapshot.json": "{}",
        "copy/generation/t.parquet": ONE,
        "~$book.xlsx": "",
        ".scores.csv.lock": "",
    }
    fill(tmp_path, files)
    (tmp_path / "orders/loop").symlink_to(tmp_path)
    (tmp_path / "gone.csv").symlink_to(tmp_path / "nothing")
    assert tables(tmp_path) == {"orders": TWO, "people": ONE, "visits": ONE}
    reasons = skipped(tmp_path)
    assert "encoding=" in reasons.pop("latin.txt")
    assert reasons == {
        "0.png and 19 more .png files, README.md, orders/about.md, notes.txt, settings.json, tasks": "not data",
        "events.avro": "a format that is not read; export it as Parquet or CSV",
        "gone.csv": "a link to nothing",
        "lake": "its Parquet files include deleted rows. Export it, or pass it as a frame.",
        "people.jsonl": "people.csv is read in its place",
    }
    assert skipped(tmp_path, tables=["people", "orders"]) == {}
    with pytest.raises(ConnectorError, match="deleted rows"):
        load(tmp_path / "lake")
    with pytest.raises(ConnectorError, match=r"Found no tables.*churn\.sql"):
        load(tmp_path / "tasks")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("part-1.parquet", "Cannot read .*part-1.parquet"),
        ("part-1.avro", "its part part-1.avro cannot be read"),
    ],
)
def test_a_table_is_not_read_without_one_of_its_parts(name, message, tmp_path):
    fill(tmp_path / "t", {"part-0.parquet": ONE, name: "PAR1"})
    with pytest.raises(ConnectorError, match=message):
        load(tmp_path)


def test_a_part_beside_its_copy_is_read_once(tmp_path):
    fill(tmp_path / "t", {"2023.csv": ONE, "2023.xlsx": ONE, "2024.csv": TWO, "2024.csv.zip": "PK"})
    assert tables(tmp_path) == {"t": BOTH}
    assert list(skipped(tmp_path)) == ["t/2023.xlsx", "t/2024.csv.zip"]


def test_a_broken_file_that_is_not_read_stops_nothing(tmp_path):
    fill(tmp_path, {"t.csv": ONE, "scratch/try.csv": "1,2\n3,4\n"})
    (tmp_path / "log.txt.xz").write_text("not compressed at all")
    assert (tables(tmp_path), list(skipped(tmp_path))) == ({"t": ONE}, ["log.txt.xz", "scratch"])


def test_a_new_part_changes_the_stamp_and_a_readme_does_not(tmp_path):
    source = open_source(fill(tmp_path, {"t/1.csv": ONE}))
    before = source.stamp()
    fill(tmp_path, {"README.md": "Shop"})
    assert source.stamp() == before is not None
    assert open_source(tmp_path, encoding="cp1252").stamp() not in (before, None)
    fill(tmp_path, {"t/2.csv": TWO})
    assert source.stamp() != before


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8"])
def test_an_encoding_applies_to_every_text_file(encoding, tmp_path):
    texts = {"a.csv.gz": "città\nZoë\n", "b.jsonl": '{"città": "Zoë"}\n'}
    fill(tmp_path, {name: text.encode(encoding) for name, text in texts.items()})
    assert tables(tmp_path, encoding=encoding) == {"a": {"città": ["Zoë"]}, "b": {"città": ["Zoë"]}}
    with pytest.raises(ConnectorError, match=r"b\.jsonl is not ascii text.*encoding="):
        load(tmp_path / "b.jsonl", encoding="ascii")


def test_an_encoding_that_is_unknown_or_of_no_use(tmp_path):
    fill(tmp_path, {"t.parquet": ONE})
    for encoding in ("latin-99", "base64", 5):
        with pytest.raises(ConnectorError, match="names no text encoding"):
            load(tmp_path, encoding=encoding)
    for source in (tmp_path, tmp_path / "t.parquet", pl.DataFrame(ONE)):
        with pytest.raises(ConnectorError, match="encoding= is for text files"):
            load(source, encoding="cp1252")


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.csv.zst"])
def test_rows_of_a_large_csv_file_are_estimated(name, tmp_path):
    frame = pl.select(id=pl.int_range(100_000).hash(), note=pl.lit("two\nlines"))
    content = frame.write_csv().encode()
    fill(tmp_path, {name: content})
    assert open_source(tmp_path).catalog().tables["t"].rows == pytest.approx(100_000, rel=0.3)


@pytest.mark.parametrize(
    ("path", "uri"),
    [
        (PurePosixPath("/data/what? #1 100%.db"), "file:///data/what%3F%20%231%20100%25.db"),
        (PureWindowsPath(r"C:\data\shop.db"), "file:///C:/data/shop.db"),
        (PureWindowsPath(r"\\server\share\shop.db"), "file:////server/share/shop.db"),
    ],
)
def test_sqlite_uris_have_no_host(path, uri):
    assert sqlite_uri(path) == uri


@pytest.mark.parametrize(
    "shard",
    ["-00000000000{}.json", "_0_{}_0.csv.gz", "_0_0_{}.snappy.parquet", "000{}_part_00.parquet"],
)
def test_shards_of_several_tables_in_one_folder_are_joined(shard, tmp_path):
    first, second = (f"stores{shard.format(number)}" for number in range(2))
    fill(tmp_path, {first: ONE, second: TWO})
    assert tables(tmp_path) == {"stores": BOTH}
    fill(tmp_path, {f"prices{shard.format(0)}": OTHER, "sales_1_5_2024.csv": ONE, "sales_1_6_2024.csv": TWO})
    assert tables(tmp_path) == {"stores": BOTH, "prices": OTHER, "sales_1_5_2024": ONE, "sales_1_6_2024": TWO}
    assert tables(tmp_path, tables=["stores"]) == {"stores": BOTH}


@pytest.mark.parametrize("name", ["part-0000{}-c000.csv", "data_0_{}_0.csv.gz"])
def test_parts_without_headers_are_refused_though_they_hold_only_text(name, tmp_path):
    parts = {name.format(0): "ann,Rome,it\nbob,Oslo,no\n", name.format(1): "cy,Pisa,it\ndi,Bonn,de\n"}
    fill(tmp_path / "users", parts)
    for source in (tmp_path, tmp_path / "users"):
        with pytest.raises(ConnectorError, match="lack a header"):
            tables(source)


def test_a_schema_beside_the_parts_is_not_one_of_them(tmp_path):
    fill(
        tmp_path / "stores", {"0.csv": ONE, "1.csv": TWO, "schema.json": '[{"name": "id", "type": "INT64"}]'}
    )
    for source in (tmp_path, tmp_path / "stores"):
        assert tables(source) == {"stores": BOTH}
        assert list(skipped(source).values()) == ["it describes the files beside it"]


def test_an_unnamed_index_is_kept_unless_it_numbers_the_rows(tmp_path):
    fill(tmp_path, {"labels.csv": ",age\nann,3\nbob,4\n", "numbers.csv": ",age\n0,3\n7,4\n"})
    assert tables(tmp_path) == {
        "labels": {"index": ["ann", "bob"], "age": [3, 4]},
        "numbers": {"age": [3, 4]},
    }


@pytest.mark.parametrize("is_file", [True, False])
def test_invalid_text_in_parquet_or_arrow_is_missing_and_counted(is_file, tmp_path):
    text = pa.array([b"ok", b"caf\xe9", None]).view(pa.string())
    lists = pa.ListArray.from_arrays([0, 1, 2, 3], text)
    records = pa.StructArray.from_arrays([text], ["a"])
    frame = pa.table({"text": text, "kind": text.dictionary_encode(), "list": lists, "record": records})
    pq.write_table(frame, tmp_path / "notes.parquet")
    with pytest.warns(UserWarning, match="1 in column 'text', 1 in column 'kind', 1 in column 'list', 1 in"):
        notes = tables(tmp_path if is_file else {"notes": frame})["notes"]
    assert notes["text"] == notes["kind"] == ["ok", None, None]
    assert notes["list"] == [["ok"], None, [None]]
    assert notes["record"] == ['{"a": "ok"}', None, '{"a": null}']


def test_shards_are_not_read_without_a_damaged_one(tmp_path):
    names = [f"stores-00000000000{number}.json" for number in range(3)]
    fill(tmp_path, dict(zip(names, [ONE, TWO, b"\xff\xfe"], strict=True)))
    with pytest.raises(ConnectorError, match=f"its part {names[2]} cannot be read"):
        tables(tmp_path)


def test_parquet_files_with_the_same_columns_are_one_table_whatever_their_names(tmp_path):
    fill(tmp_path, {"sales/kansas.parquet": ONE, "sales/texas.parquet": TWO})
    with pytest.warns(UserWarning, match="read as one table"):
        assert tables(tmp_path) == {"sales": BOTH}


def test_sub_folders_that_hold_nearly_all_the_tables_are_read_too(tmp_path):
    names = ["customers", "suppliers", "orders", "items", "stores"]
    fill(tmp_path, {"ids.csv": TWO} | {f"crm/{name}.csv": ONE for name in names})
    assert list(tables(tmp_path)) == sorted(["ids", *(f"crm.{name}" for name in names)])
    assert list(tables(tmp_path, tables=["crm.orders", "ids"])) == ["crm.orders", "ids"]
    assert list(tables(tmp_path, namespaces=["main"])) == ["ids"]
    fill(tmp_path, {"crm/ids.csv": TWO})
    assert list(tables(tmp_path)) == ["ids"]
