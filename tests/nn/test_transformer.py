"""The transformer is torch's own, run on each seed's tree alone."""

import pytest
import torch
from torch.nn.functional import layer_norm

import reldl
from reldl.nn.layers.transformer import Transformer
from tests.nn.blocks import WIDTH, Sampled, randomised


def paths(blocks, table, visit, hop=0, came=None):
    yield table, visit, hop, came
    for relation, (offsets, sources) in blocks[hop].edges.items() if hop < len(blocks) else ():
        back = came and came.link == relation.link and came.from_children and not relation.from_children
        if relation.target == table and not back:
            for source in sources[offsets[visit] : offsets[visit + 1]].tolist():
                yield from paths(blocks, relation.source, source, hop + 1, relation)


def alone(model, sampled, seed):
    tokens = []
    for table, visit, hop, relation in paths(sampled.blocks, "t0", seed):
        x = sampled.states[table][visit] + model.table_codes[list(model.timed).index(table)]
        if sampled.graph.schema[table].is_timed:
            x = x + model.age(sampled.contexts[table][visit, -11:])
        tokens.append(
            layer_norm(x, [WIDTH])
            + model.hop_codes[hop]
            + model.relation_codes[model.relation_numbers[relation]]
        )
    x = tokens[0] + model.query_offsets
    for layer in model.rounds:
        x = layer(x, torch.stack(tokens))
    return model.norm(x.mean(0)), len(tokens)


@pytest.mark.parametrize(("seed", "neighbors"), [(0, (4, 3)), (1, (2, 1, 2)), (2, (9,)), (3, (3, 2))])
def test_it_equals_torch_on_each_tree(seed, neighbors):
    sampled = Sampled(seed, neighbors)
    config = reldl.GNN(conv="transformer", channels=WIDTH, heads=3)
    model = randomised(Transformer(sampled.graph.schema, sampled.hops, config))
    theirs, sizes = zip(*(alone(model, sampled, x) for x in sampled.seeds.tolist()), strict=True)
    assert max(sizes) > 2 * min(sizes)
    ours = model(sampled.states, sampled.batch)
    sampled.assert_same(model, {"seeds": ours}, {"seeds": torch.stack(theirs)})
