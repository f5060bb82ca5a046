"""Names that differ only in case. DuckDB takes them for one, even in quotes, so the SQL's spelling decides."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from reldl.utils.errors import Error


def meant_by(written: Collection[str], names: Iterable[str], what: str) -> list[str]:
    """The `names` that SQL means by those `written` in it. `what` they are is for the error."""
    meant = []
    for alike in _by_folded(names).values():
        spellings = {name for name in written if _folded(name) == _folded(alike[0])}
        if len(alike) == 1 and spellings:
            meant.append(alike[0])
        elif len(spellings) == 1 and spellings <= set(alike):
            meant.extend(spellings)
        elif spellings:
            raise Error(
                f"The task's SQL cannot tell the {what} {' and '.join(map(repr, alike))} apart, since DuckDB "
                "ignores case. Use only one of them, spelt exactly so, or rename one in a view."
            )
    return meant


def renamed_apart(written: Collection[str], columns: Collection[str], table: str) -> dict[str, str]:
    """New names for the columns that DuckDB would confuse with the one that the SQL means."""
    meant = meant_by(written, columns, f"columns of {table!r}")
    renames: dict[str, str] = {}
    for alike in _by_folded(columns).values():
        kept = next((name for name in alike if name in meant), alike[0])
        others = [name for name in alike if name != kept]
        renames |= {name: f"{name} (case {number})" for number, name in enumerate(others, start=2)}
    return renames


def _by_folded(names: Iterable[str]) -> dict[bytes, list[str]]:
    groups = defaultdict(list)
    for name in names:
        groups[_folded(name)].append(name)
    return groups


def _folded(name: str) -> bytes:
    return name.encode().lower()  # DuckDB folds only ASCII letters.
