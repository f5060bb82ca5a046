"""What the command prints: never a password, and JSON that any parser takes."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from reldl.utils.errors import without_passwords


@dataclass(frozen=True)
class Output:
    """What a command has to say."""

    text: str
    values: dict[str, Any]
    """For --json."""
    notices: Sequence[str] = ()
    """Shown as warnings."""


def to_json(value: object) -> str:
    return json.dumps(_plain(value), allow_nan=False)


def _plain(value: Any) -> Any:
    match value:
        case dict():
            return {str(name): _plain(item) for name, item in value.items()}
        case list() | tuple():
            return list(map(_plain, value))
        case float():
            return value if math.isfinite(value) else None
        case date():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case None | int():
            return value
    return without_passwords(str(value))
