"""Ids that repeat but have no table, such as the users in a table of ratings. Each kind gets a derived table."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

import numpy as np
import polars as pl

from reldl.data.discovery.composite_links import COUNTERS
from reldl.data.discovery.findings import Findings
from reldl.data.discovery.key_names import SERIAL
from reldl.data.discovery.link_evidence import Column
from reldl.data.discovery.private import names_subjects
from reldl.data.discovery.words import CODES, MEASURES, PERIODS, TIME_WORDS, noun, vocabulary
from reldl.data.schema import Decision, Entry, Link, Schema
from reldl.data.schema.entries import infers_links
from reldl.data.snapshot.arrays import sampled
from reldl.data.snapshot.conforming import with_derived
from reldl.data.snapshot.snapshot import Snapshot
from reldl.utils.views.wording import listed

_FEWEST_IDS = 100
"""A model learns fewer well enough as the values of a category."""
_VISITS = 1.25
"""At so many different times, on average, an id must occur for its rows to have a past."""
_SUBJECTS = vocabulary("account client customer device handle login member patient player user username")
_CATEGORIES = CODES | vocabulary("city class country county district postal region tract")
_NUMBERINGS = vocabulary("nbr no nr num number")
_NO_IDS = _CATEGORIES | COUNTERS | MEASURES | PERIODS | TIME_WORDS
_CODE = r"^[\w:-]{6,}$"


@dataclass
class _Group:
    """Columns that hold the same ids, the one with the most first."""

    columns: list[Column]

    @property
    def name(self) -> str:
        names = Counter(column.series.name for column in self.columns if column.name.stem)
        return (
            names.most_common(1)[0][0] if names else f"{self.columns[0].table}.{self.columns[0].series.name}"
        )

    def takes(self, column: Column) -> bool:
        first = self.columns[0]
        if column.is_bytes != first.is_bytes:
            return False
        if _noun(column) == _noun(first):
            return column.values.share_in(first.values) >= 0.2
        return not first.values.numeric and column.values.share_in(first.values) >= 0.5


def derive_entities(findings: Findings, declared: Mapping[str, Entry], snapshot: Snapshot) -> Snapshot:
    """The snapshot with a table for each kind of id that gives rows a past, or that joins two tables."""
    groups: list[_Group] = []
    for column in sorted(
        _id_columns(findings, declared, snapshot.schema), key=lambda column: -column.values.count
    ):
        if group := next((group for group in groups if group.takes(column)), None):
            group.columns.append(column)
        else:
            groups.append(_Group([column]))
    chosen = [group for group in groups if _is_worth_a_table(group, snapshot)]
    if not chosen:
        return snapshot
    for group in chosen:
        _derive(findings, group)
    schema = findings.schema()
    return snapshot.under(schema, with_derived(schema, snapshot.frames))


def _id_columns(findings: Findings, declared: Mapping[str, Entry], schema: Schema) -> list[Column]:
    columns = []
    for table in findings.frames:
        entry = findings.entries[table]
        if not infers_links(declared[table]):
            continue
        # The key of a side table may be an entity's id too, unless rows refer to that table by it.
        linked = {column for link in schema[table].links for column in link.columns}
        linked.update(column for link in findings.links_to(table) for column in link.references)
        settled = linked | {*findings.time_columns(table), *declared[table].get("types", ())}
        settled.update(entry.get("ignore", ()), schema[table].key_inputs, *entry.get("shared", ()))
        candidates = (Column(findings, table, name) for name in findings.key_candidates(table))
        columns += [x for x in candidates if x.series.name not in settled and _holds_ids(x, findings)]
    return columns


def _holds_ids(column: Column, findings: Findings) -> bool:
    name = column.name
    column_type = findings.types(column.table).get(column.series.name)
    kind = column_type.kind if column_type else "unused"
    if kind == "private":
        return bool(names_subjects(column.series))
    if kind in ("list", "text") or (kind == "number" and column.is_text) or name.is_amount:
        return False
    if not name.stem:
        return name.marker in SERIAL and not column.is_primary and column.is_keyless
    if name.stem[-1] in _SUBJECTS:
        return True
    if name.stem[-1] in _NO_IDS or name.marker in ("code", "cd"):
        return False
    # A match_num that starts from 1 may count the matches of each tournament.
    may_count = name.marker in _NUMBERINGS and column.values.holds(np.array([1]))[0]
    if name.marker and not may_count:
        return True
    return not column.is_primary and _look_like_ids(column.series[sampled(len(column.series))].drop_nulls())


def _look_like_ids(cells: pl.Series) -> bool:
    """Under any name: long codes of letters and digits, or serial numbers whose neighbours are nothing alike."""
    if len(cells) <= _FEWEST_IDS or cast(int, cells.approx_n_unique()) < _FEWEST_IDS / 2:
        return False
    if cells.dtype == pl.String:
        are_codes = (
            cells.str.contains(_CODE) & cells.str.contains(r"\d{3}|\d\pL") & cells.str.contains(r"\pL")
        )
        return bool(are_codes.sum() > 0.95 * len(cells)) and cells.str.len_chars().n_unique() <= 4
    if not cells.dtype.is_integer():
        return False
    counts = cells.alias("value").value_counts(name="rows").sort("value")
    if counts.height < 2 * _FEWEST_IDS or counts.height < 0.9 * (counts["value"][-1] - counts["value"][0]):
        return False
    # An amount is about as common as the next one, so this is near 0.5 for it.
    rows = counts["rows"].to_numpy().astype(float)
    return bool(np.median(np.diff(rows) ** 2 / (rows[1:] + rows[:-1])) > 1)


def _noun(column: Column) -> str:
    return column.name.stem[-1] if column.name.stem else noun(column.table)


def _is_worth_a_table(group: _Group, snapshot: Snapshot) -> bool:
    repeating = [column for column in group.columns if column.values.repeats]
    if not repeating:
        return False
    joins_tables = len({column.table for column in group.columns}) > 1
    is_someones_key = any(
        column.is_primary or _noun(column) == noun(column.table) for column in group.columns
    )
    if joins_tables and is_someones_key:
        return True
    if group.columns[0].values.count < _FEWEST_IDS:
        return False
    return joins_tables or any(_recurs_in_time(column, snapshot) for column in repeating)


def _recurs_in_time(column: Column, snapshot: Snapshot) -> bool:
    if not snapshot.schema[column.table].is_timed:
        return False
    rows = sampled(len(column.series))
    visits = pl.DataFrame(
        {"id": column.series[rows], "time": snapshot.times(column.table)[rows]}
    ).drop_nulls()
    # A sample thins out each id's rows, so there any clear recurrence counts.
    least = _VISITS if isinstance(rows, slice) else 1.01
    return visits.hash_rows().n_unique() >= least * visits["id"].n_unique()


def _derive(findings: Findings, group: _Group) -> None:
    first = group.columns[0]
    name = group.name
    if name in findings.entries:
        name = f"{first.table}.{first.series.name}"
    key = group.name.rpartition(".")[2] if not first.name.stem else group.name
    entry = Entry(primary_key=(key,), derived=True, foreign_keys={}, time=None, time_from=(), types={})
    findings.entries[name] = entry
    declaration: dict[str, dict[str, dict[str, str]]] = {}
    for column in group.columns:
        label = column.series.name
        types = findings.types(column.table)
        if label in types and types[label].kind == "private":
            entry["types"][key] = types[label]
        else:
            types.pop(label, None)
            if not column.is_primary:
                findings.evidence.pop((column.table, label), None)
        findings.add_link(Link(column.table, (label,), name, (key,)), "An id that has no table of its own.")
        other_type = "private" if label in types else "category"
        declaration.setdefault(column.table, {"types": {}})["types"][label] = other_type
    holders = listed([str(column) for column in group.columns])
    findings.note(name, key, f"The distinct values of {holders}.")
    reading = f"{name} is an entity, with a derived table, and no category"
    evidence = f"the ids in {holders} repeat, and no table lists them"
    findings.decisions.append(Decision(tuple(declaration), reading, evidence, declaration))
