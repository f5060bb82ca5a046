from collections import Counter
from datetime import datetime

import numpy as np
import polars as pl
import pytest

import reldl
from reldl.features.graph.build import graph_of, time_order
from reldl.features.graph.sampler import Sampler, seed_visits
from reldl.features.graph.walk import ALONE, NODE, REACH, distinct
from reldl.utils.times import to_datetime, to_instant
from tests import shops
from tests.random_databases import day, random_database, row_times


def visible_neighbours(frames, times, relation, key, cutoff):
    """The reference: scan the whole source table."""
    link = relation.link
    if times[relation.target][key] >= cutoff:
        return []
    pairs = frames[link.child].select("id", link.columns[0]).rows()
    if relation.from_children:
        linked = [child for child, parent in pairs if parent == key]
    else:
        linked = [parent for child, parent in pairs if child == key]
    return [x for x in linked if times[relation.source].get(x, datetime.max) < cutoff]


@pytest.mark.parametrize("strategy", ["recent", "uniform"])
@pytest.mark.parametrize("seed", range(20))
def test_sampler_agrees_with_brute_force(seed, strategy):
    frames, schema = random_database(seed)
    times, random = row_times(frames, schema), np.random.default_rng(seed)
    graph = graph_of(reldl.connect(frames, schema=schema).snapshot())
    neighbors = random.integers(1, 6, random.integers(1, 4)).tolist()
    rows = random.integers(0, frames["t0"].height, 8)
    cutoffs = np.array([to_instant(day(int(x))) for x in random.choice([5, 20, 35], 8)])
    sample = Sampler(graph, "t0", neighbors, strategy, seed).sample(
        seed_visits(graph.nodes["t0"], rows, cutoffs)
    )

    def key(table, visit):
        nodes = graph.nodes[table]
        return frames[table]["id"][int(nodes.rows[visit[NODE]])] if visit[NODE] < len(nodes) else None

    for row, cutoff, place in zip(rows, cutoffs, sample.seeds, strict=True):
        asked = frames["t0"]["id"][int(row)]
        assert key("t0", sample.visits["t0"][place]) == (
            asked if times["t0"][asked] < to_datetime(cutoff) else None
        )

    for block, k in zip(sample.blocks, neighbors, strict=True):
        for relation, (offsets, sources) in block.edges.items():
            assert len(offsets) == block.targets[relation.target] + 1
            for i, visit in enumerate(sample.visits[relation.target][: len(offsets) - 1]):
                heard = sample.visits[relation.source][sources[offsets[i] : offsets[i + 1]]]
                if visit[REACH] == ALONE:
                    assert len(heard) == 0
                    continue
                expected = visible_neighbours(
                    frames, times, relation, key(relation.target, visit), to_datetime(visit[1])
                )
                found, when = [key(relation.source, x) for x in heard], times[relation.source]
                assert (heard[:, 1] == visit[1]).all()
                assert len(set(found)) == len(found) == min(k, len(expected))
                assert set(found) <= set(expected)
                if strategy == "recent":
                    assert sorted(map(when.get, found)) == sorted(map(when.get, expected))[-k:]
                # Only a row that ties with an unpicked one may lose its links.
                unpicked = {when[x] for x in set(expected) - set(found)}
                assert all(
                    when[x] in unpicked for x, v in zip(found, heard, strict=True) if v[REACH] == ALONE
                )


def hub(children):
    frames = {
        "hubs": pl.DataFrame({"id": [1]}),
        "spokes": pl.DataFrame({"hub": [1] * children, "at": [day(i + 0.5) for i in range(children)]}),
    }
    schema = {"hubs": {"primary_key": "id"}, "spokes": {"foreign_keys": {"hub": "hubs"}, "time": "at"}}
    graph = graph_of(reldl.connect(frames, schema=schema).snapshot())
    return graph, seed_visits(graph.nodes["hubs"], np.array([0]), np.array([to_instant(day(10))]))


def test_uniform_sampling_is_even_and_follows_its_seed():
    graph, seeds = hub(15)

    def draw(seed):
        return Sampler(graph, "hubs", [3], "uniform", seed).sample(seeds).visits["spokes"][:, NODE].tolist()

    counts = Counter(node for seed in range(1000) for node in draw(seed))
    assert sorted(counts) == list(range(10))
    assert 250 < min(counts.values()) <= max(counts.values()) < 350
    assert draw(7) == draw(7)


def test_equal_seeds_share_one_visit():
    graph, seeds = hub(5)
    sample = Sampler(graph, "hubs", [8, 8]).sample(np.repeat(seeds, 4, axis=0))
    assert sample.seeds.tolist() == [0] * 4
    assert {table: len(visits) for table, visits in sample.visits.items()} == {"hubs": 1, "spokes": 5}


@pytest.mark.parametrize("count", [0, 1, 5000])
def test_distinct_keeps_first_appearances(count):
    rows = np.random.default_rng(0).integers(-3, 12, count) << 40
    kept, places = distinct(rows)
    assert kept.tolist() == list(dict.fromkeys(rows.tolist()))
    assert (kept[places] == rows).all()


def test_entities_at_one_cutoff_share_their_common_neighbours():
    graph = graph_of(shops.database().snapshot())
    rows = np.arange(400)
    seeds = seed_visits(graph.nodes["customers"], rows, np.full(400, to_instant("2023-12-01")))
    sample = Sampler(graph, "customers", [16, 8, 1]).sample(seeds)
    (heard,) = (x for relation, (_, x) in sample.blocks[-1].edges.items() if relation.source == "products")
    assert len(heard) > 20 * len(sample.visits["products"])
    assert len(set(sample.visits["products"][:, NODE])) == len(sample.visits["products"])


@pytest.mark.parametrize("stored_in_order", [True, False])
@pytest.mark.parametrize("distinct_times", [1, 4, 100, 10**6])
def test_nodes_are_in_order_of_time_and_then_fingerprint(distinct_times, stored_in_order):
    random = np.random.default_rng(0)
    times, prints = (
        random.integers(distinct_times, size=1000),
        random.integers(2**64, size=1000, dtype=np.uint64),
    )
    times = np.sort(times) if stored_in_order else times
    assert time_order(times, prints).tolist() == np.lexsort([prints, times]).tolist()
