"""From the `entities` and `at` that a user gives to the rows and cutoffs that they stand for.

`api/request.py` wraps these as a `Request`. This part is below the API, since explanations need it too.
"""

from typing import Any

import numpy as np
import polars as pl

from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.pipeline import FeaturePipeline
from reldl.features.required_history import MissingHistoryWarning
from reldl.task.labels.clocks import own_cutoffs
from reldl.task.labels.entities import as_frame, cutoffs_in, key_columns_in, key_of, rows_of
from reldl.task.labels.labelling import span_of
from reldl.task.labels.past import populations
from reldl.utils.caller import warn
from reldl.utils.errors import Error
from reldl.utils.jit import Array
from reldl.utils.times import NEVER, show


def resolve_request(
    pipeline: FeaturePipeline, snapshot: Snapshot, entities: object, at: int | None
) -> tuple[Array, Array]:
    """The entity rows and cutoffs that a call to `predict` asks for."""
    task = pipeline.task
    frame = (
        None
        if entities is None
        else _as_key_frame(entities, key_of(snapshot.schema, task.entity), task.entity)
    )
    has_cutoffs = frame is not None and "cutoff" in frame.columns
    if has_cutoffs and at is not None:
        raise Error("`entities` has a cutoff column, and `at` is given too. Leave one of them out.")
    if at is None:
        at = NEVER if task.per_row or has_cutoffs else span_of(task, snapshot).latest_cutoff

    if frame is None:
        rows = _population(pipeline, snapshot, at)
    else:
        keys = key_columns_in(frame, snapshot.schema, task.entity, "`entities`")
        rows = rows_of(snapshot, task.entity, keys, "`entities` holds")

    cutoffs = np.full(len(rows), at)
    # The labels of a database without time have empty cutoffs, and may be passed back.
    if frame is not None and has_cutoffs and not (task.per_row and frame["cutoff"].is_null().all()):
        cutoffs = cutoffs_in(frame, "`entities`")
    if task.per_row:
        cutoffs = np.minimum(cutoffs, own_cutoffs(snapshot, task.entity)[rows])

    if pipeline.history and (message := pipeline.history.missing(snapshot, cutoffs)):
        warn(message, MissingHistoryWarning)
    return rows, cutoffs


def _population(pipeline: FeaturePipeline, snapshot: Snapshot, at: int) -> Array:
    """The rows that are scored when none are named."""
    task = pipeline.task
    query = task.population or (task.query if pipeline.sql_population else None)
    (rows,) = populations(task, query, snapshot, [at])
    if task.per_row and (undated := (snapshot.times(task.entity) == NEVER).sum()):
        warn(
            f"{undated:,} rows of table {task.entity!r} have no time, and get no score. Fill it in, or "
            f"fit without one: schema={{{task.entity!r}: {{'time': None}}}}.",
        )
    if not len(rows):
        when = "" if at == NEVER else f" at {show(at)}"
        cause = "the task's population has none" if query else "the table has none that exists"
        warn(
            f"There is no row of {task.entity!r} to score{when}: {cause}. Check the cutoff and the latest rows."
        )
    return rows


def _as_key_frame(entities: Any, key: list[str], entity: str) -> pl.DataFrame:
    """A frame, a key or a list of keys, as a frame. A key column named "cutoff" gets the entity's name in front."""
    renamed = f"{entity}_cutoff"
    frame = as_frame(entities)
    if frame is not None:
        if "cutoff" in key and renamed not in frame.columns:
            return frame.rename({"cutoff": renamed}, strict=False)
        return frame

    if _is_one_key(entities, len(key)):
        keys = [entities]
    elif hasattr(entities, "dtype"):
        keys = entities
    else:
        keys = list(entities)
    names = [renamed if column == "cutoff" else column for column in key]
    try:
        if len(key) == 1:
            return pl.Series(names[0], keys, strict=False).to_frame()
        return pl.DataFrame(list(map(tuple, keys)), names, orient="row", infer_schema_length=None)
    except (TypeError, ValueError, pl.exceptions.PolarsError):
        raise Error(
            f"Cannot read `entities` as keys of {entity!r}. Give a frame with the columns {key}, "
            f"or a list of {'values' if len(key) == 1 else 'tuples'}."
        ) from None


def _is_one_key(entities: object, key_length: int) -> bool:
    if isinstance(entities, str | bytes) or not hasattr(entities, "__iter__"):
        return True
    return key_length > 1 and isinstance(entities, tuple) and not isinstance(entities[0], tuple | list)
