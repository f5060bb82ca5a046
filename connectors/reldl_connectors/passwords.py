"""Finding passwords in any text, such as a URL that was given in place of a file or a name."""

import re

_PATTERNS = [
    # engine://user:password@host. A path that swallowed a URL keeps one slash, or has backslashes.
    # It runs to the line's last @, since a mistyped password may hold one. Without any, the URL was cut short.
    r"""(\w\w:[/\\]+[^\s:/\\]*:)(?!\d+(?:[/\\?][^\s@]*)?['".,:;)]*(?:\s|$))(?=\S)(?:[^\n]*(?=@)|[^\s'"]+)""",
    # user:password@host
    r"""((?<![\w:/\\.@-])[\w.-]+:)(?![/\\])[^\s'"]+(?=@\w)""",
    # An option of a URL
    r"(?i)([?&;][\w.]*(?:pass|pwd|secret|token|key|credential|odbc_connect)\w*=)[^\s&]+",
    # A connection string of libpq or ODBC
    r"""(?i)((?<![a-z0-9_])(?:pg)?(?:password|pwd)\s*=\s*)(?:\\?'[^'\n]*'|\{[^}\n]*\}|[^\s;]+)""",
]
_PASSWORDS = [re.compile(pattern) for pattern in _PATTERNS]


def without_passwords(text: str) -> str:
    """
    >>> without_passwords("There is no file 'postgresql://me:hunter2@db:5432/shop'.")
    "There is no file 'postgresql://me:***@db:5432/shop'."
    """
    for password in _PASSWORDS:
        text = password.sub(r"\1***", text)
    return text


def holds_password(text: str) -> bool:
    return without_passwords(text) != text
