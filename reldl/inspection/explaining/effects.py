"""What each input adds to a model's output, with its parts weighed as the blend weighs them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from reldl.data.snapshot.snapshot import Snapshot
from reldl.inspection.explaining.network import NetworkEffects, Slopes, network_effects
from reldl.inspection.explaining.sources import InputOrigin, Sources
from reldl.models.scoring.scorer import Scorer
from reldl.models.training.objectives import Multiclass
from reldl.models.training.trees import FittedGBDT
from reldl.utils.jit import Array


@dataclass(frozen=True)
class Effects:
    """In the units of the outputs, before any sigmoid or exp."""

    summaries: Array
    """`[seeds, features]`."""
    visits: dict[str, dict[InputOrigin, Array]]
    """`[visits]` for each table that the network reads. A source without a detail is a column's cells."""


def effects_on(
    scorer: Scorer,
    sources: Sources,
    point_in_time: Snapshot,
    seeds: Array,
    summaries: Array,
    classes: Array,
    slopes_of: Slopes,
    background: Array | None = None,
) -> Effects:
    """The effects on one output for each seed: that of its entry in `classes`.

    The seeds are compared with the `background` seeds, or else with each other.
    """
    gnn, gbdt, blend = scorer.parts.gnn, scorer.parts.gbdt, scorer.blend
    directions = np.eye(scorer.objective.outputs, dtype=np.float32)[classes]
    if isinstance(scorer.objective, Multiclass):
        # What all classes gain alike changes no probability.
        directions -= (1 - directions) / (scorer.objective.outputs - 1)
    effects = Effects(np.zeros(summaries.shape), {})
    if gbdt and summaries.shape[1]:
        effects.summaries[:] = blend.slope * (1 - blend.share) * _shap_values(gbdt, summaries, directions)
    if gnn:
        loader, weights = gnn.loader(point_in_time), blend.slope * blend.share * directions
        batch = loader.batch(seeds, gnn.scaled(summaries))
        others = batch if background is None else loader.batch(background, summaries[:0])
        found = network_effects(gnn, point_in_time, batch, others, weights, slopes_of)
        effects.summaries[:, : found.summaries.shape[1]] += found.summaries
        for table in found.cells:
            named = effects.visits[table] = {}
            for source, values in _named(found, sources, table):
                named[source] = named.get(source, 0) + values
    return effects


def _shap_values(gbdt: FittedGBDT, summaries: Array, directions: Array) -> Array:
    parts = [booster.predict(summaries, pred_contrib=True) for booster in gbdt.boosters]
    # Each output's values end with its expected value.
    values = np.column_stack(parts).reshape(*directions.shape, -1)[:, :, :-1]
    weighed: Array = np.einsum("sof,so->sf", values, directions)
    return weighed


def _named(found: NetworkEffects, sources: Sources, table: str) -> Iterator[tuple[InputOrigin, Array]]:
    yield from ((InputOrigin(sources.home(table), column, ""), x) for column, x in found.cells[table].items())
    yield from zip(sources.of_context(table), found.contexts[table].T, strict=True)
