import networkx as nx
import numpy as np
import polars as pl
import pytest

import reldl
from reldl.features.homophily import assortativity


def test_it_is_the_assortativity_of_the_graph_of_equal_groups():
    random = np.random.default_rng(0)
    groups = np.arange(120) // 4
    classes = np.where(random.random(120) < 0.5, groups % 3, 0)
    graph = nx.Graph((i, j) for i in range(120) for j in range(i) if groups[i] == groups[j])
    nx.set_node_attributes(graph, dict(enumerate(classes)), "class")
    found, _ = assortativity(np.eye(3)[classes], np.arange(120), groups)
    assert found == pytest.approx(nx.attribute_assortativity_coefficient(graph, "class"))


def people(kind):
    random, count = np.random.default_rng(0), 3000
    street, age = random.integers(0, 300, count), random.normal(size=count)
    score = random.normal(size=300)[street] + 0.8 * age + 0.3 * random.normal(size=count)
    label = {"rare": score > 1.7, "number": np.exp(score), "class": np.digitize(score, [0, 1]).astype(str)}
    columns = {"street": street.astype(str), "age": age, "label": label[kind]}
    frame = pl.DataFrame(columns).with_columns(pl.format("s{}", "street").alias("street"))
    return frame.with_columns(
        colour=random.choice(["red", "blue"], count),
        tags=pl.Series([[x, "all"] for x in frame["street"]]),
        email=pl.format("{}@example.org", pl.int_range(count)),
    )


@pytest.mark.parametrize("kind", ["rare", "number", "class"])
def test_planted_columns_come_first_and_chance_is_zero(kind):
    found = reldl.connect(people(kind)).homophily("label")
    assert found["column"][0] == "street"
    rows = {x["column"]: x for x in found.iter_rows(named=True)}
    assert "label" not in rows
    assert (rows["age"]["edges"], rows["tags"]["edges"]) == ("nearest", "shared")
    assert min(rows[x]["homophily"] for x in ("age", "tags")) > 0.08
    assert abs(rows["colour"]["homophily"]) < 0.01
    assert (rows["email"]["homophily"], rows["email"]["linked"]) == (None, 0)


def test_only_training_labels_count():
    frame = people("rare").with_row_index("id")
    labels = frame.select(
        "id", "label", split=pl.when(pl.col("id") < 2000).then(pl.lit("train")).otherwise(pl.lit("val"))
    )
    flipped = labels.with_columns(pl.col("label") ^ (pl.col("split") == "val"))
    db = reldl.connect(frame.drop("label"))
    first, second = (db.homophily(reldl.Task.from_labels(x, entity="data")) for x in (labels, flipped))
    assert first.equals(second)
