"""Rows on disk are the rows in memory, and take up none."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import reldl
from reldl.data.store import segments
from reldl_connectors import concat
from reldl_connectors.batches import from_values
from tests.data.store.support import assert_holds, generations, stored

VALUES = {
    "whole": [1, None, -(2**62)],
    "real": [0.5, float("nan"), None],
    "flag": [True, None, False],
    "../text": ["a text that is longer than twelve bytes", "", None],
    "": [b"\x00 some bytes, more than twelve", None, b""],
    "price": [Decimal("1.50"), None, Decimal("-2.25")],
    "prices": [[Decimal("1.5")], None, []],
    "day": [date(2024, 1, 1), None, date(1, 1, 1)],
    "moment": [datetime(2024, 1, 1, 5, tzinfo=UTC), None, None],
    "clock": [time(1, 2, 3), None, time(0)],
    "span": [timedelta(days=1), None, timedelta(0)],
    "words": [["one", None, "a text that is longer than twelve bytes"], [], None],
    "nothing": [None, None, None],
}


@pytest.fixture
def tiny_segments(monkeypatch):
    monkeypatch.setattr(segments, "SEGMENT_ROWS", 2)
    monkeypatch.setattr(segments, "_STEP_ROWS", 1)


def test_every_type_and_name_survives(tmp_path, tiny_segments):
    table = pa.table(VALUES)
    source = {"../a/b": table, "A": table, "a": table.slice(0, 0)}
    assert_holds(reldl.connect(source, snapshot=tmp_path / "s"), source)
    assert_holds(reldl.connect(tmp_path / "s"), source)
    assert [path.name for path in tmp_path.iterdir()] == ["s"]
    before = generations(tmp_path / "s")
    reldl.connect(source, snapshot=tmp_path / "s")
    assert generations(tmp_path / "s") == before


def test_types_widen_across_segments_as_they_do_in_memory(tmp_path, tiny_segments):
    kinds = [None, 7, 2**53 + 1, 2**70, 2.5, 3.0, "x", b"y", date(2024, 1, 1), datetime(2024, 1, 1, 5), [1]]
    kinds += [time(1, 2, 3, 400), True]
    random = np.random.default_rng(0)
    for _ in range(100):
        pool = random.choice(len(kinds), 3)
        batches = [pa.record_batch({"x": from_values([kinds[i]])}) for i in random.choice(pool, 5)]
        files = segments.unified(segments.write_segments(batches, tmp_path), tmp_path)
        ours, theirs = segments.mapped(files, ["x"]), pl.DataFrame(concat(batches))
        assert (ours.schema, ours.rows()) == (theirs.schema, theirs.rows())


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux")
@pytest.mark.parametrize("extra", range(4))
def test_columns_are_read_only_maps_of_the_files(tmp_path, extra):
    table = pa.table({name: VALUES[name] for name in list(VALUES)[extra:-1]})
    frame = stored(reldl.connect({"t": table}, snapshot=tmp_path))["t"]
    lines = [
        line.split() for line in Path("/proc/self/maps").read_text().splitlines() if str(tmp_path) in line
    ]
    [(span, mode, *_)] = lines
    start, end = (int(x, 16) for x in span.split("-"))
    assert mode.startswith("r-")
    for column in frame:
        array = column.to_arrow(compat_level=pl.CompatLevel.newest())
        assert all(start <= x.address < end for x in array.buffers() if x), column.name


def test_a_table_is_written_while_it_is_still_being_read(tmp_path, tiny_segments):
    def batches():
        for n in range(9):
            assert len(list(tmp_path.iterdir())) == n // 2
            yield pa.record_batch({"x": [n]})

    assert segments.mapped(segments.write_segments(batches(), tmp_path), "x")["x"].to_list() == [*range(9)]


def test_a_slice_does_not_bring_its_whole_table_into_each_file(tmp_path, monkeypatch):
    monkeypatch.setattr(segments, "SEGMENT_BYTES", 10_000)
    monkeypatch.setattr(segments, "_STEP_ROWS", 10)
    files = segments.write_segments([pa.record_batch({"x": ["x" * 1000] * 100})], tmp_path)
    assert len(files) == 10
    assert sum(file.stat().st_size for file in files) < 120_000
