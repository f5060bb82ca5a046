"""Two-digit years, and other dates as spreadsheets save them."""

from datetime import date, datetime

import polars as pl
import pytest

import reldl
from reldl.data.discovery import centuries
from reldl.data.snapshot.moments import read_moments


@pytest.fixture(autouse=True)
def this_year(monkeypatch):
    class Today(date):
        today = staticmethod(lambda: date(2026, 6, 1))

    monkeypatch.setattr(centuries, "date", Today)


def read(name, years, **options):
    frame = pl.DataFrame({name: [f"3/20/{year % 100:02}" for year in years]}).with_row_index("id")
    snapshot = reldl.connect(frame, **options).snapshot()
    return snapshot.frames["data"][name].dt.year().to_list(), str(snapshot.schema["data"].types[name])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "years"),
    [
        ("dob", range(1945, 1995)),
        ("BirthDate", range(1932, 2025)),
        ("date_of_birth", range(2015, 2025)),
        ("hired_on", range(1961, 2020)),
        ("signup", [2022, 2023]),
        ("valid_to", range(2024, 2032)),
        ("maturity", range(2030, 2075)),
    ],
)
def test_years_land_in_their_century(name, years):
    assert read(name, years)[0] == list(years)


@pytest.mark.parametrize(
    ("name", "years"),
    [
        ("dob", range(1918, 2001)),
        ("day", range(1940, 2021)),
        ("day", range(1950, 1960)),
        ("dob", [1960, 2020]),
    ],
)
def test_a_doubtful_century_is_pointed_out(name, years):
    with pytest.warns(UserWarning, match=f"read as {years[0]} to {years[-1]}"):
        assert read(name, years)[0] == list(years)


def test_the_century_is_stored_in_the_type_and_can_be_declared():
    assert read("dob", [1945, 1960])[1] == "date(%m/%d/%y from 1930)"
    schema = {"data": {"types": {"dob": "date(%m/%d/%y from 1850)"}}}
    assert read("dob", [1860, 1945], schema=schema)[0] == [1860, 1945]


def test_a_rounded_serial_number_keeps_its_hour():
    assert read_moments(pl.Series([45352.3333333333]), "excel")["wall"][0] == datetime(2024, 3, 1, 8)


def test_a_format_without_a_first_year_keeps_its_meaning_and_iso_dates_their_year():
    values = pl.Series(["3/20/68 8:00 AM", "3/20/70", "2045-03-20", None])
    assert read_moments(values, "%m/%d/%y")["wall"].dt.year().to_list() == [2068, 1970, 2045, None]
    assert read_moments(values, "%m/%d/%y from 1930")["wall"].dt.year().to_list() == [1968, 1970, 2045, None]
