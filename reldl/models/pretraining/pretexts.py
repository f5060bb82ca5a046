"""Losses that need no labels."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, normalize
from torch_frame import stype
from torch_frame.data.stats import StatType

from reldl.data.schema import Schema
from reldl.models.pretraining.coming import event_links
from reldl.models.pretraining.views import partial_view, swapped
from reldl.models.scoring.fitted_gnn import FittedGNN
from reldl.models.training.devices import repeatable
from reldl.models.training.objectives import Objective
from reldl.nn.batch import Batch
from reldl.nn.network import Learner, Network
from reldl.nn.stored_names import same_names
from reldl.utils.errors import Error, unknown

OBJECTIVES = ("links", "cells", "contrast", "subsets")
_SHARE_SWAPPED = 0.3
_SHARE_LEFT_OUT = 0.5
_TEMPERATURE = 0.2


def objectives_for(given: str | Sequence[str] | None, schema: Schema, entity: str, ahead: bool) -> list[str]:
    """Check the names. `ahead` is whether there is a horizon to look across."""
    has_future = ahead and bool(event_links(schema, entity))
    if given is None:
        return ["links"] if has_future else ["cells"]
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, Sequence) or not names:
        raise Error(f"`objectives` is {given!r}. Give one or more of {', '.join(OBJECTIVES)}.")
    for name in names:
        if name not in OBJECTIVES:
            raise unknown("objective", name, OBJECTIVES)
    if "links" in names and not has_future:
        raise Error(
            f'The objective "links" needs cutoffs, and a table with a time of its own that links to {entity!r}. '
            'Choose "cells", "contrast" or "subsets".'
        )
    return list(names)


class Pretexts(nn.Module):
    """Heads on a network's states, each with a loss for every seed."""

    stored_names = same_names("values", "masks", "projection")

    def __init__(self, gnn: FittedGNN, objectives: Sequence[str]) -> None:
        super().__init__()
        stats = gnn.encodings[gnn.context.entity].stats
        width = gnn.network.width
        self.objectives = objectives
        self.numbers = len(stats.get(stype.numerical, ())) + len(gnn.scales)
        # The first class of each category is "missing".
        categories = stats.get(stype.categorical, {}).values()
        self.classes = [1 + len(column[StatType.COUNT][0]) for column in categories]
        cells = self.numbers + len(self.classes)

        def head(outputs: int) -> nn.Module:
            return nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, max(outputs, 1)))

        self.values = head(self.numbers + sum(self.classes))
        self.masks = head(cells)
        self.projection = head(gnn.config.channels)

    def forward(self, network: Network, batch: Batch, clean: Tensor) -> Tensor:
        """`clean` is what the network makes of the batch as it is."""
        losses = clean.new_zeros(len(clean), dtype=torch.float32)
        truth = _own_cells(batch, network.entity)
        # Validation losses compare only if the corruption is the same each time.
        with nullcontext() if self.training else repeatable(0, clean.device):
            if "cells" in self.objectives or "contrast" in self.objectives:
                view = swapped(batch, _SHARE_SWAPPED)
                states = network.represent(view)
                if "cells" in self.objectives:
                    changed = (_own_cells(view, network.entity) != truth).float()
                    guesses = self.masks(states)[:, : changed.size(1)].float()
                    spotted = binary_cross_entropy_with_logits(guesses, changed, reduction="none")
                    losses = losses + self._rebuilt(states, truth) + spotted.sum(1) / max(changed.size(1), 1)
                if "contrast" in self.objectives:
                    losses = losses + self._contrasted(states, clean)
            if "subsets" in self.objectives:
                views = [network.represent(partial_view(batch, _SHARE_LEFT_OUT)) for _ in range(2)]
                losses = losses + self._contrasted(*views)
                losses = losses + sum(self._rebuilt(states, truth) for states in views)
        return losses

    def _rebuilt(self, states: Tensor, truth: Tensor) -> Tensor:
        """The mean loss of reconstructing each of a seed's own cells from its state."""
        sizes = [self.numbers, *self.classes]
        numbers, *categories = self.values(states).float()[:, : sum(sizes)].split(sizes, 1)
        total: Tensor = (numbers - truth[:, : self.numbers]).square().sum(1)
        for logits, codes in zip(categories, truth[:, self.numbers :].T, strict=True):
            total = total + cross_entropy(logits, codes.long() + 1, reduction="none")
        return total / max(truth.size(1), 1)

    def _contrasted(self, first: Tensor, second: Tensor) -> Tensor:
        """InfoNCE: each seed must pick its own other view out of the batch."""
        first = normalize(self.projection(first).float())
        second = normalize(self.projection(second).float())
        own = torch.arange(len(first), device=first.device)
        return cross_entropy(first @ second.T / _TEMPERATURE, own, reduction="none")


class Unlabelled(Learner):
    """For each seed, the loss of the pretexts, and then the network's outputs."""

    def __init__(self, gnn: FittedGNN, objectives: Sequence[str]) -> None:
        super().__init__(gnn.config)
        self.network = gnn.network
        self.pretexts = Pretexts(gnn, objectives)
        self.to(gnn.context.device)

    def forward(self, batch: Batch) -> Tensor:
        clean = self.network.represent(batch)
        outputs = self.network.decide(clean, batch).float()
        return torch.column_stack([self.pretexts(self.network, batch, clean), outputs])


@dataclass(frozen=True)
class UnlabelledLoss(Objective):
    """On the outputs of `Unlabelled`, with coming links as labels."""

    def losses(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return outputs[:, 0] + completion_losses(outputs[:, 1:], labels)


def completion_losses(outputs: Tensor, targets: Tensor) -> Tensor:
    """Each seed's mean squared error, in which a target that is NaN counts as no error."""
    errors = (outputs[:, : targets.size(1)] - targets.nan_to_num()).square() * ~targets.isnan()
    return errors.sum(1) / max(targets.size(1), 1)


def _own_cells(batch: Batch, entity: str) -> Tensor:
    """`[seeds, cells]`: the features, and the numbers and then the categories of the seed's own row."""
    part = batch.tables[entity]
    rows = batch.seeds if part.places is None else part.places[batch.seeds]
    cells = part.frame.feat_dict
    own = [cells[kind][rows].float() for kind in (stype.numerical, stype.categorical) if kind in cells]
    return torch.cat([batch.features, *own], 1)
