"""Learned structure, and the penalties that it adds to the loss."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from torch import nn
from torch_geometric.nn import GraphConv

import reldl
from reldl.features.graph.sampler import Block
from reldl.models.training.process_group import ProcessGroup
from reldl.nn.layers.layer import WeightedBlock
from reldl.nn.penalties import WithPenalties, add_to_loss
from reldl.nn.structure import Gates
from tests.nn.blocks import WIDTH, Sampled, randomised

LEARNED = reldl.GNN(structure="learned", channels=16, aggregates=0, max_steps=100, learning_rate=0.02)
CONVS = ["sage", "rgcn", "gcn", "gin", "ggnn"]


def weights_heard(model, db, source):
    """The weights of the edges from `source` that the seeds hear, and the row at the far end of each."""
    network, seen = model._fitted.ensemble.members["network"].gnn.network, []
    network.register_forward_pre_hook(lambda _, given: seen.extend(given))
    network.block_hooks[0].gates[-1].register_forward_hook(lambda *found: seen.append(found[-1]))
    model.predict(db)
    part, block = seen[0].tables[source], seen[1]
    (relation,) = (x for x in block.weights if x.source == source and x.link.name != "(neighbour)")
    assert part.places is None
    return block.weights[relation], part.frame[block.edges[relation][1]]


@pytest.fixture(scope="module")
def readings():
    """Sound readings tell a machine's label, and the rest are noise."""
    random, machine = np.random.default_rng(0), np.arange(600).repeat(8)
    sound, hot = random.random(len(machine)) < 0.4, random.random(600) < 0.5
    value = sound * (2.0 * hot[machine] - 1) + random.normal(size=len(machine))
    frames = {
        "machines": pl.DataFrame({"id": np.arange(600), "hot": hot}),
        "readings": pl.DataFrame({"machine": machine, "sound": 2.0 * sound - 1, "value": value}),
    }
    return reldl.connect(frames, schema={"readings": {"time": None, "foreign_keys": {"machine": "machines"}}})


@pytest.mark.parametrize("conv", CONVS)
@pytest.mark.slow
def test_noise_edges_are_pruned_and_the_rest_stay(readings, conv):
    model = reldl.fit(
        readings, "machines.hot", model=replace(LEARNED, conv=conv, neighbors=(8,), sparsity=0.1)
    )
    weights, rows = weights_heard(model, readings, "readings")
    sound = rows.get_col_feat("sound")[:, 0] > 0
    assert (weights[~sound] == 0).float().mean() > 0.8 and weights[sound].mean() > 0.4
    assert model.evaluate()["auroc"] > 0.9


@pytest.mark.slow
def test_it_is_the_penalties_that_prune(readings):
    model = reldl.fit(
        readings, "machines.hot", model=replace(LEARNED, neighbors=(8,), sparsity=0, smoothness=0)
    )
    assert (weights_heard(model, readings, "readings")[0] == 0).float().mean() < 0.3


@pytest.mark.slow
def test_built_edges_to_distant_rows_are_pruned():
    """The label compares a row with the three that share its place. Its other neighbours say nothing."""
    random, place = np.random.default_rng(0), np.arange(300).repeat(4)
    income = random.normal(size=1200) + 2.5 * random.normal(size=300)[place]
    frame = pl.DataFrame(
        {"id": range(1200), "place": random.normal(size=(300, 12))[place].tolist(), "income": income}
    )
    labels = frame.select("id", label=income > np.bincount(place, income)[place] / 4)
    frames = {"people": frame, "notes": pl.DataFrame({"note": ["a second table"]})}
    db = reldl.connect(frames, schema={"people": {"nearest": {"columns": "place", "k": 8}}})
    model = reldl.fit(
        db, reldl.Task.from_labels(labels, entity="people"), model=replace(LEARNED, max_steps=150)
    )
    weights, edges = weights_heard(model, db, "nearest people")
    near = (similarity := edges.get_col_feat("(similarity)")[:, 0]) > similarity.quantile(5 / 8)
    assert (weights[~near] == 0).float().mean() > 0.7 and weights[near].mean() > 0.7


@pytest.mark.parametrize("conv", CONVS)
def test_an_edge_of_weight_zero_is_no_edge_and_one_of_weight_one_is_whole(conv):
    sample = Sampled(0)
    (layer, *_), block = (
        sample.layers(reldl.GNN(conv=conv, channels=WIDTH)),
        sample.blocks[-1],
    )
    kept, fewer = {x: torch.rand(len(sources)) < 0.5 for x, (_, sources) in block.edges.items()}, {}
    for relation, (offsets, sources) in block.edges.items():
        fewer[relation] = torch.cat([offsets[:1], kept[relation].cumsum(0)])[offsets], sources[kept[relation]]
    weighted = WeightedBlock(block.targets, block.edges, {x: y.float() for x, y in kept.items()})
    sample.assert_same(
        layer, *(layer(sample.states, x, sample.contexts) for x in (weighted, Block(block.targets, fewer)))
    )


def test_smoothness_costs_only_where_kept_edges_join_unlike_states():
    sample = Sampled(0)
    gates = Gates(sample.hops[-1], replace(LEARNED, channels=WIDTH, sparsity=0, smoothness=1))

    def penalty(states):
        return WithPenalties(lambda x: gates(x, sample.blocks[-1]))(states)[1].item()

    assert penalty(sample.states) > 0.5
    assert penalty({x: torch.ones_like(y) for x, y in sample.states.items()}) == pytest.approx(0, abs=1e-6)
    for score in gates.scores:
        nn.init.constant_(score.out.bias, -50)
    assert penalty(sample.states) == 0


def test_a_team_trains_weights_that_only_a_penalty_uses(process_group):
    class Side(nn.Module):
        def __init__(self):
            super().__init__()
            self.main, self.side = nn.Linear(2, 1), nn.Linear(2, 1)

        def forward(self, x):
            add_to_loss(self.side(x).sum())
            return self.main(x)

    forward = ProcessGroup(size=2).averaging(WithPenalties(network := randomised(Side())))
    for _ in range(2):
        outputs, penalty = forward(torch.ones(3, 2))
        (outputs.sum() + penalty).backward()
    assert network.side.bias.grad.item() == 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"conv": x}, "sage, rgcn") for x in ("gat", "hgt", "han", "transformer", GraphConv(16, 16))),
        ({"structure": "learnt"}, "learned"),
        ({"sparsity": -1}, "`sparsity`"),
        ({"smoothness": "much"}, "`smoothness`"),
    ],
)
def test_bad_settings_are_errors(options, message):
    with pytest.raises(reldl.Error, match=message):
        replace(LEARNED, **options)
