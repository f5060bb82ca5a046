"""Years and counts are clocks only where the rows show it."""

from datetime import datetime

import numpy as np
import pytest

from tests.data.discovery.builders import connect, days, draw

PLAYERS = 30


def league(year="yearID"):
    """Players who began in 2024 and play four seasons, each for a team that has a row for every season."""
    player = np.repeat(np.arange(PLAYERS), 4)
    return {
        "people": {
            "id": range(PLAYERS),
            "debut": days(range(-2000, -2000 + PLAYERS)),
            "birthYear": draw(range(1985, 2000), PLAYERS),
            "deathYear": [2023, 2024, *[None] * (PLAYERS - 2)],
        },
        "batting": {"person_id": player, year: np.tile(np.arange(2018, 2022), PLAYERS), "runs": player * 3},
    }


@pytest.mark.parametrize("year", ["yearID", "season", "jahr", "c3"])
def test_a_year_beats_an_inherited_time_under_any_name(year):
    batting = connect(league(year)).schema["batting"]
    assert (batting.time, str(batting.types[year])) == (year, "date(%Y)")


def test_a_year_of_birth_is_an_input_and_one_of_death_a_time():
    inputs = connect(league()).schema.inputs("people")
    assert (str(inputs["birthYear"]), str(inputs["deathYear"])) == ("number", "date(%Y)")


def test_a_year_in_a_key_dates_both_ends_of_the_link_and_its_namesakes():
    tables = {
        "teams": {"yearID": [2020, 2020, 2021, 2021], "code": ["a", "b"] * 2},
        "rosters": {"yearID": [2021, 2020, 2020], "code": ["a", "b", "a"]},
        "finals": {"yearID": [2020, 2021], "games": [4, 7]},
    }
    link = {"team": {"columns": ["yearID", "code"], "table": "teams"}}
    db = connect(
        tables, schema={"teams": {"primary_key": ["yearID", "code"]}, "rosters": {"foreign_keys": link}}
    )
    assert {table.time for table in db.schema} == {"yearID"}
    assert db.snapshot().parents(db.schema["rosters"].links[0]).tolist() == [2, 1, 0]


@pytest.mark.parametrize(
    ("years", "clock"), [(range(2010, 2020), "jahr"), ([1971, 1985, 1985, 1990, 2003] * 2, None)]
)
def test_a_table_that_lists_a_run_of_years_dates_the_rows_that_refer_to_it(years, clock):
    tables = {"runden": {"runde_id": range(10), "jahr": years}, "preise": {"runde_id": draw(range(10), 80)}}
    schema = connect(tables).schema
    assert (schema["runden"].time, schema["preise"].is_timed) == (clock, bool(clock))


@pytest.mark.parametrize(("parts", "years"), [(4, 6), (12, 2)], ids=["quarters", "months"])
def test_a_year_is_the_clock_of_its_quarters_or_months_under_any_name(parts, years):
    shop, year, part = np.indices((20, years, parts)).reshape(3, -1)
    sales = {"loja_id": shop, "ano": 2015 + year, "parte": part + 1}
    assert connect({"lojas": {"loja_id": range(20)}, "vendas": sales}).schema["vendas"].time == "ano"


def test_a_year_that_is_the_clock_for_want_of_another_is_a_decision():
    cars = {"maker_id": draw(range(9), 900), "year": draw(range(1995, 2024), 900, seed=1)}
    tables = {"makers": {"id": range(9)}, "cars": cars}
    (decision,) = connect(tables).schema.decisions
    assert connect(tables, schema=decision.declaration).schema.inputs("cars")["year"].kind == "number"


@pytest.mark.parametrize("name", ["vintage_year", "c3"])
def test_a_year_before_the_rows_parents_stays_an_input(name):
    tables = {
        "orders": {"id": range(50), "placed_at": days(range(50))},
        "lines": {"order_id": draw(range(50), 200), name: draw(range(1995, 2024), 200)},
    }
    schema = connect(tables).schema
    assert schema["lines"].time is None
    assert schema.inputs("lines")[name].kind == "number"


@pytest.mark.filterwarnings("error")
def test_a_lone_tables_year_is_an_input_unless_each_subject_has_a_run_of_years():
    cars = {"year": draw(range(1995, 2024), 200), "make": draw("abcdef", 200), "km": range(200)}
    assert "year" in connect({"data": cars}).schema.inputs("data")
    panel = {"year": [*range(2000, 2020)] * 6, "country": np.repeat(list("abcdef"), 20), "gdp": range(120)}
    assert connect({"data": panel}).schema["data"].time == "year"


@pytest.mark.parametrize(
    "numbers",
    [
        1_700_000_000 + np.arange(5000),
        1_700_000_000 + np.random.default_rng(0).integers(0, 10**7, 5000),
        4_000_000_000_000_000 + np.random.default_rng(0).integers(0, 10**13, 5000),
    ],
    ids=["serial", "sparse serial", "card"],
)
@pytest.mark.filterwarnings("ignore")
def test_long_numbers_are_no_lone_tables_clock(numbers):
    assert connect({"data": {"x": numbers, "y": np.arange(5000) % 7}}).schema["data"].time is None


def test_unnamed_seconds_that_keep_office_hours_are_one():
    random = np.random.default_rng(0)
    seconds = 1_699_920_000 + 86_400 * random.integers(0, 60, 500) + random.integers(9 * 3600, 17 * 3600, 500)
    assert connect({"data": {"x": seconds}}).schema["data"].time == "x"


@pytest.mark.parametrize("names", [("month", "day", "year"), ("c1", "c2", "c3")])
def test_a_time_spread_over_three_columns_is_joined(names):
    moments = days(range(-400, 0), hour=0)
    parts = ([getattr(moment, part) for moment in moments] for part in ("month", "day", "year"))
    surveys = dict(zip(names, parts, strict=True)) | {"plot_id": draw(range(9), 400)}
    surveys[names[2]][0] = 2021
    # There is no 31 November, so that is its last day; and without a month, only the year is known.
    surveys[names[1]][1] = 31
    surveys[names[0]][2] = None
    tables = {"plots": {"id": range(9)}, "surveys": surveys}
    db = connect(tables)
    expected = [datetime(2022, 11, 30), datetime(2022, 12, 31), *moments[3:]]
    assert db.snapshot().frames["surveys"][names[2]][1:].to_list() == expected
    assert (
        connect(tables, schema=db.schema).snapshot().frames["surveys"].equals(db.snapshot().frames["surveys"])
    )
