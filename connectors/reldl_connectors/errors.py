"""The one exception that connectors raise, and the way that drivers' errors become it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

from reldl_connectors.passwords import without_passwords

_MOST_LISTED = 12


class ConnectorError(Exception):
    """A source could not be opened, read or written. The message holds no password.

    Examples:
        >>> print(ConnectorError("Cannot reach postgresql://me:hunter2@db/shop."))
        Cannot reach postgresql://me:***@db/shop.
    """

    def __init__(self, message: str) -> None:
        super().__init__(without_passwords(message))


def unknown(what: str, name: object, known: Iterable[str], where: str) -> ConnectorError:
    """The error for a name that does not exist, with the nearest one."""
    spellings = {option.casefold(): option for option in known}
    nearest = get_close_matches(str(name).casefold(), spellings, n=1, cutoff=0.5)
    fix = f"Did you mean {spellings[nearest[0]]!r}?" if nearest else f"It has {listing(spellings.values())}."
    return ConnectorError(f"There is no {what} {name!r} in {where}. {fix}")


def listing(names: Iterable[str]) -> str:
    quoted = [repr(name) for name in names]
    if not quoted:
        return "none"
    shown = ", ".join(quoted[:_MOST_LISTED])
    return f"{shown} and {len(quoted) - _MOST_LISTED} more" if len(quoted) > _MOST_LISTED else shown


def cause(error: Exception) -> str:
    """The driver's own words, without the statement and the values that SQLAlchemy appends."""
    if isinstance(error, KeyError):
        return f"{error} is not there."
    if isinstance(error, FileExistsError) and error.strerror:
        return f"{error.strerror}."
    original = getattr(error, "orig", None) or error
    return " ".join(str(original).split()) or type(original).__name__


@contextmanager
def explained(failure: str, secrets: Iterable[str] = ()) -> Iterator[None]:
    """Turn whatever goes wrong into a `ConnectorError` that starts with `failure` and holds no secret."""
    try:
        yield
    except (ConnectorError, MemoryError) as error:
        error.__context__ = None
        raise
    except Exception as error:
        words = cause(error)
        for secret in sorted(secrets, key=len, reverse=True):
            words = words.replace(secret, "***")
        clean = ConnectorError(f"{failure}: {words}")
        try:
            raise clean from None
        finally:
            # `from None` only hides the driver's error; error trackers would still find it here.
            clean.__context__ = None
