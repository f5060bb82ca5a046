"""What the command prints: never a password, and JSON that any parser takes."""

import json
import math
import re
from datetime import date, timedelta
from typing import Any

# Up to the last @, since a mistyped password may hold one. A path that swallowed a URL keeps one slash.
_CREDENTIALS = re.compile(r"(\w:/+[^\s:/@]*:)[^\n]*@")
_OPTION = re.compile(r"(?i)([?&;][\w.]*(?:pass|pwd|secret|token|key|credential|odbc_connect)\w*=)[^\s&]+")


def without_secrets(text: str) -> str:
    """Connectors hide passwords themselves. This covers a URL that was given in place of a file."""
    return _OPTION.sub(r"\1***", _CREDENTIALS.sub(r"\1***@", text))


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
    return without_secrets(str(value))
