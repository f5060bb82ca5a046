"""Small random databases with every awkward feature: cycles, orphans, ties, missing and inherited times."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

START = datetime(2024, 1, 1)
DAYS = 40


def day(number):
    return START + timedelta(days=number)


def random_database(seed):
    """Frames and their schema. `t0` is the entity table, and `t1` always holds its timed events."""
    random = np.random.default_rng(seed)
    names = [f"t{i}" for i in range(random.integers(2, 6))]
    sizes = {
        name: int(random.integers(40, 120) if i else random.integers(12, 20)) for i, name in enumerate(names)
    }
    frames, schema = {}, {}
    for i, name in enumerate(names):
        parents = ["t0"] * (i == 1) + [str(x) for x in random.choice(names, random.integers(i > 1, 3))]
        links = {f"link{j}": parent for j, parent in enumerate(parents)}
        clock = "time" if i == 1 else random.choice(["time", "date", "static", "inherited"])
        dating = [x for x, parent in links.items() if parent < name and _is_timed(schema[parent])]
        schema[name] = {
            "primary_key": "id",
            "foreign_keys": links,
            "time": "at" if clock in ("time", "date") else None,
            "time_from": dating[0] if clock == "inherited" and dating else None,
            "types": {"size": "number", "colour": "category"},
            "keep": ["size", "colour", *links],
        }
        count = sizes[name]
        columns = {"id": random.permutation(count) + 100, **random_cells(random, count)}
        for column, parent in links.items():
            columns[column] = _gaps(random, random.integers(100, 102 + sizes[parent], count))
        if schema[name]["time"]:
            # Few distinct times, so that rows tie with each other and with cutoffs.
            hours = 24 * random.integers(0, DAYS // (1 if i else 3), count) + 12 * random.integers(
                0, 2, count
            )
            times = _gaps(random, [START + timedelta(hours=int(x)) for x in hours])
            columns["at"] = times.dt.date() if clock == "date" else times
            schema[name]["types"]["at"] = str(clock)
        frames[name] = pl.DataFrame(columns)
    return frames, schema


def random_cells(random, count):
    return {
        "size": _gaps(random, random.integers(0, 2, count).astype(float)),
        "colour": pl.Series(random.choice(["red", "blue"], count)),
    }


def row_times(frames, schema):
    """By table and key, each row's time: `datetime.min` if static, `datetime.max` if never visible."""
    times = {}
    for name, table in schema.items():
        times[name] = {}
        for row in frames[name].iter_rows(named=True):
            if table["time"]:
                at = row["at"] or datetime.max
                time = at if isinstance(at, datetime) else datetime.combine(at, datetime.max.time())
            elif link := table["time_from"]:
                time = times[table["foreign_keys"][link]].get(row[link], datetime.max)
            else:
                time = datetime.min
            times[name][row["id"]] = time
    return times


def _is_timed(table):
    return bool(table["time"] or table["time_from"])


def _gaps(random, values):
    series = pl.Series(values)
    return series.set(pl.Series(random.random(len(series)) < 0.05), None)
