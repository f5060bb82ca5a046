import numpy as np
import pytest

import reldl
from tests.data.discovery.builders import connect, days, draw

GENRES = ["Action", "Comedy", "Drama", "Film Noir", "Horror"]


def tags(separator, count=120):
    chosen = np.random.default_rng(0).random((count, len(GENRES))) < 0.4
    return [separator.join(np.array(GENRES)[row]) for row in chosen]


def type_of(values):
    return str(connect({"films": {"x": values}}).schema["films"].types["x"])


@pytest.mark.parametrize("separator", ["|", ";", ",", ", ", " | "])
def test_delimited_tags_are_a_list(separator):
    assert type_of(tags(separator)) == f"list({separator})"


def pairs(firsts, seconds, pattern):
    return [pattern.format(*pair) for pair in zip(draw(firsts, 200), draw(seconds, 200, 1), strict=True)]


@pytest.mark.parametrize(
    "values",
    [
        pairs(["Smith", "James", "Lee", "Young"], ["John", "James", "Ann", "Mary"], "{}, {}"),
        pairs(["Paris", "Austin", "Salem"], ["TX", "OR", "MA"], "{}, {}"),
        pairs(range(9), range(9), "{},{}"),
        [*pairs(range(1, 30), ["000", "500"], "{},{}"), *map(str, range(500, 520))],
        pairs(
            ["Thanks", "Sorry", "Well"],
            ["it came late.", "the box was broken, sadly.", "all is fine."],
            "{}, {}",
        ),
        ['{"a": 1, "b": 2}', '{"a": 2, "b": 2}', "{}"],
    ],
)
def test_names_places_decimals_and_sentences_are_not(values):
    assert not type_of(values).startswith("list")


@pytest.mark.parametrize("cells", [tags(", "), [f"{{{text}}}" for text in tags(",")]])
def test_a_model_reads_the_items_and_sql_the_text(cells, tmp_path):
    tables = {"films": {"id": range(120), "added_at": days(range(120)), "genres": [None, *cells[1:]]}}
    db = connect(tables)
    assert set(db.snapshot().frames["films"]["genres"].explode().drop_nulls()) <= {"", *GENRES}
    sql = (
        "SELECT id, length(genres) + 0.5 * (genres LIKE '%Action%')::INT FROM films WHERE genres IS NOT NULL"
    )
    labels = reldl.Task(sql, entity="films", horizon="1s").labels(db)
    assert all(
        label == len(cells[id]) + 0.5 * ("Action" in cells[id]) for id, label in labels["id", "label"].rows()
    )
    db.schema.save(tmp_path / "schema.yaml")
    assert connect(tables, schema=tmp_path / "schema.yaml").schema == db.schema


def test_delimited_text_is_a_class_unless_the_task_asks_for_its_items():
    db = connect({"films": {"id": range(120), "genres": [text or "Drama" for text in tags("|")]}})
    assert "|" in "".join(reldl.Task.from_column("genres").labels(db)["label"])
    assert set(reldl.Task.from_column("genres", kind="multilabel").labels(db)["label"].explode()) == set(
        GENRES
    )
