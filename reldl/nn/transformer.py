"""Attention over all of a seed's sampled rows."""

from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, linear

from reldl.data.schema import Schema
from reldl.features.graph.sampler import Block, Hop, tables_of
from reldl.nn.config import GNN
from reldl.nn.contexts import AGE_WIDTH, ages_in
from reldl.nn.layers.layer import Contexts, States
from reldl.nn.trees import unroll

_QUERIES, _ROUNDS = 4, 2


class Bucket(NamedTuple):
    """Seeds whose trees are of similar sizes, padded to the largest."""

    tokens: Tensor
    """`[seeds, tokens, channels]`."""
    mask: Tensor
    """`[seeds, 1, tokens]`: minus infinity for padding, otherwise zero."""


class Transformer(nn.Module):
    """A few queries for each seed read its whole tree, through torch's `TransformerDecoderLayer`.

    A token is `norm(x + table + A age) + hop + relation`, where the last is that which led to the row.
    The queries start as the seed's token plus learnt offsets, and their mean is the result.

    RelGT has such tokens, but there all pairs of them attend to each other. Here, as in the Perceiver,
    only the queries attend, so the cost is linear in the rows and none need be dropped.
    """

    def __init__(self, schema: Schema, hops: list[Hop], config: GNN) -> None:
        super().__init__()
        width, (self.entity,) = config.channels, hops[0]
        self.timed = {table: schema[table].is_timed for table in tables_of(hops[-1])}
        self.numbers = {r: i for i, r in enumerate([None, *(r for into in hops[-1].values() for r in into)])}
        self.tables, self.hops, self.relations, self.offsets = (
            nn.Parameter(torch.randn(count, width) / 2)
            for count in (len(self.timed), len(hops) + 1, len(self.numbers), _QUERIES)
        )
        self.age = nn.Linear(AGE_WIDTH, width, bias=False)
        self.rounds = nn.ModuleList(
            nn.TransformerDecoderLayer(width, config.heads, 2 * width, 0, batch_first=True, norm_first=True)
            for _ in range(_ROUNDS)
        )
        self.norm = nn.LayerNorm(width)

    def forward(
        self, states: States, blocks: list[Block[Tensor]], contexts: Contexts, seeds: Tensor
    ) -> Tensor:
        """`[seeds, channels]`."""
        order, buckets = self._buckets(states, blocks, contexts, seeds)
        x = torch.cat([bucket.tokens[:, :1] for bucket in buckets]) + self.offsets
        for layer in self.rounds:
            x = _decoded(layer, x, buckets)  # type: ignore[arg-type]
        out: Tensor = self.norm(x.mean(1)).index_select(0, order.argsort())
        return out

    def _rows(self, states: States, contexts: Contexts) -> Tensor:
        """The part of a token that is the same in every tree, for each visit of one table after another."""
        parts = [
            states[table] + code + (self.age(ages_in(contexts[table])) if timed else 0)
            for (table, timed), code in zip(self.timed.items(), self.tables, strict=True)
        ]
        return layer_norm(torch.cat(parts), self.tables.shape[1:])

    def _buckets(
        self, states: States, blocks: list[Block[Tensor]], contexts: Contexts, seeds: Tensor
    ) -> tuple[Tensor, list[Bucket]]:
        """The seeds by the size of their trees, and their tokens in that order. A seed's own comes first."""
        starts = dict(
            zip(self.timed, accumulate((len(states[x]) for x in self.timed), initial=0), strict=False)
        )
        trees = list(unroll(self.entity, seeds, blocks))
        rows = torch.cat([x.visits + starts[x.table] for x in trees])
        ways = torch.cat(
            [torch.full_like(x.visits, x.hop * len(self.numbers) + self.numbers[x.relation]) for x in trees]
        )
        order, places, paddings = _padded(torch.cat([x.owners for x in trees]))
        codes = (self.hops[:, None] + self.relations).flatten(0, 1)
        tokens = self._rows(states, contexts).index_select(0, rows[places])
        tokens = tokens.add_(codes.index_select(0, ways[places]))
        return order, [
            Bucket(x.unflatten(0, padding.shape), torch.where(padding, -torch.inf, 0)[:, None])
            for x, padding in zip(tokens.split([x.numel() for x in paddings]), paddings, strict=True)
        ]


def _padded(owners: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
    """The seeds by size; the token for each slot of each bucket; and each bucket's `[seeds, slots]` of padding.

    Sizes within a bucket differ less than twofold, which bounds the padding.
    """
    tokens, sizes = owners.argsort(stable=True), owners.bincount()
    starts, order = sizes.cumsum(0) - sizes, sizes.argsort(stable=True)
    _, counts = sizes[order].float().log2().floor().unique_consecutive(return_counts=True)
    places, paddings = [], []
    for members in order.split(counts.tolist()):
        slots = torch.arange(int(sizes[members[-1]]), device=owners.device)
        paddings.append(slots >= sizes[members, None])
        places.append((starts[members, None] + slots * ~paddings[-1]).flatten())
    return order, tokens[torch.cat(places)], paddings


def _decoded(layer: nn.TransformerDecoderLayer, x: Tensor, buckets: list[Bucket]) -> Tensor:
    """`layer(x, tokens)`."""
    normed = layer.norm1(x)
    x = x + layer.self_attn(normed, normed, normed)[0]
    x = x + _read(layer.multihead_attn, layer.norm2(x), buckets)
    out: Tensor = x + layer.linear2(layer.linear1(layer.norm3(x)).relu())
    return out


def _read(attention: nn.MultiheadAttention, x: Tensor, buckets: list[Bucket]) -> Tensor:
    """`attention(x, tokens, tokens)`, with the maps to keys and values applied on the side of the few queries.

    The keys' bias is the same for all tokens, so the softmax cancels it.
    """
    heads = attention.num_heads, attention.head_dim
    (query, key, value), biases = attention.in_proj_weight.chunk(3), attention.in_proj_bias.chunk(3)
    queries = linear(x, query, biases[0]).unflatten(2, heads) / attention.head_dim**0.5
    queries = torch.einsum("sqhd,hdc->sqhc", queries, key.unflatten(0, heads)).flatten(1, 2)
    means = [
        torch.baddbmm(mask, part, tokens.mT).softmax(2) @ tokens
        for part, (tokens, mask) in zip(queries.split([len(x.mask) for x in buckets]), buckets, strict=True)
    ]
    read = torch.einsum(
        "sqhc,hdc->sqhd", torch.cat(means).unflatten(1, (-1, heads[0])), value.unflatten(0, heads)
    )
    out: Tensor = attention.out_proj(read.flatten(2) + biases[2])
    return out
