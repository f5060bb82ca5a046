"""How a database's rows are to be read, in a form that a snapshot can keep."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from reldl.data.schema import Entry
from reldl.data.schema.entries import write_override
from reldl.utils.times import Moment


@dataclass(frozen=True)
class Settings:
    """The options of `connect` that say how to read the rows, rather than where they are."""

    overrides: dict[str, Entry]
    timezone: str | None
    since: Moment | Mapping[str, Moment] | None

    def to_dict(self) -> dict[str, Any]:
        """As the options of `connect`, in JSON's types."""
        overrides = {table: write_override(entry) for table, entry in self.overrides.items()}
        return {"schema": overrides, "timezone": self.timezone, "since": self._since_as_text()}

    def _since_as_text(self) -> str | dict[str, str] | None:
        if self.since is None:
            return None
        if isinstance(self.since, Mapping):
            return {table: str(moment) for table, moment in self.since.items()}
        return str(self.since)
