"""Whether the rows that are held include the ones that are wanted."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from reldl_connectors import Catalog, Selection


def covers(held: Mapping[str, Selection], selections: Sequence[Selection]) -> bool:
    def within(wanted: Selection, have: Selection) -> bool:
        return set(wanted.columns) <= set(have.columns) and _earlier(have, wanted) == have.since

    return all(x.table in held and within(x, held[x.table]) for x in selections)


def widened(catalog: Catalog, held: Mapping[str, Selection], selection: Selection) -> Selection:
    """The selection with all that is held of its table, and is still in the catalog."""
    have = held.get(selection.table, selection)
    columns = ordered(catalog, selection.table, have.columns + selection.columns)
    return Selection(selection.table, columns, _earlier(have, selection))


def ordered(catalog: Catalog, table: str, columns: Iterable[str]) -> tuple[str, ...]:
    return tuple(filter(set(columns).__contains__, catalog.tables[table].columns))


def _earlier(one: Selection, other: Selection) -> tuple[str, datetime] | None:
    comparable = one.since and other.since and one.since[0] == other.since[0]
    return min(filter(None, (one.since, other.since))) if comparable else None
