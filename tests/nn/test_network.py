"""Every layer, in a whole network on awkward databases."""

import copy

import numpy as np
import polars as pl
import pytest
import torch
from torch_geometric.nn import GATConv

import reldl
from reldl.features.graph.sampler import seed_visits
from reldl.models.scoring.fitted_gnn import FittedGNN, NetworkContext
from reldl.models.training.process_group import ProcessGroup
from reldl.models.training.state import State
from reldl.nn.layers import CONVS
from reldl.utils.times import DAY, to_instant
from tests.nn.blocks import randomised, settings_for
from tests.random_databases import day, random_database

ALL = [*CONVS, pytest.param(GATConv((-1, -1), 4, heads=2), id="own")]


def odd_names():
    frames, schema = random_database(0)
    names = dict(zip(frames, ["type", "s.t", "a__b", "items", "é 1"], strict=False))
    for table in schema.values():
        table["foreign_keys"] = {column: names[x] for column, x in table["foreign_keys"].items()}
    return {names[x]: y for x, y in frames.items()}, {names[x]: y for x, y in schema.items()}


def no_links():
    frames, schema = random_database(0)
    alone = schema["t0"] | {"foreign_keys": {}, "keep": ["size", "colour"]}
    return {"t0": frames["t0"].drop("^link.$")}, {"t0": alone}


def no_events():
    frames, schema = random_database(1)
    return frames | {"t1": frames["t1"].with_columns(pl.col("at").dt.offset_by("1y"))}, schema


@pytest.fixture(
    scope="module", params=[(odd_names, 3), (no_links, 2), (no_events, 1)], ids=lambda x: x[0].__name__
)
def database(request):
    make, depth = request.param
    frames, schema = make()
    return reldl.connect(frames, schema=schema).snapshot(), next(iter(frames)), depth


@pytest.fixture(params=ALL)
def case(request, database):
    """A network, and a function from places among eight seeds to their batch."""
    snapshot, entity, depth = database
    config = settings_for(request.param, heads=2, channels=8, neighbors=(3, 2, 2)[:depth])
    features = np.random.default_rng(0).normal(size=(8, 3)).astype(np.float32)
    torch.manual_seed(0)
    context = NetworkContext(snapshot.schema, entity, 2, DAY, 0, torch.device("cpu"))
    gnn = FittedGNN.untrained(context, config, snapshot, to_instant(day(40)), features)
    loader, rows = gnn.loader(snapshot), np.arange(8)
    # The first cutoffs lie before all events, and the rest share visits.
    seeds = seed_visits(loader.sampler.graph.nodes[entity], rows, to_instant(day(-1)) + (rows > 1) * 30 * DAY)
    return gnn.network.eval(), lambda places=rows: loader.batch(seeds[places], features[places])


def test_a_seed_is_represented_alike_in_any_batch(case):
    network, batch = case
    together = randomised(network).represent(batch())
    assert together.shape == (8, network.width) == (8, 16)
    assert together[2:, :8].std(0).max() > 1e-3
    torch.testing.assert_close(network(batch()), network.head(together))
    alone = torch.cat([network.represent(batch([i])) for i in range(8)])
    torch.testing.assert_close(alone, together, atol=2e-5, rtol=0)


def test_it_trains_under_autocast(case):
    network, batch = case
    with torch.autocast("cpu", torch.bfloat16):
        rough = network(batch())
    rough.sum().backward()
    assert all(x.grad.isfinite().all() for x in network.parameters() if x.grad is not None)
    torch.testing.assert_close(rough.float(), network(batch()), atol=0.05, rtol=0)


def test_copies_are_equal_and_share_no_weights(case):
    cloudpickle = pytest.importorskip("cloudpickle")
    network, batch = case
    for other in copy.deepcopy(network), cloudpickle.loads(cloudpickle.dumps(network)):
        torch.testing.assert_close(other(batch()), network(batch()))
        # A model file cannot hold one tensor under two names.
        weights = [x for each in (network, other) for x in each.state_dict().values() if x.numel()]
        assert len({x.data_ptr() for x in weights}) == len(weights)


def test_it_learns_in_a_team_though_batches_leave_weights_unused(case, process_group):
    network, batch = case
    state, forward, before = (
        State(network, network.config),
        ProcessGroup(size=2).averaging(network),
        network(batch()),
    )
    for places in [0], np.arange(8), [1], np.arange(8):
        state.descend(forward(batch(places)).sum())
    assert network(batch()).sum() < before.sum()
