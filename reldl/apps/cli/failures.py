"""The message and the exit code for each way to fail."""

from reldl.utils.errors import Error


class Stalled(Error):
    """A feed has stalled. It has a code of its own, so that a scheduler can try again later."""


def failure(error: BaseException) -> tuple[str, int]:
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted.", 130
    if isinstance(error, Error):
        return str(error), 3 if isinstance(error, Stalled) else 1
    return f"Unexpected {type(error).__name__}: {' '.join(str(error).split())} (--debug shows where)", 4
