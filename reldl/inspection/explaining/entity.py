"""Explaining one entity's score."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import polars as pl

from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.graph.build import graph_of
from reldl.features.graph.walk import ALONE, CUTOFF, NODE, REACH
from reldl.features.pipeline import FeaturePipeline
from reldl.features.requests import resolve_request
from reldl.inspection.explaining.citing import Citations
from reldl.inspection.explaining.effects import Effects, effects_on
from reldl.inspection.explaining.explanation import Explanation
from reldl.inspection.explaining.origins import InputOrigins
from reldl.inspection.explaining.reach import Credit, rows_behind, rows_counted
from reldl.inspection.explaining.removal import Removal, Row
from reldl.models.estimators.ensemble import Ensemble
from reldl.models.training.objectives import Multiclass
from reldl.task.labels.entities import keys_at
from reldl.utils.jit import Array
from reldl.utils.times import NEVER, to_datetime
from reldl.utils.views.wording import written

_COLUMNS = {"table": pl.String, "column": pl.String, "effect": pl.Float64, "detail": pl.String}
_NOISE = 1e-6
_PEERS = 64


def explain(
    pipeline: FeaturePipeline,
    ensemble: Ensemble,
    classes: list[Any],
    snapshot: Snapshot,
    rows: Array,
    cutoffs: Array,
) -> Explanation:
    """Explain the score of the one entity row in `rows`."""
    ensemble.check_explainable()
    inputs = pipeline.transform(snapshot, rows, cutoffs)
    seed = inputs.seeds[0]
    origins = InputOrigins(pipeline.schema, inputs.point_in_time.schema)
    citations = Citations(origins, snapshot, inputs.point_in_time, seed[CUTOFF])
    outputs = ensemble.decision_function(inputs)
    predicted = ensemble.objective.predictions(outputs).numpy()[0]
    likeliest = int(predicted.argmax())
    score = float(predicted.max())

    peers = cache(partial(_peers, pipeline, snapshot, int(cutoffs[0])))
    effects = effects_on(ensemble, origins, inputs, np.array([likeliest]), peers)
    reads = pl.DataFrame(
        list(_reads(pipeline, inputs.features[0], effects, citations)), _COLUMNS, orient="row"
    )
    # Effects add up before the sigmoid or exp, so each gets its share of the change after it.
    total = float(reads["effect"].sum()) or 1e-3
    outputs[0, likeliest] -= total
    baseline = float(ensemble.objective.predictions(outputs).ravel()[likeliest])
    columns = _summed(reads.with_columns(pl.col("effect") * (score - baseline) / total), "table", "column")

    row_effects: dict[Row, float] = {}
    if seed[REACH] != ALONE:
        removal = Removal(pipeline, ensemble, origins, inputs.point_in_time, seed, inputs.features[0])
        row_effects = _row_effects(removal, effects, likeliest)

    entity = pipeline.task.entity
    key = keys_at(snapshot, entity, rows, ()).row(0)
    return Explanation(
        entity=entity,
        key=key if len(key) > 1 else key[0],
        cutoff=None if cutoffs[0] == NEVER else to_datetime(cutoffs[0]),
        prediction=_prediction(ensemble, predicted, classes),
        explained_class=classes[likeliest] if predicted.ndim else None,
        score=score,
        baseline=baseline if columns.height else score,
        tables=_summed(columns, "table").drop("detail"),
        columns=columns,
        rows=_largest_first(citations.frame(row_effects)),
    )


def _row_effects(removal: Removal, effects: Effects, explained: int) -> dict[Row, float]:
    """For the rows whose removal moves the score of the `explained` class: the score less that without them."""
    pipeline = removal.pipeline
    point_in_time = removal.point_in_time
    credits = [
        *rows_behind(point_in_time, pipeline.features, effects.features[0], removal.seed, pipeline.unit),
        *rows_counted(graph_of(point_in_time), pipeline.task.entity, removal.seed),
    ]
    for visits in effects.visits:
        sizes = np.abs(list(visits.by_origin.values())).sum(0)
        credits.append(Credit(visits.table, visits.nodes, sizes))
    rows, predictions = removal(credits)
    score, *scores_without = predictions.reshape(len(predictions), -1)[:, explained]
    changes = {row: score - other for row, other in zip(rows, scores_without, strict=True)}
    return {row: change for row, change in changes.items() if abs(change) > _NOISE * abs(score)}


def _peers(pipeline: FeaturePipeline, snapshot: Snapshot, cutoff: int) -> Array:
    """Seeds spread evenly over the task's population, in an order that owes nothing to keys or storage."""
    seeds = pipeline.seeds(snapshot, *resolve_request(pipeline, snapshot, None, cutoff))
    evenly_spaced = np.linspace(0, len(seeds) - 1, min(len(seeds), _PEERS)).astype(int)
    peers: Array = seeds[np.argsort(seeds[:, NODE])[evenly_spaced]]
    return peers


def _reads(
    pipeline: FeaturePipeline, values: Array, effects: Effects, citations: Citations
) -> Iterator[tuple[str, str, float, str]]:
    """Each way in which the model read a column: its table, name, effect and description."""
    for feature, value, effect in zip(pipeline.features, values, effects.features[0], strict=True):
        table, column, detail = citations.origins.of_feature(feature)
        shown = "missing" if np.isnan(value) else written(float(value))
        yield table, column, effect, f"{detail} is {shown}"
    for visits in effects.visits:
        for origin, amounts in visits.by_origin.items():
            if not len(amounts):
                continue
            detail = origin.detail
            if not detail:
                strongest = visits.nodes[np.argmax(amounts * np.sign(amounts.sum()))]
                detail = citations.cell(visits.table, strongest, origin.column)
                if len(amounts) > 1:
                    detail += f" in the strongest of {len(amounts)} rows"
            yield origin.table, origin.column, amounts.sum(), detail


def _summed(frame: pl.DataFrame, *names: str) -> pl.DataFrame:
    """The effects in groups, each with the detail that pushes hardest in the direction of its sum."""
    effect = pl.col("effect")
    strongest = pl.col("detail").get((effect * effect.sum().sign()).arg_max())
    return _largest_first(frame.group_by(names, maintain_order=True).agg(effect.sum(), strongest))


def _largest_first(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.filter(pl.col("effect") != 0).sort(-pl.col("effect").abs(), maintain_order=True)


def _prediction(ensemble: Ensemble, predicted: Array, classes: list[Any]) -> Any:
    if not predicted.ndim:
        return float(predicted)
    ranked = [classes[index] for index in np.argsort(-predicted, kind="stable")]
    return ranked[0] if isinstance(ensemble.objective, Multiclass) else ranked[: (predicted >= 0.5).sum()]
