"""What the command prints: never a password, and JSON that any parser takes."""

import json
import math
from datetime import date, timedelta
from typing import Any

from reldl.utils.errors import without_passwords


def to_json(value: object) -> str:
    return json.dumps(_plain(value), allow_nan=False)


def _plain(value: Any) -> Any:
    match value:
        case dict():
            return {str(name): _plain(x) for name, x in value.items()}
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
