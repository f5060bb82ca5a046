"""Which columns are worth linking on."""

import numpy as np
import polars as pl

from reldl.data.snapshot.cells import as_numbers
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.linking.group_means import OtherMembers
from reldl.features.linking.shared import values_held
from reldl.features.pipeline import FeaturePipeline
from reldl.task.audit.excerpt import some_of
from reldl.task.audit.review import review
from reldl.task.audit.target_leakage import label_columns
from reldl.task.labels.labelling import label
from reldl.task.labels.spec import TaskSpec
from reldl.utils.errors import Error
from reldl.utils.jit import Array

_COLUMNS = {"column": pl.String, "edges": pl.String, "homophily": pl.Float64, "linked": pl.Float64}
_MOST_LABELS = 200_000
_RUN = 8


def homophily(snapshot: Snapshot, task: TaskSpec) -> pl.DataFrame:
    """For each column of the entity that a model may read, how alike the labels are of the rows that it would link."""
    labels = label(task, snapshot)
    latest_first = labels.of("train")[::-1]
    if not len(latest_first):
        raise Error("The task has no training labels, from which homophily is measured. Add some.")
    # One label an entity, which would otherwise be its own neighbour.
    _, firsts = np.unique(labels.rows[latest_first], return_index=True)
    examples = some_of(latest_first[firsts], _MOST_LABELS)
    targets = label_columns(labels, examples).reshape(len(examples), -1).astype(float)
    frame = snapshot.frames[task.entity][labels.rows[examples]]

    schema = FeaturePipeline.after_audit(snapshot, review(snapshot, task, labels), task).point_in_time_schema
    table = schema[task.entity]
    unusable = {*table.ignore, *schema.key_columns(table.name), table.time}
    results = []
    for name, column_type in table.types.items():
        if name in unusable or name not in frame.columns:
            continue
        if column_type.kind == "number":
            rows, groups = _runs(as_numbers(frame[name]))
            results.append((name, "nearest", *assortativity(targets, rows, groups)))
        elif column_type.kind in ("category", "list") or frame[name].dtype == pl.String:
            held = values_held(frame, (name,))
            groups = held["value"].rank("dense").to_numpy()
            results.append((name, "shared", *assortativity(targets, held["row"].to_numpy(), groups)))
    promise = pl.col("homophily") * pl.col("linked")
    return pl.DataFrame(results, _COLUMNS, orient="row").sort(-promise, "column", nulls_last=True)


def assortativity(targets: Array, rows: Array, groups: Array) -> tuple[float | None, float]:
    """The correlation of the labels at the two ends of an edge, and the share of rows that have one.

    Rows of a group are all linked, by edges that weigh 1 in all for each row, so that no large group decides.
    For classes this is the adjusted homophily of Platonov et al. (2023). No pair is ever listed.
    """
    has_edges = np.bincount(groups)[groups] > 1
    rows = rows[has_edges]
    groups = groups[has_edges]
    if not len(rows):
        return None, 0.0
    indices = np.arange(len(rows))
    others = OtherMembers(members=indices, member_groups=groups, groups=groups, own=indices)
    covariance = variance = 0.0
    for column in targets.T:
        centred = column[rows] - column[rows].mean()
        covariance += centred @ others.means(centred)
        variance += centred @ centred
    correlation = float(covariance / variance) if variance > 1e-12 else None
    return correlation, len(np.unique(rows)) / len(targets)


def _runs(numbers: Array) -> tuple[Array, Array]:
    """A few neighbouring numbers make a group, and equal ones stay together."""
    rows = np.flatnonzero(~np.isnan(numbers))
    return rows, np.searchsorted(np.sort(numbers[rows]), numbers[rows]) // _RUN
