import pandas as pd
import polars as pl
import pytest

import reldl
from tests.task.labels.tiny import COUNT, at, database, day, labels


def from_text(tmp_path, text, **options):
    (tmp_path / "task.sql").write_bytes(text if isinstance(text, bytes) else text.encode())
    return reldl.Task.from_file(tmp_path / "task.sql", **options)


@pytest.mark.parametrize(
    "header",
    [
        "-- How many orders?\n-- Note: a count\n-- entity: customers\n-- horizon: 10d\n-- gap: 1d\n",
        "\ufeff--Entity:customers\r\n\r\n  --- HORIZON : 10 days \r\n-- gap = 24h\r\n",
        "/* A count.\n */\n-- entity: 'customers'\n-- horizon: 10d  -- a sprint\n-- gap: \"1d\"\n",
    ],
)
def test_a_file_gives_the_options(tmp_path, header):
    task = from_text(tmp_path, f"{header}{COUNT};\n-- kind: of a sum")
    assert (task.entity, str(task.horizon), str(task.gap), task.kind) == ("customers", "10d", "1d", None)
    assert task.labels(database()).equals(labels())


@pytest.mark.parametrize(
    ("lines", "population"),
    [
        (["SELECT id FROM t", "  WHERE age >= 60"], "SELECT id FROM t WHERE age >= 60"),
        (["SELECT id FROM t", "where age >= 60", "Who will leave?"], "SELECT id FROM t where age >= 60"),
        (["", "  SELECT id FROM t WHERE", "  kind = 'x'", "", "Churn"], "SELECT id FROM t WHERE kind = 'x'"),
        (
            ["SELECT id FROM t  -- all", "", "WHERE x IN (1,", "2)"],
            "SELECT id FROM t -- all WHERE x IN (1, 2)",
        ),
        (["SELECT id FROM t", "Where customers leave, we lose.", "  Really."], "SELECT id FROM t"),
        (["SELECT id FROM t", "Churn"], "SELECT id FROM t"),
    ],
)
def test_a_population_runs_on_over_lines_but_not_into_prose(tmp_path, lines, population):
    header = "-- entity: customers\n-- population: " + "\n-- ".join(lines)
    task = from_text(tmp_path, f"{header}\n-- horizon: 10d\n{COUNT}")
    assert " ".join(task.population.sql.split()) == population
    assert (str(task.horizon), task.kind) == ("10d", None)


@pytest.mark.parametrize("line", ["  age >= = 60", "WHERE age >= = 60"])
def test_a_mistake_in_a_populations_second_line_is_reported(tmp_path, line):
    with pytest.raises(reldl.Error, match="does not parse"):
        from_text(
            tmp_path, f"-- entity: t\n-- horizon: 1d\n-- population: SELECT id FROM t\n-- {line}\n{COUNT}"
        )


def test_keywords_win_over_the_file(tmp_path):
    assert (
        str(from_text(tmp_path, f"-- horizon: 5d\n{COUNT}", entity="customers", horizon="3mo").horizon)
        == "3mo"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"-- horizon: 10d\n{COUNT}", "names no entity"),
        (f"-- entity: customers\n-- horizn: 10d\n{COUNT}", "Did you mean 'horizon'"),
        (f"-- entity: customers\n-- horizon: 1d\n-- horizon: 2d\n{COUNT}", "'horizon' twice"),
        (f"-- entity: customers\n-- horizon: 1d\n-- target: orders\n-- k: few\n{COUNT}", "`k` is 'few'"),
        (f"-- entity: customers\n{COUNT}".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, text, message):
    with pytest.raises(reldl.Error, match=message):
        from_text(tmp_path, text)


def test_a_missing_file(tmp_path):
    with pytest.raises(reldl.Error, match=r"nowhere\.sql.*Check the path"):
        reldl.Task.from_file(tmp_path / "nowhere.sql")


def test_a_task_survives_as_plain_values():
    options = {
        "gap": "2d",
        "kind": "regression",
        "metric": "mae",
        "population": "SELECT 7",
        "cutoffs": at(10, 45),
    }
    task = reldl.Task(COUNT, entity="customers", horizon="1mo", **options)
    again = reldl.Task.from_dict(task.to_dict())
    assert (again.gap, again.metric) == (task.gap, "mae")
    assert again.labels(database()).rows() == [(7, day(10), 31, "train"), (7, day(45), 29, "val")]


@pytest.mark.parametrize("convert", [pl.DataFrame, pl.DataFrame.to_pandas, pl.DataFrame.to_arrow])
def test_given_labels_are_split_like_computed_ones(convert):
    given = convert(labels().drop("split").reverse())
    assert (
        reldl.Task.from_labels(given, entity="customers", horizon="10d").labels(database()).equals(labels())
    )


def test_given_labels_keep_their_splits_and_weights():
    given = pd.DataFrame(
        {
            "who": [7, 3, 5, 7],
            "cutoff": ["2024-02-01", "2024-01-11", "2024-01-11", "2024-01-11"],
            "label": [1, 0, None, 1],
            "split": ["val", "train", "train", "train"],
            "weight": [1, 2, 3, 4],
        }
    )
    found = reldl.Task.from_labels(given, entity="customers").labels(database())
    assert found.rows() == [
        (3, day(10), False, "train", 2),
        (7, day(10), True, "train", 4),
        (7, day(31), True, "val", 1),
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.drop("label"), "column named 'label'"),
        (lambda x: x.rows(), "must be a frame"),
        (lambda x: x.drop("id"), "needs the key of 'customers'"),
        (lambda x: x.with_columns(id=pl.col("id") * 10), "the key 30, which is not in table"),
        (lambda x: x.with_columns(pl.col("split").replace("val", "valid")), "Did you mean 'val'"),
        (lambda x: x.with_columns(pl.col("split").reverse()), "after the first val cutoff"),
        (lambda x: x.with_columns(pl.col("cutoff").shift()), "missing cutoff"),
        (lambda x: pl.concat([x, x.head(1).with_columns(split=pl.lit("test"))]), "the entity 3 twice"),
    ],
)
def test_bad_given_labels_are_explained(change, message):
    with pytest.raises(reldl.Error, match=message):
        reldl.Task.from_labels(change(labels()), entity="customers", horizon="10d").labels(database())


def test_given_labels_at_cutoffs_need_a_horizon_or_splits():
    with pytest.raises(reldl.Error, match="need a horizon"):
        reldl.Task.from_labels(labels().drop("split"), entity="customers")
