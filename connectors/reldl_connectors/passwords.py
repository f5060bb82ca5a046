"""Finding passwords in any text, such as a URL that was given in place of a file or a name."""

import re

_SECRET_WORDS = "pass|pwd|secret|token|key|credential|odbc_connect"
"""An option of a URL holds a secret if its name has one of these."""
_PATTERNS = [
    # engine://user:password@host. A path that swallowed a URL keeps one slash, or has backslashes.
    # It runs to the line's last @, since a mistyped password may hold one. Without any, the URL was cut short.
    r"(\w\w:[/\\]+[^\s:/\\]*:)"
    # The colon is not that of a port, a drive, an IPv6 address, or a password that is hidden already.
    r"""(?!\d+(?:[/\\?][^\s@]*)?['".,:;)]*(?:\s|$))(?!(?<=///[A-Za-z]:)[/\\])"""
    r"(?![\da-f:]*\](?::\d+)?/[^\s@]*(?:\s|$))(?!\*\*\*@)"
    r"""(?=\S)(?:[^\n]*(?=@)|[^\s'"]+)""",
    # user:password@host
    r"""((?<![\w:/\\.@-])[\w.-]+:)(?![/\\])[^\s'"]+(?=@[\w\[])""",
    # A later part of ODBC's connection string, whose value may hold spaces
    r"(?i)(;\s*(?:password|pwd)=)(?![{'\"\\])[^;\n]+(?=;)",
    # A connection string of libpq or ODBC, or an environment variable
    r"((?<![A-Za-z0-9_])(?:(?i:(?:pg|ssl)?(?:password|passwd|pwd))\s*=\s*|[A-Z_]+_(?:PASSWORD|PWD)=))"
    r"""(?:\\?'(?:\\+'(?=\S)|[^'\n])*'|\\?"[^"\n]*"|\{(?:\}\}|[^}\n])*\}|[^\s;]+)""",
    # An option of a URL
    rf"(?i)([?&;][\w.]*(?:{_SECRET_WORDS})\w*=)[^\s&]+",
]
_PASSWORDS = [re.compile(pattern) for pattern in _PATTERNS]


def without_passwords(text: str) -> str:
    """The text with *** for each password.

    >>> without_passwords("There is no file 'postgresql://me:hunter2@db:5432/shop'.")
    "There is no file 'postgresql://me:***@db:5432/shop'."
    """
    for password in _PASSWORDS:
        text = password.sub(r"\1***", text)
    return text


def holds_password(text: str) -> bool:
    return without_passwords(text) != text


def may_hold_password(text: str) -> bool:
    """A looser test, for text that need not be quoted at all, such as a URL too broken to parse."""
    return re.search(r"(?i)(password|pwd)\s*=|\w\w:.*@", text) is not None


def is_secret_option(name: str) -> bool:
    return re.search(_SECRET_WORDS, name, re.IGNORECASE) is not None


def odbc_passwords(connection_string: str) -> list[str]:
    return re.findall(r"(?i)(?:pwd|password)=\{?([^;}]+)", connection_string)
