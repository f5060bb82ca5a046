"""Reading only the new rows of a table that is declared append-only, and checking that this was enough."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property

import polars as pl

from reldl.data.store.segments import as_batch, slices
from reldl.utils.errors import Error, unknown
from reldl_connectors import KEY_MODULUS, Catalog, Comparison, Selection, Transaction, concat

AppendOnly = Sequence[str] | Mapping[str, str] | None
_MOST_TIES = 10_000


@dataclass(frozen=True)
class Growth:
    """How the new rows of an append-only table are found."""

    column: str
    """The column whose values are greater in newer rows."""
    key: str
    """The column that best tells rows apart."""


def read_append_only(
    given: AppendOnly, catalog: Catalog, primary_keys: Mapping[str, tuple[str, ...]]
) -> dict[str, Growth]:
    """The option `append_only`, checked against the catalog."""
    if given is None:
        return {}
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, Sequence | Mapping | set):
        raise Error(f"append_only must list tables, or map them to columns; got {given!r}.")
    growths = {}
    for name in names:
        if name not in catalog.tables:
            raise unknown("table", name, catalog.tables, "append_only")
        key = primary_keys[name][0] if len(primary_keys[name]) == 1 else None
        named = given[name] if isinstance(given, Mapping) else None
        column = named or key
        if column is None:
            raise Error(
                f"Table {name!r} declares no primary key of one column. Give it one in the schema, "
                f"or name a column that grows, as in append_only={{{name!r}: 'loaded_at'}}."
            )
        if str(column) not in catalog.tables[name].columns:
            raise unknown("column", column, catalog.tables[name].columns, f"append_only of table {name!r}")
        growths[name] = Growth(column, key or column)
    return growths


class Append:
    """One attempt to extend a table's stored rows."""

    def __init__(
        self, source: Transaction, selection: Selection, growth: Growth, old: pl.DataFrame, added: int
    ) -> None:
        """`added` is how much the table's checksum has risen since the `old` rows were stored."""
        self._source = source
        self._selection = selection
        self._old = old
        self._column = old[growth.column]
        self._greatest = self._column.alias("greatest").to_frame().max().to_series()
        self._key = growth.key if old[growth.key].dtype.is_integer() else None
        self._past = _past(growth.column, self._greatest)
        self._tally = source.tally(selection, self._key) if self._past else None
        self._added = added

    @cached_property
    def newer(self) -> Selection | None:
        """The rows to fetch. None if the source cannot pick them out, or if the old ones were reloaded."""
        newer = replace(self._selection, only=self._past)
        return newer if self._tally and self._source.checksum(newer) == self._added else None

    def gave_all(self, rows: pl.DataFrame) -> bool:
        """Whether the old and the newer rows together are what the source holds."""
        if self._key is not None and not rows[self._key].dtype.is_integer():
            return False
        # A deleted row and a late one cancel out in the count, but not in the sum of the keys.
        keys = () if self._key is None else slices(rows[self._key].to_frame())
        remainder = pl.all().cast(pl.Int128).abs() % KEY_MODULUS
        remainders = sum(part.select(remainder.sum()).item() for part in keys)
        return self._tally == (rows.height, remainders) and self._last_rows_agree()

    def _last_rows_agree(self) -> bool:
        """An engine may give the key of a deleted last row to the next one."""
        assert self._past
        is_last = self._column == self._greatest
        if (count := int(is_last.sum())) > _MOST_TIES:
            return True
        present = self._source.batches(replace(self._selection, only=replace(self._past, operator="=")))
        both = concat([as_batch(self._old.filter(is_last)), *present])
        columns = {str(position): cells for position, cells in enumerate(both.columns)}
        hashes = pl.DataFrame(columns).hash_rows()
        return hashes[:count].sort().equals(hashes[count:].sort())


def _past(column: str, greatest: pl.Series) -> Comparison | None:
    """The test for values above the `greatest`. None if it cannot be put to the source in plain SQL."""
    dtype = greatest.dtype
    if greatest.has_nulls() or not (dtype.is_numeric() or dtype in (pl.String, pl.Date, pl.Datetime)):
        return None
    if dtype == pl.Datetime:
        greatest = greatest.dt.replace_time_zone(None)  # Both it and every session are in UTC.
    text = greatest.cast(pl.String).item()
    past = Comparison(column, ">", Decimal(text) if dtype.is_numeric() else text)
    return past if past.literal else None
