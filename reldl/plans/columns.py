"""Doing without the columns that tell least."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from reldl.features.aggregates.paths import paths_from
from reldl.features.pipeline import FeaturePipeline
from reldl.models.fitting.plan import Plan
from reldl.models.training.trees import usefulness
from reldl.task.audit.review import Findings
from reldl.utils.validation import check_count

if TYPE_CHECKING:
    from reldl.models.fitting.trainer import Trainer

_SAMPLE = 8192


@dataclass(frozen=True)
class ColumnSelection(Plan):
    """Keep the `columns` numbers, categories and lists whose aggregates help a small forest most.

    The model reads none of the others, and its audit lists them.
    """

    needs_network = False
    columns: int = 16

    constraints: ClassVar = {"columns": partial(check_count, least=1)}

    def left_out(self, trial: Callable[[], "Trainer"]) -> Findings:
        trainer, gains = trial(), Counter[tuple[str, str | None]]()
        if features := trainer.pipeline.features:
            sample = trainer.split("train").at_most(_SAMPLE, trainer.frame.seed)
            for feature, gain in zip(features, usefulness(sample, trainer.frame.seed), strict=True):
                gains[feature.path.table, feature.measure.column] += gain
        # A table that no aggregate reaches has not been judged.
        reached = {x.table for x in paths_from(trainer.pipeline.schema, trainer.frame.entity)}
        ranked = sorted((x for x in _optional(trainer.pipeline) if x[0] in reached), key=lambda x: -gains[x])
        found: Findings = {}
        for table, column in ranked[self.columns :]:
            found.setdefault(table, {})[column] = f"it is not among the {self.columns} most useful columns"
        return found


def _optional(pipeline: FeaturePipeline) -> list[tuple[str, str]]:
    """The columns that aggregates can judge, and on which neither the schema nor the task depends."""
    found, query = [], pipeline.task.query
    for table in pipeline.schema:
        needed = {*table.keep, *table.known_at, *pipeline.outcomes.get(table.name, ())}.union(*table.shared)
        if table.nearest:
            needed.update(table.nearest.columns or table.types)
        found += [
            (table.name, column)
            for column, x in pipeline.schema.inputs(table.name).items()
            if x.kind in ("number", "category", "list") and column not in needed
            if not (query and query.may_read(column))
        ]
    return found
