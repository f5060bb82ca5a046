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
from reldl.inspection.explaining.reach import Credit, rows_behind, rows_counted
from reldl.inspection.explaining.removal import Removal, Row
from reldl.inspection.explaining.sources import Sources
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
    model_inputs = pipeline.transform(snapshot, rows, cutoffs)
    point_in_time = model_inputs.point_in_time
    seeds = model_inputs.seeds
    values = model_inputs.features
    entity = pipeline.task.entity
    sources, seed = Sources(pipeline.schema, point_in_time.schema), seeds[0]
    citations = Citations(sources, snapshot, point_in_time, seed[CUTOFF])
    outputs = ensemble.decision_function(model_inputs)
    predicted = ensemble.objective.predictions(outputs).numpy()[0]
    likeliest, score = int(predicted.argmax()), float(predicted.max())

    peers = cache(partial(_peers, pipeline, snapshot, int(cutoffs[0])))
    effects = effects_on(ensemble, sources, model_inputs, np.array([likeliest]), peers)
    reads = pl.DataFrame(list(_reads(pipeline, values[0], effects, citations)), _COLUMNS, orient="row")
    # Effects add up before the sigmoid or exp, so each gets its share of the change after it.
    total = float(reads["effect"].sum()) or 1e-3
    outputs[0, likeliest] -= total
    baseline = float(ensemble.objective.predictions(outputs).ravel()[likeliest])
    columns = _summed(reads.with_columns(pl.col("effect") * (score - baseline) / total), "table", "column")

    moved: dict[Row, float] = {}
    if seed[REACH] != ALONE:
        credits = [
            *rows_behind(point_in_time, pipeline.features, effects.summaries[0], seed, pipeline.unit),
            *rows_counted(graph_of(point_in_time), entity, seed),
            *(
                Credit(read.table, read.nodes, np.abs([*read.by_origin.values()]).sum(0))
                for read in effects.visits
            ),
        ]
        tried, scores = Removal(pipeline, ensemble, sources, point_in_time, seed, values[0])(credits)
        now, *others = scores.reshape(len(scores), -1)[:, likeliest]
        moved = {
            row: now - x for row, x in zip(tried, others, strict=True) if abs(now - x) > _NOISE * abs(now)
        }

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
        rows=_largest_first(citations.frame(moved)),
    )


def _peers(pipeline: FeaturePipeline, snapshot: Snapshot, cutoff: int) -> Array:
    """Seeds spread evenly over the task's population, in an order that owes nothing to keys or storage."""
    seeds = pipeline.seeds(snapshot, *resolve_request(pipeline, snapshot, None, cutoff))
    places = np.linspace(0, len(seeds) - 1, min(len(seeds), _PEERS)).astype(int)
    peers: Array = seeds[np.argsort(seeds[:, NODE])[places]]
    return peers


def _reads(
    pipeline: FeaturePipeline, values: Array, effects: Effects, citations: Citations
) -> Iterator[tuple[str, str, float, str]]:
    """Each way in which the model read a column: its table, name, effect and description."""
    for feature, value, effect in zip(pipeline.features, values, effects.summaries[0], strict=True):
        table, column, detail = citations.sources.of_feature(feature)
        yield table, column, effect, f"{detail} is {'missing' if np.isnan(value) else written(float(value))}"
    for read in effects.visits:
        for (table, column, detail), amounts in read.by_origin.items():
            if len(amounts):
                strongest = read.nodes[np.argmax(amounts * np.sign(amounts.sum()))]
                among = f" in the strongest of {len(amounts)} rows" if len(amounts) > 1 else ""
                yield (
                    table,
                    column,
                    amounts.sum(),
                    detail or citations.cell(read.table, strongest, column) + among,
                )


def _summed(frame: pl.DataFrame, *names: str) -> pl.DataFrame:
    effect = pl.col("effect")
    strongest = pl.col("detail").get((effect * effect.sum().sign()).arg_max())
    return _largest_first(frame.group_by(names, maintain_order=True).agg(effect.sum(), strongest))


def _largest_first(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.filter(pl.col("effect") != 0).sort(-pl.col("effect").abs(), maintain_order=True)


def _prediction(ensemble: Ensemble, predicted: Array, classes: list[Any]) -> Any:
    if not predicted.ndim:
        return float(predicted)
    ranked = [classes[i] for i in np.argsort(-predicted, kind="stable")]
    return ranked[0] if isinstance(ensemble.objective, Multiclass) else ranked[: (predicted >= 0.5).sum()]
