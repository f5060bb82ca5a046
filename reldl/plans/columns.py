"""Doing without the columns that tell least."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from reldl.features.aggregates.paths import paths_from
from reldl.features.pipeline import FeaturePipeline
from reldl.models.fitting.plan import Plan, PlanContext
from reldl.models.training.trees import usefulness
from reldl.task.audit.review import Findings
from reldl.utils.validation import check_count

_SAMPLE = 8192


@dataclass(frozen=True)
class ColumnSelection(Plan):
    """Keep the numbers, categories and lists whose aggregates help a few trees most.

    The model reads none of the others, and its audit lists them.

    Args:
        columns: How many to keep.

    Examples:
        >>> plan = reldl.plans.ColumnSelection(columns=3)
        >>> model = reldl.fit(db, task, model="trees", plans=[plan])
        >>> model.audit()["reason"].str.contains("3 most useful columns").any()
        True
    """

    needs_network = False
    columns: int = 16

    constraints: ClassVar = {"columns": partial(check_count, least=1)}

    def left_out(self, trial: Callable[[], PlanContext]) -> Findings:
        context = trial()
        gains = _gains(context)
        # A table that no aggregate reaches has not been judged.
        reached = {path.table for path in paths_from(context.pipeline.schema, context.network_context.entity)}
        judged = [(table, column) for table, column in _optional(context.pipeline) if table in reached]
        ranked = sorted(judged, key=lambda column: -gains[column])
        findings: Findings = {}
        for table, column in ranked[self.columns :]:
            findings.setdefault(table, {})[column] = f"it is not among the {self.columns} most useful columns"
        return findings


def _gains(context: PlanContext) -> Counter[tuple[str, str | None]]:
    """By table and column, how much its aggregates help a few trees."""
    gains = Counter[tuple[str, str | None]]()
    if features := context.pipeline.features:
        sample = context.split("train").at_most(_SAMPLE, context.seed)
        for feature, gain in zip(features, usefulness(sample, context.seed), strict=True):
            gains[feature.path.table, feature.measure.column] += gain
    return gains


def _optional(pipeline: FeaturePipeline) -> Iterator[tuple[str, str]]:
    """The columns that aggregates can judge, and on which neither the schema nor the task depends."""
    query = pipeline.task.query
    for table in pipeline.schema:
        needed = {*table.keep, *table.known_at, *pipeline.outcomes.get(table.name, ())}.union(*table.shared)
        if table.nearest:
            needed.update(table.nearest.columns or table.types)
        for column, column_type in pipeline.schema.inputs(table.name).items():
            is_needed = column in needed or (query and query.may_read(column))
            if column_type.kind in ("number", "category", "list") and not is_needed:
                yield table.name, column
