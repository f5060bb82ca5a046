"""Choices that reldl made where the data allowed more than one reading."""

from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Decision:
    """One such choice, with what a user needs in order to check it and to overrule it."""

    tables: tuple[str, ...]
    """Those that it concerns. One decision may cover many, as when they share a time column."""
    reading: str
    """What reldl did, as a clause that names its subject: "orders.status is left out"."""
    evidence: str
    """Why, as a clause: "it matches the time of the latest row in 'orders'"."""
    declaration: dict[str, Any]
    """The overrides that give the other reading, as `connect(schema=...)` takes them."""
    withholds: bool = False
    """Whether models see less, or see it later, than under the other reading."""
    advice: str = ""
    """How to get the other reading, where no declaration gives it."""

    def __str__(self) -> str:
        advice = self.advice or f"If you know better, declare schema={self.declaration!r}."
        return f"{self.reading}: {self.evidence}. {advice}"

    def to_dict(self) -> dict[str, Any]:
        return {
            "tables": list(self.tables),
            "reading": self.reading,
            "evidence": self.evidence,
            "declaration": self.declaration,
            "withholds": self.withholds,
            **({"advice": self.advice} if self.advice else {}),
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls(
            tables=tuple(stored["tables"]),
            reading=stored["reading"],
            evidence=stored["evidence"],
            declaration=stored["declaration"],
            withholds=stored["withholds"],
            advice=stored.get("advice", ""),
        )
