"""Giving one spelling to keys that their database takes for equal, such as 'K7' and 'k7 ' in MySQL.

The database says which are equal, by a comparison key that is copied beside each such column. Once children
spell a key as their parent does, foreign keys and task SQL can compare keys byte by byte.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from reldl.data.schema import Link
from reldl.data.snapshot.array_cache import ArrayCache
from reldl.data.snapshot.arrays import slices
from reldl.data.snapshot.keys import find_rows, repeated
from reldl_connectors import Catalog
from reldl_connectors.collations import comparison_key

Frames = Mapping[str, pl.DataFrame]


class Place(NamedTuple):
    table: str
    column: str


class Pair(NamedTuple):
    """One column of a foreign key, and the column that it refers to."""

    child: Place
    parent: Place


@dataclass(frozen=True)
class Domain:
    """Columns that foreign keys connect under one collation, and that must therefore spell each key alike."""

    collation: str
    pairs: tuple[Pair, ...]

    @property
    def children(self) -> set[Place]:
        return {pair.child for pair in self.pairs}

    @property
    def parents(self) -> set[Place]:
        return {pair.parent for pair in self.pairs}

    @property
    def has_one_parent(self) -> bool:
        """Whether each child refers just once, and to one and the same column."""
        return len(self.parents) == 1 and len(self.children - self.parents) == len(self.pairs)


class Spellings:
    """What a source's collations mean for some foreign keys. For integer keys and exact collations, nothing."""

    def __init__(self, catalog: Catalog, links: Iterable[Link]) -> None:
        self._catalog = catalog
        self.links = sorted({link for link in links if _is_collated(catalog, link)})
        """Those that compare text under a collation."""
        self._domains = _domains(catalog, self.links)
        self._comparison_keys: dict[str, list[str]] = {}
        for domain in self._domains:
            for table, column in self._places(domain):
                self._comparison_keys.setdefault(table, []).append(comparison_key(column, domain.collation))

    def comparison_keys(self, table: str) -> list[str]:
        """What to copy beside the table's columns."""
        return sorted(self._comparison_keys.get(table, ()))

    def apply(self, stored: Frames, array_cache: ArrayCache) -> tuple[dict[str, pl.DataFrame], ArrayCache]:
        """The frames respelt, and the cache for what follows from them."""
        frames = dict(stored)
        own_cache = array_cache.within("respelt", self.links)
        respelt: dict[Place, pl.Series] = {}
        for domain in self._domains:
            respelt |= self._unified(domain, stored, array_cache, own_cache)
        if not respelt:
            return frames, array_cache
        self._restore_parents(respelt, frames)
        for name, frame in frames.items():
            if columns := [cells for place, cells in respelt.items() if place.table == name]:
                frames[name] = self._with_key_intact(name, frame, frame.with_columns(columns))
        return frames, own_cache

    def _places(self, domain: Domain) -> list[Place]:
        """The stored columns, in the order in which their spellings count: those of parents first."""
        places = [place for place in domain.parents | domain.children if place.table in self._catalog.tables]
        return sorted(
            places, key=lambda place: (place in domain.children, place not in domain.parents, place)
        )

    def _unified(
        self, domain: Domain, stored: Frames, array_cache: ArrayCache, own_cache: ArrayCache
    ) -> dict[Place, pl.Series]:
        """The columns that change when each key takes the first of its spellings."""
        places = self._places(domain)
        if any(comparison_key(column, domain.collation) not in stored[table] for table, column in places):
            return {}  # The copy has warned that it lacks them.
        variants = array_cache.cached_frame(
            ("variants", domain), lambda: None, lambda: [_variants(domain, places, stored)]
        )
        unified = {}
        for place in places:
            cells = stored[place.table][place.column]
            changes = variants.filter(pl.col("place") == places.index(place))
            if self._catalog.tables[place.table].collations[place.column].name != domain.collation:
                # By itself this column tells the spellings apart, so only a parent's row can make them one.
                changes = changes.filter("is_parents")
            if changes.height and cells.dtype == pl.String:
                make = partial(_replaced, cells, changes)
                kept = own_cache.cached_frame(("respelt", place), lambda: domain, make)
                unified[place] = kept.to_series().alias(place.column)
        return unified

    def _restore_parents(self, respelt: dict[Place, pl.Series], frames: Frames) -> None:
        """Let a parent that has several spellings itself keep them, as in the keys ('EU', 1) and ('eu', 2).

        Its children then take the spelling of their own parent's row.
        """
        mixed = {
            pair
            for domain in self._domains
            if domain.has_one_parent
            for pair in domain.pairs
            if pair.parent in respelt
        }
        unified = dict(respelt)

        def read(places: Iterable[Place], changed: Mapping[Place, pl.Series]) -> pl.DataFrame:
            columns = (changed.get(place, frames[place.table][place.column]) for place in places)
            return pl.DataFrame({str(position): cells for position, cells in enumerate(columns)})

        for link in self.links:
            pairs = _pairs(link)
            if mixed.isdisjoint(pairs):
                continue
            children, parents = zip(*pairs, strict=True)
            is_exact = _first_rows(read(children, {}), read(parents, {})).is_not_null()
            rows = _first_rows(read(children, unified), read(parents, unified))
            for child, parent in mixed.intersection(pairs):
                own = frames[child.table][child.column]
                if own.dtype == pl.String:
                    taken = (
                        frames[parent.table][parent.column].gather(rows).fill_null(unified.get(child, own))
                    )
                    respelt[child] = own.zip_with(is_exact, taken)
                respelt.pop(parent, None)

    def _with_key_intact(self, name: str, before: pl.DataFrame, after: pl.DataFrame) -> pl.DataFrame:
        """Rows that their table's primary key tells apart stay apart, whatever a join would make of them."""
        key = [column for column in self._catalog.tables[name].primary_key if column in before]
        if not key or after[key].equals(before[key]) or repeated(after[key]).is_empty():
            return after
        return after.with_columns(before[key])


def collation_of(catalog: Catalog, pair: Pair) -> str:
    """The collation under which the database compares two columns. Empty if equal keys arrive equal."""
    child = catalog.tables.get(pair.child.table)
    ours = child and child.collations.get(pair.child.column)
    # A derived table has no collation but that of its children.
    parent = catalog.tables.get(pair.parent.table)
    theirs = parent.collations.get(pair.parent.column) if parent else ours
    if not (child and ours and theirs) or (ours.normalized and theirs.normalized):
        return ""
    declared = (Link(child.name, key.columns, key.table, key.references) for key in child.foreign_keys)
    is_declared = any(pair in _pairs(link) for link in declared)
    return theirs.name if is_declared or theirs.precedence >= ours.precedence else ours.name


def _is_collated(catalog: Catalog, link: Link) -> bool:
    return any(collation_of(catalog, pair) for pair in _pairs(link))


def _pairs(link: Link) -> list[Pair]:
    if len(link.columns) != len(link.references):
        return []  # The schema has yet to complete it, or to refuse it.
    columns = zip(link.columns, link.references, strict=True)
    return [Pair(Place(link.child, ours), Place(link.parent, theirs)) for ours, theirs in columns]


def _domains(catalog: Catalog, links: list[Link]) -> list[Domain]:
    groups: dict[str, list[list[Pair]]] = defaultdict(list)
    for link in links:
        for pair in _pairs(link):
            if collation := collation_of(catalog, pair):
                merged = [pair]
                for group in list(groups[collation]):
                    if any(place in other for other in group for place in pair):
                        merged += group
                        groups[collation].remove(group)
                groups[collation].append(merged)
    return [Domain(collation, tuple(sorted(group))) for collation in groups for group in groups[collation]]


def _variants(domain: Domain, places: list[Place], stored: Frames) -> pl.DataFrame:
    """Each `spelling` in a `place` that is not the `first` of its key, and whether that one `is_parents`."""

    def parts() -> Iterator[pl.DataFrame]:
        for position, place in enumerate(places):
            frame = stored[place.table]
            keys = frame[comparison_key(place.column, domain.collation)]
            cells = frame[place.column]
            if cells.dtype == pl.Binary:
                cells = cells.clear(len(cells))
            for rows in slices(frame.height):
                part = pl.DataFrame(
                    {"key": keys[rows].cast(pl.Binary), "spelling": cells[rows].cast(pl.String)}
                )
                yield part.drop_nulls().with_columns(place=position, is_parents=place in domain.parents)

    # Hashes find the few keys with several spellings, in a fraction of the memory that their text would take.
    pairs = pl.concat(part.select(pl.col("key", "spelling").hash()).unique() for part in parts())
    hashes = pairs.unique()["key"]
    suspects = hashes.filter(hashes.is_duplicated()).implode()
    spellings = pl.concat(part.filter(pl.col("key").hash().is_in(suspects)).unique() for part in parts())
    ranked = spellings.unique().sort("place", "spelling")
    ranked = ranked.with_columns(
        first=pl.col("spelling").first().over("key"), is_parents=pl.col("is_parents").first().over("key")
    )
    return ranked.filter(pl.col("spelling") != pl.col("first")).drop("key")


def _replaced(cells: pl.Series, changes: pl.DataFrame) -> Iterator[pl.DataFrame]:
    changes = changes.unique("spelling")
    for rows in slices(len(cells)):
        yield cells[rows].replace(changes["spelling"], changes["first"]).to_frame("cells")


def _first_rows(keys: pl.DataFrame, table_keys: pl.DataFrame) -> pl.Series:
    """For each key, the first row of `table_keys` that holds it, or null."""
    firsts = table_keys.to_struct().is_first_distinct().arg_true()
    rows = find_rows(keys, table_keys[firsts])
    return firsts.gather(pl.Series(np.maximum(rows, 0)).set(pl.Series(rows < 0), None))
