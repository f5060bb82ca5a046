"""Softmax attention over the messages that reach a row."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from reldl.features.graph.graph import Relation
from reldl.nn.layers.layer import edge_targets


class Messages(NamedTuple):
    """One for each edge of a relation."""

    targets: Tensor | None
    """None if each target has exactly one, in order, which spares all gathering and scattering."""
    scores: Tensor
    """`[edges, heads]`."""
    values: Tensor
    """`[edges, channels]`, head after head."""


def targets_of(relation: Relation, offsets: Tensor, sources: Tensor) -> Tensor | None:
    """A relation's `Messages.targets`."""
    if not relation.from_children and len(sources) == len(offsets) - 1:
        return None
    return edge_targets(offsets, sources)


def attended(messages: list[Messages], like: Tensor) -> Tensor:
    """For each target and head, the values weighed by the softmax of their scores; zero if it gets none."""
    # Under autocast too, long sums need all their digits.
    total = torch.zeros_like(like, dtype=torch.float32)
    if not messages:
        return total
    in_order = torch.arange(len(like), device=like.device)
    all_targets = torch.cat([in_order if group.targets is None else group.targets for group in messages])
    all_scores = torch.cat([group.scores for group in messages]).float()
    all_shares = _softmax_by_target(all_scores, all_targets, len(like))
    sizes = [len(group.scores) for group in messages]
    for group, shares in zip(messages, all_shares.split(sizes), strict=True):
        by_head = group.values.unflatten(1, (shares.shape[1], -1))
        weighed = (by_head * shares[:, :, None]).flatten(1)
        if group.targets is None:
            total.add_(weighed)
        else:
            total.index_add_(0, group.targets, weighed)
    return total


def _softmax_by_target(scores: Tensor, targets: Tensor, count: int) -> Tensor:
    zeros = scores.new_zeros(count, scores.shape[1])
    index = targets[:, None].expand_as(scores)
    peaks = zeros.scatter_reduce(0, index, scores.detach(), "amax", include_self=False)
    weights = (scores - peaks.index_select(0, targets)).exp()
    return weights / zeros.index_add(0, targets, weights).index_select(0, targets)


def additively_attended(
    own: Tensor,
    neighbors: Tensor,
    own_weight: Tensor,
    neighbor_weight: Tensor,
    offsets: Tensor,
    sources: Tensor,
) -> Tensor:
    """GAT's `sum_j softmax_j(leaky_relu(u . x_i + v . x_j)) x_j`. The weights `u` and `v` are `[1, heads, d]`."""
    targets = edge_targets(offsets, sources)
    own_scores = own @ torch.block_diag(*own_weight[0]).T
    neighbor_scores = neighbors @ torch.block_diag(*neighbor_weight[0]).T
    scores = leaky_relu(own_scores.index_select(0, targets) + neighbor_scores.index_select(0, sources), 0.2)
    return attended([Messages(targets, scores, neighbors.index_select(0, sources))], own)
