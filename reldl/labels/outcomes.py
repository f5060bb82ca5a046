"""Which columns a one-label-per-row task computes its label from."""

from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from reldl.errors import Error
from reldl.labels.answers import Answer, differing, read_answer
from reldl.snapshot.snapshot import Snapshot

if TYPE_CHECKING:
    from reldl.labels.task import Task


def outcome_columns(task: "Task", snapshot: Snapshot) -> dict[str, list[str]]:
    """By table, the inputs whose shuffling or blanking changes a label; so not those that only filter.

    An undated table that counts by the mere presence of its rows is named by its link to the entity.
    """
    query = task.query
    if not task.per_row or query is None:
        return {}
    frames = {name: snapshot.frames[name] for name in query.tables(snapshot.frames)}

    def answer(changed: dict[str, pl.DataFrame]) -> Answer:
        with query.on(frames | changed) as run:
            return read_answer(run(0, 0), snapshot, task.entity, None)

    def matters(name: str, columns: tuple[str, ...]) -> bool:
        frame, cells = frames[name], frames[name][list(columns)]
        others = cells[np.random.default_rng(0).permutation(frame.height)], cells.clear(frame.height)
        try:
            return any(
                len(differing(original, answer({name: frame.with_columns(x)}), "inner")) for x in others
            )
        except Error:
            return True

    original, found = answer({}), {}
    for name in frames:
        table = snapshot.schema[name]
        columns = [x for x in snapshot.schema.inputs(name) if query.may_read(x) and matters(name, (x,))]
        if not columns and not table.time:
            columns = [
                x.name for x in table.links if x.parent == task.entity != name and matters(name, x.columns)
            ]
        if columns:
            found[name] = columns
    return found
