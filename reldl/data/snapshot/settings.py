"""How a database's rows are to be read, in a form that a snapshot can keep."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from reldl.data.schema import Entry, Link
from reldl.utils.times import Duration


@dataclass(frozen=True)
class Settings:
    overrides: dict[str, Entry]
    timezone: str | None
    since: Any

    def to_dict(self) -> dict[str, Any]:
        """As the options of `connect`, in JSON's types."""
        return {"schema": _plain(self.overrides), "timezone": self.timezone, "since": _plain(self.since)}


def _plain(value: object) -> object:
    match value:
        case Link():
            return _plain({"columns": value.columns, "table": value.parent, "references": value.references})
        case Mapping():
            return {key: _plain(item) for key, item in value.items()}
        case Duration():
            return str(value) if value else None
        case tuple():
            return list(value)
        case None | bool():
            return value
    return str(value)
