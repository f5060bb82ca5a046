"""Whether the rows that are held include the ones that are wanted."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from reldl_connectors import Catalog, Selection
from reldl_connectors.collations import split_key


def covers(held: Mapping[str, Selection], selections: Sequence[Selection]) -> bool:
    """Whether every selected column and row is among those held."""
    for wanted in selections:
        have = held.get(wanted.table)
        if (
            have is None
            or not set(wanted.columns) <= set(have.columns)
            or _earlier(have, wanted) != have.since
        ):
            return False
    return True


def widened(catalog: Catalog, held: Mapping[str, Selection], selection: Selection) -> Selection:
    """The selection with all that is held of its table, and is still in the catalog."""
    have = held.get(selection.table, selection)
    columns = ordered(catalog, selection.table, have.columns + selection.columns)
    return Selection(selection.table, columns, _earlier(have, selection))


def ordered(catalog: Catalog, table: str, columns: Iterable[str]) -> tuple[str, ...]:
    """Those that the catalog still has: the table's own columns in its order, and then the comparison keys."""
    wanted = set(columns)
    known = catalog.tables[table].columns
    keys = [name for name in sorted(wanted - known.keys()) if _is_comparison_key(catalog, table, name)]
    own = [name for name in known if name in wanted]
    return (*own, *keys)


def _is_comparison_key(catalog: Catalog, table: str, name: str) -> bool:
    column, collation = split_key(name)
    in_use = (rule.name for other in catalog.tables.values() for rule in other.collations.values())
    return bool(collation) and column in catalog.tables[table].collations and collation in in_use


def _earlier(one: Selection, other: Selection) -> tuple[str, datetime] | None:
    """The bound that includes the rows of both. None, for all rows, unless both bound the same column."""
    if one.since and other.since and one.since[0] == other.since[0]:
        return min(one.since, other.since)
    return None
