"""What each input adds to a model's output, under the names that the user knows it by."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from reldl.features.pipeline import ModelInputs
from reldl.inspection.explaining.origins import InputOrigin, InputOrigins
from reldl.models.estimators.base import VisitAttributions
from reldl.models.estimators.ensemble import Ensemble
from reldl.models.training.objectives import Multiclass
from reldl.utils.jit import Array


@dataclass(frozen=True)
class VisitEffects:
    """Of the rows of one table that one member read."""

    table: str
    nodes: Array
    """`[visits]`."""
    owners: Array
    """`[visits, seeds]`: each seed's share of a visit."""
    by_origin: dict[InputOrigin, Array]
    """`[visits]` for each input. An origin without a detail is a column's cells."""


@dataclass(frozen=True)
class Effects:
    """In the units of the outputs, before any sigmoid or exp."""

    features: Array
    """`[seeds, features]`."""
    visits: list[VisitEffects]


def effects_on(
    ensemble: Ensemble,
    origins: InputOrigins,
    inputs: ModelInputs,
    classes: Array,
    peers: Callable[[], Array] | None = None,
) -> Effects:
    """The effects on one output for each seed: that of its entry in `classes`.

    The seeds are compared with those that `peers` gives, or else with each other.
    """
    objective = ensemble.objective
    directions = np.eye(objective.outputs, dtype=np.float32)[classes]
    if isinstance(objective, Multiclass):
        # What all classes gain alike changes no probability.
        directions -= (1 - directions) / (objective.outputs - 1)
    attributions = ensemble.attributions(inputs, directions, peers)
    return Effects(attributions.features, [_named(visits, origins) for visits in attributions.visits])


def _named(visits: VisitAttributions, origins: InputOrigins) -> VisitEffects:
    home = origins.home(visits.table)
    by_origin = {InputOrigin(home, column, ""): values for column, values in visits.cells.items()}
    for origin, values in zip(origins.of_context(visits.table), visits.context.T, strict=True):
        by_origin[origin] = by_origin.get(origin, 0) + values
    return VisitEffects(visits.table, visits.nodes, visits.owners, by_origin)
