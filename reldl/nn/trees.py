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
    """For each row, its seed's place in the batch."""
    visits: Tensor


def unroll(entity: str, seeds: Tensor, blocks: list[Block[Tensor]]) -> Iterator[Branches]:
    """One row for each path from a seed, except those that step from a child straight back to its parent.

    A row that two paths reach counts twice. Merging them would tell whether the sampler took the same
    one of two twins both times, which only storage order decides.
    """
    tips = [Branches(0, None, entity, torch.arange(len(seeds), device=seeds.device), seeds)]
    yield from tips
    for hop, block in enumerate(blocks, 1):
        grown = []
        for relation, (offsets, sources) in block.edges.items():
            back = not relation.from_children and relation._replace(from_children=True)
            stems = [x for x in tips if x.table == relation.target and x.relation != back]
            if stems and len(sources):
                owners, visits = torch.cat([x.owners for x in stems]), torch.cat([x.visits for x in stems])
                starts = offsets[visits]
                counts = offsets[visits + 1] - starts
                stem = torch.repeat_interleave(counts)
                picks = (
                    torch.arange(len(stem), device=stem.device) + (starts + counts - counts.cumsum(0))[stem]
                )
                grown.append(Branches(hop, relation, relation.source, owners[stem], sources[picks]))
        yield from (tips := grown)
