"""What a fit found out, beside what it needs to score."""

from dataclasses import dataclass
from typing import Any, Self

from reldl.data.schema import Decision
from reldl.models.training.budget import Curve
from reldl.utils.jit import Array
from reldl.utils.times import show


@dataclass(frozen=True)
class Record:
    """The facts that `Model` reports without a database."""

    kind: str
    classes: list[Any]
    seed: int
    learnt_until: int | None
    """The end of the last window that training or early stopping read. None without time."""
    notes: list[str]
    curves: dict[str, Curve]
    """By member."""
    importance: list[tuple[Any, ...]]
    """The rows from which `Model.importance` makes its frame."""
    audit: list[tuple[Any, ...]]
    """The rows of `Model.audit`."""
    withheld: list[Decision]
    """What the model was not shown, in case it came from the future."""
    refitted: bool
    fitted_at: str | None
    """When the fit ended, in ISO 8601 and UTC. An old file may lack both this and the next."""
    fitted_by: str | None
    """The version of reldl."""

    def in_sample(self, cutoffs: Array) -> str | None:
        """A warning, if the model has learnt from outcomes after any of the cutoffs."""
        if self.learnt_until is None:
            return None
        count = int((cutoffs < self.learnt_until).sum())
        if not count:
            return None
        return (
            f"{count:,} of {len(cutoffs):,} scores are in-sample: the model learnt from outcomes up to "
            f"{show(self.learnt_until)}, so earlier cutoffs may flatter it."
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "classes": self.classes,
            "seed": self.seed,
            "learnt_until": self.learnt_until,
            "notes": self.notes,
            "curves": {member: curve.to_dict() for member, curve in self.curves.items()},
            "importance": self.importance,
            "audit": self.audit,
            "withheld": [decision.to_dict() for decision in self.withheld],
            "refitted": self.refitted,
            "fitted_at": self.fitted_at,
            "fitted_by": self.fitted_by,
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls(
            kind=stored["kind"],
            classes=stored["classes"],
            seed=stored["seed"],
            learnt_until=stored["learnt_until"],
            notes=stored["notes"],
            curves={member: Curve.from_dict(curve) for member, curve in stored["curves"].items()},
            importance=stored["importance"],
            audit=stored["audit"],
            withheld=[Decision.from_dict(decision) for decision in stored.get("withheld", ())],
            refitted=stored["refitted"],
            fitted_at=stored["fitted_at"],
            fitted_by=stored["fitted_by"],
        )
