"""Each layer gives PyG's own outputs and gradients for the same weights."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from torch_geometric.nn import GatedGraphConv, GATv2Conv, HeteroConv, MessagePassing

import reldl
from reldl.features.graph.context import child_ranges
from reldl.nn.layers.leftovers import remove_generated_files
from tests.nn.blocks import WIDTH, Sampled, randomised, settings_for


def edge_index(block, relation):
    offsets, sources = block.edges[relation]
    return torch.stack([sources, torch.repeat_interleave(offsets.diff())])


def roots(layer, states):
    return {table: root(states[table]) for table, root in zip(layer.hop, layer.roots, strict=True)}


def pyg_summed(layer, states, block, _):
    names, types = layer.pyg_names()
    edges = {name: edge_index(block, r) for r, name in zip(layer.relations, types, strict=True)}
    hetero = HeteroConv(dict(zip(types, layer.convs, strict=True)))
    heard = hetero({names[table]: x for table, x in states.items()}, edges)
    return {table: x + heard[names[table]] for table, x in roots(layer, states).items()}


def pyg_rgcn(layer, states, block, _):
    sizes = [len(x) for x in states.values()]
    starts = dict(zip(states, np.cumsum([0, *sizes]).tolist(), strict=False))
    edges = [
        edge_index(block, r) + torch.tensor([[starts[r.source]], [starts[r.target]]]) for r in layer.relations
    ]
    types = torch.cat([torch.full([x.shape[1]], i) for i, x in enumerate(edges)])
    out = layer.conv(torch.cat(list(states.values())), torch.cat(edges, 1), types)
    return dict(zip(states, out.split(sizes), strict=True))


def pyg_hgt(layer, states, block, _):
    edges = {name: edge_index(block, r) for r, name in zip(layer.relations, layer.edge_types, strict=True)}
    out = layer.conv({layer.node_types[table]: x for table, x in states.items()}, edges)
    return {table: out[layer.node_types[table]] for table in layer.hop}


def pyg_gcn(layer, states, block, sampled):
    """PyG finds the degrees itself, from edges that give each source as many neighbours as it truly has."""
    out = roots(layer, states)
    for relation, conv in zip(layer.relations, layer.convs, strict=True):
        own, x = states[relation.target], states[relation.source]
        degrees = np.ones(len(x), np.int64)
        if not relation.from_children:
            degrees = np.diff(child_ranges(sampled.graph, relation.link, sampled.visits[relation.source]))[
                :, 0
            ]
        others = torch.repeat_interleave(torch.from_numpy(degrees).clamp(min=1)) + len(own)
        edges = [edge_index(block, relation) + torch.tensor([[len(own)], [0]]), others.expand(2, -1)]
        out[relation.target] = (
            out[relation.target] + conv(torch.cat([own, x]), torch.cat(edges, 1))[: len(own)]
        )
    return out


def pyg_han(layer, states, block, _):
    """PyG's semantic attention is a row's own if that row is the only target."""
    out = {}
    for table, rooted in roots(layer, states).items():
        rows, name = [], layer.node_types[table]
        for i in range(block.targets[table])[-4:]:
            x, edges = {name: states[table][i : i + 1]}, {}
            for relation in layer.hop[table]:
                source, kind, _ = layer.edge_types[layer.relations[relation]]
                # Sources go under another name, in case their table is the target's.
                layer.conv.proj[f"from{source}"] = layer.conv.proj[source]
                for weights in (layer.conv.lin_src, layer.conv.lin_dst):
                    weights[f"from{source}__{kind}__{name}"] = weights[f"{source}__{kind}__{name}"]
                x[f"from{source}"], every = states[relation.source], edge_index(block, relation)
                edges[f"from{source}", kind, name] = every[:, every[1] == i] - torch.tensor([[0], [i]])
            rows.append(rooted[i : i + 1] + layer.conv(x, edges)[name])
        out[table] = torch.cat([rooted[: max(block.targets[table] - 4, 0)].detach(), *rows])
    return out


def pyg_ggnn(layer, states, block, _):
    """One step of PyG's, which knows no relations, on sources that their relations have already mapped."""
    step, out = GatedGraphConv(WIDTH, 1), {}
    step.rnn, step.weight.data = layer.conv.rnn, torch.eye(WIDTH)[None]
    for table, into in layer.hop.items():
        nodes, edges = [states[table]], []
        for relation in into:
            edges.append(edge_index(block, relation) + torch.tensor([[sum(map(len, nodes))], [0]]))
            nodes.append(states[relation.source] @ layer.conv.weight[layer.relations[relation]])
        out[table] = step(torch.cat(nodes), torch.cat(edges, 1))
    return out


def own_layer(channels):
    return GATv2Conv(channels, channels // 3, heads=3)


REFERENCES = {"rgcn": pyg_rgcn, "hgt": pyg_hgt, "gcn": pyg_gcn, "han": pyg_han, "ggnn": pyg_ggnn}
REFERENCES |= dict.fromkeys(["sage", "gat", "gin", own_layer], pyg_summed)


def outermost(conv, sampled):
    config = settings_for(conv, heads=3, channels=WIDTH)
    return sampled.layers(config)[0]


@pytest.mark.filterwarnings("ignore:There exist node types")
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("conv", REFERENCES)
def test_layer_equals_pyg(conv, seed):
    sampled = Sampled(seed)
    layer, block = randomised(outermost(conv, sampled)), sampled.blocks[-1]
    assert sum(len(sources) for _, sources in block.edges.values()) > 20
    # HAN's reference is slow, so it does only the last few targets.
    kept = slice(-4 if conv == "han" else None, None)
    ours, theirs = (
        {table: out[table][:count][kept] for table, count in block.targets.items()}
        for out in (
            layer(sampled.states, block, sampled.contexts),
            REFERENCES[conv](layer, sampled.states, block, sampled),
        )
    )
    sampled.assert_same(layer, ours, theirs)


def test_ggnn_has_the_same_weights_at_every_step():
    sampled = Sampled(0, (2, 2, 2))
    assert len(sampled.layers(reldl.GNN(conv="ggnn"))) == 1


# A GPU's layer norm hands on float32, and a CPU's bfloat16.
@pytest.mark.parametrize("given", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("conv", REFERENCES)
def test_layer_works_under_autocast(conv, given):
    sampled = Sampled(1)
    layer, block = outermost(conv, sampled), sampled.blocks[-1]
    with torch.autocast("cpu", torch.bfloat16):
        rough = layer({t: x.to(given) for t, x in sampled.states.items()}, block, sampled.contexts)
    sum(x.sum() for x in rough.values()).backward()
    exact = layer(sampled.states, block, sampled.contexts)
    torch.testing.assert_close(rough, exact, atol=0.15, rtol=0.05, check_dtype=False)


class Generated(MessagePassing):
    def forward(self, x, edge_index):
        # propagate_type: (x: torch.Tensor)
        return self.propagate(edge_index, x=x)


def test_pygs_generated_files_are_removed(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    Generated()
    assert Path(sys.modules[f"{__name__}_Generated_propagate"].__file__).parent == tmp_path
    (tmp_path / "mine_propagate_1.py").touch()
    remove_generated_files()
    assert [x.name for x in tmp_path.rglob("*.py*")] == ["mine_propagate_1.py"]
