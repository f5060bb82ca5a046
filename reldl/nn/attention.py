"""Softmax attention over all that a row hears, along several relations."""

from typing import NamedTuple

import torch
from torch import Tensor

from reldl.graph.graph import Relation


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
    total = torch.zeros_like(like)
    if not messages:
        return total
    every = torch.arange(len(like), device=like.device)
    index = torch.cat([every if x.targets is None else x.targets for x in messages])
    scores = torch.cat([x.scores for x in messages])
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
