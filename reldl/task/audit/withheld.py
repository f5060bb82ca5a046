"""What a fit kept from its model for safety, and that a user who knows the data may want back."""

from collections.abc import Collection

from reldl.data.schema import Decision
from reldl.data.snapshot.snapshot import Snapshot
from reldl.task.audit.review import Review
from reldl.task.labels.spec import TaskSpec


def withheld(audit: Review, snapshot: Snapshot, task: TaskSpec, tables: Collection[str]) -> list[Decision]:
    """The decisions by which a model that reads `tables` sees less, or sees it later."""
    return [
        decision
        for decision in snapshot.schema.decisions
        if decision.withholds and not set(decision.tables).isdisjoint(tables)
    ]
