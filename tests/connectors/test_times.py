"""Times in the encodings that are easily misread."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import reldl
from reldl_connectors import Selection, open_source
from tests.connectors.support import copy, create, load

NOON = datetime(2024, 3, 1, 12)
LAST_SECOND = datetime(9999, 12, 31, 23, 59, 59)
MONTHS = pd.PeriodIndex(["2024-03"], freq="M")


@pytest.mark.parametrize(
    ("kind", "dtype", "stored", "expected"),
    [
        ("postgresql", "timestamp", "9999-12-31 23:59:59", LAST_SECOND),
        ("postgresql", "timestamptz", "294276-01-01", datetime(9999, 12, 31, tzinfo=UTC)),
        ("mariadb", "DATETIME(6)", "1969-12-31 23:59:59.5", datetime(1969, 12, 31, 23, 59, 59, 500_000)),
        ("duckdb", "TIMESTAMP_S", "infinity", LAST_SECOND),
        ("duckdb", "TIMESTAMP_MS", "0044-03-15 (BC)", datetime.min),
        ("duckdb", "INTERVAL", "1000 years 100000000 hours", timedelta(days=360_000, hours=10**8)),
        ("duckdb", "INTERVAL", "1000000 years", None),
    ],
)
def test_a_stored_time(kind, dtype, stored, expected, request, tmp_path):
    database = create(kind, request, tmp_path)
    database.run(f"CREATE TABLE t (moment {dtype})", f"INSERT INTO t VALUES ('{stored}')")
    assert load(database.source)["t"].item() == expected


def test_a_bound_that_nanoseconds_cannot_hold(request, tmp_path):
    database = create("duckdb", request, tmp_path)
    database.run(f"CREATE TABLE t AS SELECT '{NOON}'::TIMESTAMP_NS AS moment")
    selection = Selection("t", ("moment",), since=("moment", datetime(1500, 1, 1)))
    assert copy(open_source(database.source), [selection])["t"].item() == NOON


@pytest.mark.parametrize(
    ("frame", "expected"),
    [
        (pd.DataFrame({"at": pd.Categorical(MONTHS)}), datetime(2024, 3, 1)),
        (pa.table(pd.DataFrame({"at": MONTHS})), datetime(2024, 3, 1)),
        (pd.DataFrame({"at": [pd.Timestamp(np.datetime64("20000-01-01", "s"))]}, dtype=object), datetime.max),
    ],
)
def test_a_time_in_a_frame(frame, expected):
    assert load({"t": frame})["t"].item() == expected


@pytest.mark.parametrize("step", [1, -1])
def test_times_with_and_without_a_zone_in_one_column(step):
    moments = pd.Series([NOON, NOON.replace(tzinfo=ZoneInfo("America/New_York"))][::step], dtype=object)
    db = reldl.connect({"t": moments.to_frame("created_at")}, timezone="Asia/Tokyo")
    read = db.snapshot().frames["t"]["created_at"].to_list()
    assert read[::step] == [NOON - timedelta(hours=9), NOON + timedelta(hours=5)]
