import re

import numpy as np
import polars as pl
import pytest

import reldl


def visits(subjects=300, sizes=None, seed=0):
    """The label is a coin flip for each subject, with some noise."""
    random = np.random.default_rng(seed)
    who = np.repeat(np.arange(subjects), random.integers(2, 12, subjects) if sizes is None else sizes)
    who = random.permutation(who)
    return pl.DataFrame(
        {
            "who": random.permutation(subjects)[who],
            "a": random.integers(20, 80, subjects)[who],
            "b": random.normal(170, 10, subjects).round(1)[who],
            "c": random.normal(70, 8, len(who)),
            "d": random.random(len(who)) < 0.5,
            "y": (random.random(subjects) < 0.5)[who] ^ (random.random(len(who)) < 0.05),
        }
    )


def houses(zips=80, count=3000):
    random = np.random.default_rng(0)
    place, area = random.integers(0, zips, count), random.integers(40, 400, count)
    level = random.normal(0, 1, zips)
    return pl.DataFrame(
        {
            "who": 10_000 + 7 * place,
            "e": [f"town {town}" for town in place // 8],
            "f": area,
            "g": area // 50 + random.integers(0, 2, count),
            "income": (50 + 5 * level + random.normal(0, 3, zips))[place],
            "h": random.normal(size=zips)[place],
            "y": area * np.exp(0.4 * level[place] + random.normal(0, 0.1, count)),
        }
    )


def is_kept_together(who, source, task=None, **options):
    labels = (task or reldl.Task.from_column("y")).labels(reldl.connect(source, **options))
    assert labels["split"].n_unique() == 3
    rows = labels.with_columns(who=who.gather(labels[:, 0]))
    return rows.group_by("who").agg(pl.col("split").n_unique())["split"].max() == 1


@pytest.mark.parametrize(
    "shown",
    [
        lambda rows: rows,
        lambda rows: rows.drop("who"),
        lambda rows: rows.drop("a", "b"),
        lambda rows: rows.with_columns(pl.format("k{}", "who")),
        lambda rows: rows.rename({"who": "Patient"}).with_columns(y=pl.col("c")).drop("a", "b", "c"),
        lambda rows: rows.with_columns(pl.col("y").cast(pl.String) + "!"),
    ],
    ids=["with traits", "no id", "no traits", "text", "named", "classes"],
)
def test_the_rows_of_a_subject_stay_in_one_split(shown):
    rows = visits()
    assert is_kept_together(rows["who"], shown(rows))


def test_a_subject_may_show_only_in_the_names_of_its_rows():
    rows = visits()
    named = rows.select("c", "y", file=pl.format("S{}_take{}.wav", "who", pl.int_range(pl.len()).over("who")))
    assert is_kept_together(rows["who"], named)
    assert not is_kept_together(rows["who"], named.with_columns(y=pl.col("c") > 70).drop("c"))


def test_subjects_without_an_id_are_found_though_many_share_each_value():
    rows = visits(4000)
    assert is_kept_together(rows["who"], rows.drop("who"))


def test_a_subject_may_be_a_parent_or_a_grandparent():
    rows = visits(sizes=8).with_row_index("id").with_columns(stay=2 * pl.col("who") + pl.col("d"))
    tables = {
        "p": rows.unique("who")["who", "a", "b"],
        "s": rows.unique("stay")["stay", "who"],
        "v": rows["id", "stay", "c", "y"],
    }
    schema = {
        "p": {"primary_key": "who"},
        "s": {"primary_key": "stay", "foreign_keys": {"who": "p"}},
        "v": {"primary_key": "id", "foreign_keys": {"stay": "s"}},
    }
    assert is_kept_together(rows["who"], tables, schema=schema)


@pytest.mark.parametrize(
    "rows",
    [houses(300).rename({"who": "zip_code"}), houses(), houses(200).drop("income", "h")],
    ids=["named, with traits", "large, with traits", "many"],
)
def test_a_category_is_in_every_split(rows):
    db = reldl.connect(rows)
    by_row = reldl.Task.from_column("y", split_by=False)
    assert reldl.Task.from_column("y").labels(db).equals(by_row.labels(db))


def test_the_task_can_say_which_it_is(tmp_path):
    rows = houses().rename({"who": "zip"}).with_row_index("id")
    path = tmp_path / "task.sql"
    path.write_text("-- entity: data\n-- split_by: zip, e\nSELECT id, y FROM data")
    task = reldl.Task.from_dict(reldl.Task.from_file(path).to_dict())
    assert task.split_by == ("zip", "e")
    assert is_kept_together(rows["zip"], rows, task, schema={"data": {"ignore": ["zip"]}})

    path.write_text("-- entity: data\n-- split_by: false\nSELECT id, y FROM data")
    task = reldl.Task.from_dict(reldl.Task.from_file(path).to_dict())
    assert not is_kept_together(visits()["who"], visits().with_row_index("id"), task)


@pytest.mark.parametrize(
    ("split_by", "message"),
    [("whu", "Did you mean 'who'"), ("d", "only 2 groups"), (True, "Name the column")],
)
def test_a_bad_split_by_is_named(split_by, message):
    with pytest.raises(reldl.Error, match=message):
        reldl.Task.from_column("y", split_by=split_by).labels(reldl.connect(visits()))


def test_rows_with_a_time_take_no_split_by():
    rows = visits().with_columns(at=pl.datetime(2024, 1, 1) + pl.duration(hours=pl.int_range(pl.len())))
    with pytest.raises(reldl.Error, match="split by time"):
        reldl.Task.from_column("y", split_by="who").labels(
            reldl.connect(rows, schema={"data": {"time": "at"}})
        )


@pytest.mark.slow
def test_a_guess_reports_both_figures_with_the_cautious_one_first():
    db = reldl.connect(visits(600))
    model = reldl.fit(db, "y", model="trees", refit=False)
    evaluation = model.evaluate()
    (known,) = re.findall(r"known subjects, trees get auroc (0\.\d+)", " ".join(evaluation.notes))
    assert evaluation["auroc"] < 0.65 and float(known) > 0.75
    assert model.evaluate(db=db)["auroc"] == pytest.approx(evaluation["auroc"])
    declared = reldl.fit(db, reldl.Task.from_column("y", split_by="who"), model="trees", refit=False)
    assert not any("subjects" in note for note in declared.evaluate().notes)


def test_a_column_without_labels_has_no_subjects_to_find():
    rows = visits().with_columns(y=pl.lit(None, pl.Float64))
    assert reldl.Task.from_column("y").labels(reldl.connect(rows)).is_empty()
