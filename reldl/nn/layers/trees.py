"""Each seed's own tree of rows, out of the visits that a batch shares."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from reldl.features.graph.graph import Relation
from reldl.features.graph.sampler import Block


class Branches(NamedTuple):
    """The rows that one relation adds to the trees at one hop."""

    hop: int
    relation: Relation | None
    """None for the seeds."""
    table: str
    owners: Tensor
    """For each row, its seed's position in the batch."""
    visits: Tensor


def unroll(entity: str, seeds: Tensor, blocks: list[Block[Tensor]]) -> Iterator[Branches]:
    """One row for each path from a seed, except those that step from a child straight back to its parent.

    A row that two paths reach counts twice. Merging them would tell whether the sampler took the same
    one of two duplicates both times, which only storage order decides.
    """
    tips = [Branches(0, None, entity, torch.arange(len(seeds), device=seeds.device), seeds)]
    yield from tips
    for hop, block in enumerate(blocks, 1):
        grown = []
        for relation, (offsets, sources) in block.edges.items():
            stems = [tip for tip in tips if tip.table == relation.target and not _steps_back(tip, relation)]
            if stems and len(sources):
                owners = torch.cat([stem.owners for stem in stems])
                parents, edges = _edges_from(torch.cat([stem.visits for stem in stems]), offsets)
                grown.append(Branches(hop, relation, relation.source, owners[parents], sources[edges]))
        yield from grown
        tips = grown


def _steps_back(tip: Branches, relation: Relation) -> bool:
    """Whether the relation leads from these children to the parent that they were reached from."""
    return not relation.from_children and tip.relation == relation._replace(from_children=True)


def _edges_from(visits: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
    """For each edge into the visits: its target's position in `visits`, and its own position in the block."""
    starts = offsets[visits]
    counts = offsets[visits + 1] - starts
    parents = torch.repeat_interleave(counts)
    shifts = starts + counts - counts.cumsum(0)
    return parents, torch.arange(len(parents), device=parents.device) + shifts[parents]
