"""Attention over all of a seed's sampled rows."""

from collections.abc import Iterable
from itertools import accumulate
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, linear

from reldl.data.schema import Schema
from reldl.features.graph.sampler import Hop, tables_of
from reldl.nn.batch import Batch, States
from reldl.nn.contexts import AGE_WIDTH, ages_in
from reldl.nn.layers.trees import Branches, unroll
from reldl.nn.part import Conv, Settings

_QUERIES = 4
_ROUNDS = 2


class Bucket(NamedTuple):
    """Seeds whose trees are of similar sizes, padded to the largest."""

    tokens: Tensor
    """`[seeds, tokens, channels]`."""
    mask: Tensor
    """`[seeds, 1, tokens]`: minus infinity for padding, otherwise zero."""


class Transformer(Conv):
    """A few queries for each seed read its whole tree, through torch's `TransformerDecoderLayer`.

    A token is `norm(x + table + A age) + hop + relation`, where the last is that which led to the row.
    The queries start as the seed's token plus learnt offsets, and their mean is the result.

    RelGT has such tokens, but there all pairs of them attend to each other. Here, as in the Perceiver,
    only the queries attend, so the cost is linear in the rows and none need be dropped.
    """

    options = ("heads",)
    stored_names: ClassVar = {
        "table_codes": "transformer.tables",
        "hop_codes": "transformer.hops",
        "relation_codes": "transformer.relations",
        "query_offsets": "transformer.offsets",
        "age": "transformer.age",
        "rounds": "transformer.rounds",
        "norm": "transformer.norm",
    }

    def __init__(self, schema: Schema, hops: list[Hop], config: Settings) -> None:
        super().__init__()
        width = config.channels
        (self.entity,) = hops[0]
        self.timed = {table: schema[table].is_timed for table in tables_of(hops[-1])}
        relations = [relation for incoming in hops[-1].values() for relation in incoming]
        self.relation_numbers = {relation: number for number, relation in enumerate([None, *relations])}
        self.table_codes = _codes(len(self.timed), width)
        self.hop_codes = _codes(len(hops) + 1, width)
        self.relation_codes = _codes(len(self.relation_numbers), width)
        self.query_offsets = _codes(_QUERIES, width)
        self.age = nn.Linear(AGE_WIDTH, width, bias=False)
        self.rounds = nn.ModuleList(
            nn.TransformerDecoderLayer(width, config.heads, 2 * width, 0, batch_first=True, norm_first=True)
            for _ in range(_ROUNDS)
        )
        self.norm = nn.LayerNorm(width)

    @classmethod
    def propagation(cls, schema: Schema, hops: list[Hop], config: Settings) -> nn.Module:
        return cls(schema, hops, config)

    def forward(self, states: States, batch: Batch, block_hooks: Iterable[nn.Module] = ()) -> Tensor:
        """`[seeds, channels]`. It takes no edge weights, so the settings give it no hooks."""
        order, buckets = self._buckets(states, batch)
        queries = torch.cat([bucket.tokens[:, :1] for bucket in buckets]) + self.query_offsets
        for layer in self.rounds:
            queries = _decode(layer, queries, buckets)  # type: ignore[arg-type]
        seeds: Tensor = self.norm(queries.mean(1)).index_select(0, order.argsort())
        return seeds

    def _visit_tokens(self, states: States, batch: Batch) -> Tensor:
        """The part of a token that is the same in every tree, for each visit of one table after another."""
        parts = []
        for (table, is_timed), code in zip(self.timed.items(), self.table_codes, strict=True):
            tokens = states[table] + code
            if is_timed:
                tokens = tokens + self.age(ages_in(batch.tables[table].context))
            parts.append(tokens)
        return layer_norm(torch.cat(parts), self.table_codes.shape[1:])

    def _buckets(self, states: States, batch: Batch) -> tuple[Tensor, list[Bucket]]:
        """The seeds by the size of their trees, and their tokens in that order. A seed's own comes first."""
        sizes = [len(states[table]) for table in self.timed]
        starts = dict(zip(self.timed, accumulate(sizes, initial=0), strict=False))
        forest = list(unroll(self.entity, batch.seeds, batch.blocks))
        visits = torch.cat([branches.visits + starts[branches.table] for branches in forest])
        arrivals = torch.cat([self._arrivals(branches) for branches in forest])
        order, indices, paddings = _pad(torch.cat([branches.owners for branches in forest]))
        arrival_codes = (self.hop_codes[:, None] + self.relation_codes).flatten(0, 1)
        tokens = self._visit_tokens(states, batch).index_select(0, visits[indices])
        tokens = tokens.add_(arrival_codes.index_select(0, arrivals[indices]))
        by_bucket = tokens.split([padding.numel() for padding in paddings])
        buckets = [
            Bucket(part.unflatten(0, padding.shape), torch.where(padding, -torch.inf, 0)[:, None])
            for part, padding in zip(by_bucket, paddings, strict=True)
        ]
        return order, buckets

    def _arrivals(self, branches: Branches) -> Tensor:
        """For each row, one number for the hop and the relation by which it was reached."""
        number = branches.hop * len(self.relation_numbers) + self.relation_numbers[branches.relation]
        return torch.full_like(branches.visits, number)


def _codes(count: int, width: int) -> nn.Parameter:
    return nn.Parameter(torch.randn(count, width) / 2)


def _pad(owners: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
    """The seeds by size; the token for each slot of each bucket; and each bucket's `[seeds, slots]` of padding.

    Sizes within a bucket differ less than twofold, which bounds the padding.
    """
    tokens = owners.argsort(stable=True)
    sizes = owners.bincount()
    starts = sizes.cumsum(0) - sizes
    order = sizes.argsort(stable=True)
    _, counts = sizes[order].float().log2().floor().unique_consecutive(return_counts=True)
    indices = []
    paddings = []
    for members in order.split(counts.tolist()):
        slots = torch.arange(int(sizes[members[-1]]), device=owners.device)
        padding = slots >= sizes[members, None]
        indices.append((starts[members, None] + slots * ~padding).flatten())
        paddings.append(padding)
    return order, tokens[torch.cat(indices)], paddings


def _decode(layer: nn.TransformerDecoderLayer, queries: Tensor, buckets: list[Bucket]) -> Tensor:
    """`layer(queries, tokens)`."""
    normed = layer.norm1(queries)
    queries = queries + layer.self_attn(normed, normed, normed)[0]
    queries = queries + _cross_attend(layer.multihead_attn, layer.norm2(queries), buckets)
    decoded: Tensor = queries + layer.linear2(layer.linear1(layer.norm3(queries)).relu())
    return decoded


def _cross_attend(attention: nn.MultiheadAttention, queries: Tensor, buckets: list[Bucket]) -> Tensor:
    """`attention(queries, tokens, tokens)`, with the maps to keys and values applied to the few queries.

    The keys' bias is the same for all tokens, so the softmax cancels it.
    """
    by_head = (attention.num_heads, attention.head_dim)
    query_weight, key_weight, value_weight = attention.in_proj_weight.chunk(3)
    query_bias, _, value_bias = attention.in_proj_bias.chunk(3)
    queries = linear(queries, query_weight, query_bias).unflatten(2, by_head) / attention.head_dim**0.5
    queries = torch.einsum("sqhd,hdc->sqhc", queries, key_weight.unflatten(0, by_head)).flatten(1, 2)
    by_bucket = queries.split([len(bucket.mask) for bucket in buckets])
    means = [
        torch.baddbmm(bucket.mask, part, bucket.tokens.mT).softmax(2) @ bucket.tokens
        for part, bucket in zip(by_bucket, buckets, strict=True)
    ]
    mean_tokens = torch.cat(means).unflatten(1, (-1, attention.num_heads))
    values = torch.einsum("sqhc,hdc->sqhd", mean_tokens, value_weight.unflatten(0, by_head))
    attended: Tensor = attention.out_proj(values.flatten(2) + value_bias)
    return attended
