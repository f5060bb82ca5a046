"""Whether the rows of one table are being scored together with the earlier rows that the model reads."""

from typing import Any, NamedTuple, Self

from reldl.data.snapshot.snapshot import Snapshot
from reldl.utils.errors import StalledFeedWarning
from reldl.utils.jit import Array
from reldl.utils.times import show


class MissingHistoryWarning(StalledFeedWarning):
    """A table lacks its earlier rows, so new ones find no neighbours and their scores are wrong."""


class RequiredHistory(NamedTuple):
    """The table had so many `rows` before `until`, where training ended."""

    table: str
    until: int
    rows: int
    label: str | None = None
    """If the model reads this column of earlier rows, only rows that have it count."""

    @classmethod
    def of(cls, snapshot: Snapshot, table: str, until: int, label: str | None = None) -> Self:
        counts = snapshot.times(table) < until
        if label is not None:
            counts &= snapshot.frames[table][label].is_not_null().to_numpy()
        return cls(table, until, int(counts.sum()), label)

    def missing(self, snapshot: Snapshot, cutoffs: Array) -> str | None:
        """Why scores cannot be trusted, if most of those rows are gone. An older database never had them all."""
        found = self.of(snapshot, self.table, self.until, self.label).rows
        if 2 * found >= self.rows or not (cutoffs >= self.until).any():
            return None
        rows = "rows" if self.label is None else f"rows with a {self.label!r}"
        return (
            f"The history of table {self.table!r} is missing, so rows would find few neighbours: it has "
            f"{found:,} {rows} before {show(self.until)}, where the fit had {self.rows:,}. Score the new rows "
            "in one table with the earlier ones."
        )

    def to_list(self) -> list[Any]:
        return [self.table, self.until, self.rows, *filter(None, [self.label])]

    @classmethod
    def from_list(cls, stored: list[Any]) -> Self:
        return cls(*stored)
