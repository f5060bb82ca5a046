"""The message and the exit code for each way to fail."""

from typing import NamedTuple

from reldl.utils.errors import Error, StalledFeedError

BAD_INPUT = 1
STALLED = 3
"""A code of its own, so that a scheduler can try again later."""
UNEXPECTED = 4
INTERRUPTED = 130


class Failure(NamedTuple):
    message: str
    exit_code: int


def failure(error: BaseException) -> Failure:
    if isinstance(error, KeyboardInterrupt):
        return Failure("Interrupted.", INTERRUPTED)
    if isinstance(error, StalledFeedError):
        fix = "If that is expected, pass --allow-stalled TABLE. Nothing was written."
        return Failure(f"{error.cause} {fix}", STALLED)
    if isinstance(error, Error):
        return Failure(str(error), BAD_INPUT)
    words = " ".join(str(error).split())
    return Failure(f"Unexpected {type(error).__name__}: {words} (--debug shows where)", UNEXPECTED)
