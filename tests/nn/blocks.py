"""Samples of random databases, as the layers take them."""

from functools import cache

import numpy as np
import torch

import reldl
from reldl.features.graph.build import graph_of
from reldl.features.graph.context import Context
from reldl.features.graph.sampler import Block, Sampler, seed_visits
from reldl.nn.batch import Batch, TableBatch
from reldl.nn.layers import CONVS
from reldl.utils.times import DAY, to_instant
from tests.random_databases import day, random_database

WIDTH = 12


@cache
def random_graph(seed):
    frames, schema = random_database(seed)
    return graph_of(reldl.connect(frames, schema=schema).snapshot())


class Sampled:
    """Every entity at a cutoff of its own, with random states."""

    def __init__(self, seed, neighbors=(4, 3)):
        self.graph = graph = random_graph(seed)
        sampler, rows = Sampler(graph, "t0", neighbors), np.arange(len(graph.nodes["t0"]))
        sample = sampler.sample(seed_visits(graph.nodes["t0"], rows, to_instant(day(0)) + rows * 2 * DAY))
        self.hops, self.visits, self.seeds = sampler.hops, sample.visits, torch.from_numpy(sample.seeds)
        self.blocks = [
            Block(block.targets, {r: tuple(map(torch.from_numpy, x)) for r, x in block.edges.items()})
            for block in sample.blocks
        ]
        self.contexts = {t: torch.from_numpy(Context(graph, t, DAY)(x)) for t, x in self.visits.items()}
        torch.manual_seed(seed)
        self.states = {t: torch.randn(len(x), WIDTH, requires_grad=True) for t, x in self.visits.items()}

    @property
    def batch(self):
        tables = {table: TableBatch(None, None, context) for table, context in self.contexts.items()}
        return Batch(tables, self.blocks, self.seeds, None)

    def layers(self, config):
        return config.conv_type.for_hops(self.graph.schema, self.hops, config)

    def assert_same(self, module, ours, theirs):
        """Both dicts of tensors are equal, and so are their gradients for the states and the weights."""
        probes = {name: torch.randn_like(x) for name, x in theirs.items()}

        def results(out):
            loss = sum((out[name] * probe).sum() for name, probe in probes.items())
            inputs = [*self.states.values(), *module.parameters()]
            return out, torch.autograd.grad(loss, inputs, materialize_grads=True)

        torch.testing.assert_close(results(ours), results(theirs), atol=3e-4, rtol=3e-4)


def settings_for(conv, heads, **options):
    """A GNN with this layer, and with few heads or bases if it has any."""
    small = {"heads": heads, "bases": 2}
    read = CONVS[conv].options if isinstance(conv, str) else ()
    return reldl.GNN(conv=conv, **{option: small[option] for option in read}, **options)


def randomised(module):
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    return module
