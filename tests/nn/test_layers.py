"""Each layer gives PyG's own outputs and gradients for the same weights."""

import numpy as np
import pytest
import torch

import reldl
from reldl.graph.build import graph_of
from reldl.graph.sampler import Block, Sampler, seed_visits
from reldl.nn.layers import LAYERS
from reldl.times import to_instant
from tests.random_databases import day, random_database


def edge_index(block, relation):
    offsets, sources = block.edges[relation]
    return torch.stack([sources, torch.repeat_interleave(offsets.diff())])


def pyg_sage(layer, states, block):
    out = {table: root(states[table]) for table, root in zip(layer.hop, layer.roots, strict=True)}
    for relation, conv in zip(layer.relations, layer.convs, strict=True):
        pair = states[relation.source], states[relation.target]
        out[relation.target] = out[relation.target] + conv(pair, edge_index(block, relation))
    return out


def pyg_rgcn(layer, states, block):
    sizes = [len(x) for x in states.values()]
    starts = dict(zip(states, np.cumsum([0, *sizes]).tolist(), strict=False))
    edges = [
        edge_index(block, r) + torch.tensor([[starts[r.source]], [starts[r.target]]]) for r in layer.relations
    ]
    types = torch.cat([torch.full([x.shape[1]], i) for i, x in enumerate(edges)])
    out = layer.conv(torch.cat(list(states.values())), torch.cat(edges, 1), types)
    return dict(zip(states, out.split(sizes), strict=True))


def pyg_hgt(layer, states, block):
    edges = {name: edge_index(block, r) for r, name in zip(layer.relations, layer.edge_types, strict=True)}
    out = layer.conv({layer.names[table]: x for table, x in states.items()}, edges)
    return {table: out[layer.names[table]] for table in layer.hop}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("conv", "reference"), [("sage", pyg_sage), ("rgcn", pyg_rgcn), ("hgt", pyg_hgt)])
def test_layer_equals_pyg(conv, reference, seed):
    frames, schema = random_database(seed)
    graph = graph_of(reldl.connect(frames, schema=schema).snapshot())
    rows = np.arange(frames["t0"].height)
    sampler = Sampler(graph, "t0", [4, 3])
    sample = sampler.sample(
        seed_visits(graph.nodes["t0"], rows, to_instant(day(0)) + rows * 2 * 86_400_000_000)
    )
    outer = sample.blocks[-1]
    block = Block(outer.targets, {r: tuple(map(torch.from_numpy, x)) for r, x in outer.edges.items()})
    torch.manual_seed(seed)
    layer = LAYERS[conv](sampler.hops[-1], reldl.GNN(conv=conv, channels=12, heads=3, bases=2))
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    states = {table: torch.randn(len(x), 12, requires_grad=True) for table, x in sample.visits.items()}
    probes = {table: torch.randn(count, 12) for table, count in block.targets.items()}

    def results(out):
        out = {table: out[table][:count] for table, count in block.targets.items()}
        loss = sum((out[table] * probe).sum() for table, probe in probes.items())
        return out, torch.autograd.grad(loss, [*states.values(), *layer.parameters()], materialize_grads=True)

    assert sum(len(sources) for _, sources in block.edges.values()) > 20
    torch.testing.assert_close(
        results(layer(states, block)), results(reference(layer, states, block)), atol=2e-4, rtol=1e-4
    )
