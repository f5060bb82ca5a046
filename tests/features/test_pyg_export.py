from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
import torch
from torch_frame import stype
from torch_frame.data.stats import StatType

import reldl
from reldl import synthetic
from reldl.utils.times import to_datetime
from tests import shops
from tests.random_databases import day, random_database, row_times

SCHEMA = {
    "people": {"primary_key": "id", "time": None},
    "payments": {
        "primary_key": None,
        "time": "at",
        "foreign_keys": {"sender": "people", "receiver": "people"},
    },
}


@pytest.fixture
def graph():
    people = pl.DataFrame({"id": [2**53 + 1, 2**53, 5], "city": ["a", "b", "only later"]})
    payments = pl.DataFrame(
        {
            "sender": [2**53, 2**53 + 1, None, 5],
            "receiver": [2**53 + 1, 99, 2**53, 5],
            "at": [datetime(2024, 1, day, 12) for day in (3, 1, 2, 9)],
            "settled": [datetime(2024, 2, 1, 12)] * 4,
            "way": ["card", "card", "cash", "only later"],
        }
    )
    return reldl.connect({"people": people, "payments": payments}, schema=SCHEMA).graph()


def test_each_link_is_an_edge_type_with_its_reverse(graph):
    data = graph.to_pyg()
    assert data.validate()
    assert {name: store.edge_index.tolist() for name, store in data.edge_items()} == {
        ("payments", "sender", "people"): [[0, 1, 3], [1, 0, 2]],
        ("people", "rev_sender", "payments"): [[1, 0, 2], [0, 1, 3]],
        ("payments", "receiver", "people"): [[0, 2, 3], [0, 1, 2]],
        ("people", "rev_receiver", "payments"): [[0, 1, 2], [0, 2, 3]],
    }
    assert repr(graph) == "<graph of 7 rows in 2 tables, 6 edges in 2 links>"


def test_only_timed_tables_have_times(graph):
    data = graph.to_pyg()
    assert data["payments"].time[1] == 1_704_110_400_000_000
    assert "time" not in data["people"]


def test_statistics_come_from_before_until(graph):
    data = graph.to_pyg(until="2024-01-05")
    assert data["payments"].col_stats["way"][StatType.COUNT] == (["card", "cash"], [2, 1])
    assert data["payments"].tf.feat_dict[stype.categorical].flatten().tolist() == [0, 0, 1, -1]
    assert data["people"].col_stats["city"][StatType.COUNT][0] == ["a", "b"]


def test_later_knowledge_is_not_exported(graph):
    assert graph.to_pyg()["payments"].tf.col_names_dict == {stype.categorical: ["way"]}


def random_loader(seed, **options):
    frames, schema = random_database(seed)
    labels = pl.concat(
        frames["t0"].select("id", cutoff=pl.lit(day(at)), label=pl.col("id") % 2 == 0, split=pl.lit("train"))
        for at in (4, 9, 30)
    )
    graph = reldl.connect(frames, schema=schema).graph()
    return frames, schema, graph.loader(reldl.Task.from_labels(labels, entity="t0"), **options)


def edges_by_seed(batch, entity):
    """By `input_id`, each seed's edges as (type, source row, target row)."""
    found = {place: [] for place in batch[entity].input_id.tolist()}
    for kind, store in batch.edge_items():
        sources, targets = batch[kind[0]], batch[kind[2]]
        for source, target in store.edge_index.T.tolist():
            assert sources.batch[source] == targets.batch[target]
            place = batch[entity].input_id[targets.batch[target]].item()
            found[place].append((kind, sources.n_id[source].item(), targets.n_id[target].item()))
    return {place: sorted(edges) for place, edges in found.items()}


@pytest.mark.parametrize("seed", range(6))
def test_rows_and_links_are_real_and_from_before_their_seeds_cutoff(seed):
    frames, schema, loader = random_loader(seed, neighbors=[4, 3, 2], batch_size=32, shuffle=True)
    times, seen = row_times(frames, schema), 0
    for batch in loader:
        assert batch.validate() and batch.metadata() == loader.metadata()
        cutoffs = [to_datetime(x) for x in batch["t0"].seed_time.tolist()]
        for table, store in batch.node_items():
            for node, (row, owner) in enumerate(zip(store.n_id.tolist(), store.batch.tolist(), strict=True)):
                if row >= 0:
                    time = times[table][frames[table]["id"][row]]
                    assert time < cutoffs[owner]
                    if "age" in store:
                        assert store.age[node] == pytest.approx((cutoffs[owner] - time) / timedelta(1))
        for edges in edges_by_seed(batch, "t0").values():
            for (source, name, target), *rows in edges:
                ends = list(zip((source, target), rows, strict=True))
                (child, row), (parent, referred) = ends[::-1] if name.startswith("rev_") else ends
                assert min(rows) >= 0
                assert frames[child][name.removeprefix("rev_")][row] == frames[parent]["id"][referred]
                seen += 1
    assert seen > 20


@pytest.mark.parametrize("strategy", ["recent", "uniform"])
@pytest.mark.parametrize("seed", range(2))
def test_a_seeds_subgraph_does_not_depend_on_its_batch(seed, strategy):
    def subgraphs(batch_size):
        *_, loader = random_loader(seed, neighbors=[1, 3, 2], batch_size=batch_size, strategy=strategy)
        return {place: x for batch in loader for place, x in edges_by_seed(batch, "t0").items()}

    assert subgraphs(1) == subgraphs(1000)


def test_seeds_come_first_with_their_labels_and_latest_children():
    db, orders = shops.database(), shops.frames()["orders"].with_row_index()
    labels = shops.CHURN.labels(db).filter(split="val")
    batch = next(iter(db.graph().loader(shops.CHURN, "val", neighbors=[3], batch_size=20, shuffle=True)))
    seeds, edges = batch["customers"], edges_by_seed(batch, "customers")
    assert seeds.batch_size == 20
    for i, (key, cutoff, label, _) in enumerate(labels[seeds.input_id.numpy()].rows()):
        assert shops.frames()["customers"]["customer_id"][seeds.n_id[i].item()] == key
        assert (to_datetime(seeds.seed_time[i]), seeds.y[i]) == (cutoff, label)
        latest = orders.filter(pl.col("placed_at") < cutoff, customer_id=key).top_k(3, by="placed_at")
        assert [row for _, row, _ in edges[seeds.input_id[i].item()]] == sorted(latest["index"])
    whole = db.graph().to_pyg(until=shops.CHURN.labels(db).filter(split="train")["cutoff"].max())
    assert all(whole[table].tf[x.n_id] == x.tf for table, x in batch.node_items())


def test_each_pass_has_every_seed_once_in_a_new_order():
    *_, loader = random_loader(0, batch_size=16, shuffle=True)
    first, second = ([batch["t0"].input_id for batch in loader] for _ in range(2))
    assert len(first) == len(loader)
    first, second = torch.cat(first).tolist(), torch.cat(second).tolist()
    assert first != second and sorted(first) == sorted(second) == list(range(len(first)))


def test_a_gap_hides_the_last_days():
    def youngest(gap):
        task = reldl.Task(synthetic.CHURN, entity="customers", horizon="30d", gap=gap)
        batch = next(iter(shops.database().graph().loader(task, neighbors=[4])))
        cutoffs = batch["customers"].seed_time[batch["orders"].batch].numpy()
        placed = shops.frames()["orders"]["placed_at"].dt.epoch("us").to_numpy()[batch["orders"].n_id]
        return (cutoffs - placed).min() / 86_400e6

    assert youngest(None) < 7 < youngest("7d")


@pytest.fixture(scope="module")
def helpdesk():
    """Tickets whose `closed_at`, and whose link to a later survey, were filled in afterwards."""
    random, count = np.random.default_rng(0), 400
    opened = [datetime(2024, 1, 1, 9) + timedelta(hours=12 * i) for i in range(count)]
    tickets = pl.DataFrame(
        {
            "id": range(count),
            "agent": random.integers(0, 5, count),
            "survey": [i if i % 3 else None for i in range(count)],
            "opened_at": opened,
            "closed_at": [x + timedelta(days=3) for x in opened],
            "topic": [f"{'old' if i < 380 else 'new'} {i % 2}" for i in range(count)],
            "hours": random.random(count),
        }
    )
    surveys = pl.DataFrame({"id": range(count), "sent_at": [x + timedelta(days=9) for x in opened]})
    schema = {
        "agents": {"primary_key": "id", "time": None, "foreign_keys": {}},
        "surveys": {"primary_key": "id", "time": "sent_at", "foreign_keys": {}},
        "tickets": {
            "primary_key": "id",
            "time": "opened_at",
            "foreign_keys": {"agent": "agents", "survey": "surveys"},
            "keep": ["topic"],
        },
    }
    frames = {"agents": pl.DataFrame({"id": range(5)}), "surveys": surveys, "tickets": tickets}
    return reldl.connect(frames, schema=schema).graph()


SLOW = reldl.Task("SELECT id, hours > 0.5 FROM tickets", entity="tickets", horizon="5d")


def test_what_the_audit_leaves_out_is_in_no_batch(helpdesk):
    batch = next(iter(helpdesk.loader(SLOW)))
    assert batch["tickets"].tf.col_names_dict == {stype.categorical: ["topic"]}
    assert "surveys" not in batch.node_types
    assert ("tickets", "survey", "surveys") not in helpdesk.to_pyg().edge_types
    assert ("tickets", "agent", "agents") in helpdesk.to_pyg().edge_types


def test_a_labelled_row_sees_itself_and_only_the_outcomes_that_had_arrived(helpdesk):
    batch = next(iter(helpdesk.loader(SLOW, "val")))
    tickets, outcomes = batch["tickets"], batch["tickets at the horizon"]
    assert (tickets.n_id[: tickets.batch_size] >= 0).all()
    assert "hours" in outcomes.tf.col_names_dict[stype.numerical]
    # Tickets open every 12 hours, so one whose five days have passed is more than ten tickets back.
    assert (tickets.n_id[outcomes.batch] - outcomes.n_id).min() == 11


def test_every_split_has_the_statistics_of_the_training_period(helpdesk):
    def topics(*examples, **options):
        return sorted(
            helpdesk.loader(SLOW, *examples, **options).col_stats["tickets"]["topic"][StatType.COUNT][0]
        )

    assert topics() == topics("test") == ["old 0", "old 1"]
    assert topics(until="2030-01-01") == ["new 0", "new 1", "old 0", "old 1"]


def test_a_frame_of_keys_and_cutoffs_gives_unlabelled_seeds():
    customers = shops.frames()["customers"]
    row = customers["signed_up_at"].arg_max()
    wanted = pl.DataFrame(
        {"customer_id": customers["customer_id"][row], "cutoff": [day(100), datetime(2023, 1, 1)]}
    )
    (batch,) = shops.database().graph().loader(shops.CHURN, wanted)
    assert batch["customers"].n_id[:2].tolist() == [row, -1]
    assert "y" not in batch["customers"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"task": "tickets"}, "Task.from_labels"),
        ({"examples": "vall"}, "Did you mean 'val'"),
        ({"examples": [1, 2]}, "a frame with the key of 'tickets'"),
        ({"examples": pl.DataFrame({"id": [-7]})}, "-7, which is not in table"),
        ({"neighbors": 16}, "`neighbors` is 16"),
        ({"neighbors": [8, -1]}, r"`neighbors\[1\]` is -1. Give a whole number of 1 or more"),
        ({"batch_size": 0}, "`batch_size` is 0"),
        ({"strategy": "last"}, "Unknown strategy"),
    ],
)
def test_bad_arguments_are_named(helpdesk, arguments, message):
    with pytest.raises(reldl.Error, match=message):
        helpdesk.loader(**{"task": SLOW} | arguments)
