"""The one exception that users can cause, and the checks that many calls share."""

from collections.abc import Iterable
from difflib import get_close_matches


class Error(Exception):
    """Something that the user can put right. The message names the cause and the fix."""

    __module__ = "reldl"

    def __init__(self, message: str) -> None:
        # Messages quote arguments, and any argument may be a URL that was given in the wrong place.
        super().__init__(without_passwords(message))


class StalledFeedError(Error):
    """A `ScoringSession` scored nothing, since these `tables` lack rows. The same call may succeed later."""

    __module__ = "reldl"

    def __init__(self, cause: str, tables: list[str]) -> None:
        super().__init__(f"{cause} If that is expected, pass allow_stalled={tables}.")
        self.cause = cause
        self.tables = tables

    def __reduce__(self) -> tuple[object, ...]:
        return StalledFeedError, (self.cause, self.tables)


class InSampleWarning(UserWarning):
    """Scores were asked for at cutoffs whose outcomes the model has learnt from."""

    __module__ = "reldl"


class StalledFeedWarning(UserWarning):
    """A table has fallen silent, has lost rows, links or values, or was loaded twice, so the scores are wrong."""

    __module__ = "reldl"


def without_passwords(text: str) -> str:
    # Imported on first use, so that `import reldl` and `reldl --help` load no Arrow.
    from reldl_connectors import passwords

    return passwords.without_passwords(text)


def check_no_password(**arguments: object) -> None:
    """For names that are kept unchecked until later, and shown meanwhile."""
    for name, value in arguments.items():
        if without_passwords(repr(value)) != repr(value):
            raise Error(f"`{name}` is {value!r}, which holds a password. Give a name, and not a URL.")


def check_database(db: object) -> None:
    if not hasattr(db, "snapshot"):
        raise Error(f"Expected a database, not a {type(db).__name__}. Open it first with reldl.connect(...).")


def unknown(what: str, name: object, known: Iterable[str], where: str = "") -> Error:
    """The error for a name that does not exist, with the nearest one or else the choices."""
    choices = {choice.lower(): choice for choice in known}
    if near := get_close_matches(str(name).lower(), choices, n=1):
        fix = f"Did you mean {choices[near[0]]!r}?"
    elif choices:
        shown = ", ".join(map(repr, list(choices.values())[:20]))
        fix = f"Choose one of {shown}{', ...' if len(choices) > 20 else ''}."
    else:
        fix = "There are none."
    return Error(f"Unknown {what} {name!r}{f' in {where}' if where else ''}. {fix}")
