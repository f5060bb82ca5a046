"""The columns without whose values the scores would be wrong."""

from collections.abc import Sequence
from typing import Any

from reldl.features.pipeline import FeaturePipeline

_LEAST_IMPORTANCE = 0.002
"""As a share of all. A job should not stop over a column that hardly moves a score."""


def watched_columns(pipeline: FeaturePipeline, importance: Sequence[Sequence[Any]]) -> dict[str, list[str]]:
    """By table, the inputs that a new row should have and that matter. If no importance was measured, all do."""
    task = pipeline.task
    least = _LEAST_IMPORTANCE * sum(effect for _, _, effect in importance)
    important = {(table, column) for table, column, effect in importance if effect >= least}

    def matters(table: str, column: str) -> bool:
        # The task's SQL gives the past labels and the population.
        return not importance or (table, column) in important or column in task.required_columns

    watched = {}
    for table in pipeline.schema:
        later = {*table.known_at.values(), *pipeline.outcomes.get(table.name, ())}
        inputs = pipeline.schema.inputs(table.name)
        watched[table.name] = [name for name in inputs if name not in later and matters(table.name, name)]
    return watched
