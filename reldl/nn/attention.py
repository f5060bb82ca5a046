"""Softmax attention over what a row hears."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu

from reldl.features.graph.graph import Relation


class Messages(NamedTuple):
    """One for each edge of a relation."""

    targets: Tensor | None
    """None if each target has exactly one, in order, which spares all gathering and scattering."""
    scores: Tensor
    """`[edges, heads]`."""
    values: Tensor
    """`[edges, channels]`, head after head."""


def targets_of(relation: Relation, offsets: Tensor, sources: Tensor) -> Tensor | None:
    if not relation.from_children and len(sources) == len(offsets) - 1:
        return None
    return torch.repeat_interleave(offsets.diff(), output_size=len(sources))


def attended(messages: list[Messages], like: Tensor) -> Tensor:
    """For each target and head, the values weighed by the softmax of their scores; zero if it hears none."""
    # Under autocast too, long sums need all their digits.
    total = torch.zeros_like(like, dtype=torch.float32)
    if not messages:
        return total
    every = torch.arange(len(like), device=like.device)
    index = torch.cat([every if x.targets is None else x.targets for x in messages])
    scores = torch.cat([x.scores for x in messages]).float()
    zeros = scores.new_zeros(len(like), scores.shape[1])
    peaks = zeros.scatter_reduce(
        0, index[:, None].expand_as(scores), scores.detach(), "amax", include_self=False
    )
    raised = (scores - peaks.index_select(0, index)).exp()
    shares = raised / zeros.index_add(0, index, raised).index_select(0, index)
    for (targets, _, values), share in zip(
        messages, shares.split([len(x.scores) for x in messages]), strict=True
    ):
        weighed = (values.unflatten(1, (share.shape[1], -1)) * share[:, :, None]).flatten(1)
        total = total.add_(weighed) if targets is None else total.index_add_(0, targets, weighed)
    return total


def additively_attended(
    own: Tensor, x: Tensor, of_own: Tensor, of_x: Tensor, offsets: Tensor, sources: Tensor
) -> Tensor:
    """GAT's `sum_j softmax_j(leaky_relu(of_own . own_i + of_x . x_j)) x_j`, with `[1, heads, d]` weights."""
    targets = torch.repeat_interleave(offsets.diff(), output_size=len(sources))
    asked, offered = (y @ torch.block_diag(*weight[0]).T for y, weight in ((own, of_own), (x, of_x)))
    scores = leaky_relu(asked.index_select(0, targets) + offered.index_select(0, sources), 0.2)
    return attended([Messages(targets, scores, x.index_select(0, sources))], own)
