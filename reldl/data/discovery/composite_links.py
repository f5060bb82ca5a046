"""Finding foreign keys of several columns, such as a return's order and line number."""

from itertools import islice, product

import polars as pl

from reldl.data.discovery.findings import Findings
from reldl.data.discovery.key_names import Match, key_name, match_table
from reldl.data.discovery.key_values import is_unique
from reldl.data.discovery.link_evidence import NEARLY_ALL, Column
from reldl.data.discovery.links import Columns
from reldl.data.discovery.words import has_word, names_entities, vocabulary
from reldl.data.schema import Link
from reldl.data.snapshot.arrays import sampled
from reldl.data.snapshot.keys import NULL, find_rows, repeated

COUNTERS = vocabulary("line seq sequence position version")
_FEWEST_CODES = 10
_MOST_TRIES = 8
_WIDEST_KEY = 3


def find_composite_links(findings: Findings, columns: Columns, undeclared: list[str]) -> None:
    """Give the `undeclared` tables a foreign key to any table whose whole key they hold."""
    for parent, frame in findings.frames.items():
        key = findings.entries[parent].get("primary_key")
        key = _leading_key(findings, parent) if key is None else key
        candidates = {column.series.name: column for column in columns[parent]}
        if not set(key) <= candidates.keys() or not _is_composite_key(findings, parent, key):
            continue
        parts = [candidates[name] for name in key]
        is_settled = "primary_key" in findings.entries[parent]
        links = [
            Link(child, names, parent, key)
            for child in undeclared
            if child != parent
            for names in _holders(columns[child], parts, is_settled)
        ]
        # Where one part is a key by itself, a link by both would only repeat the link by that part.
        if (
            links
            and repeated(frame[list(key)]).is_empty()
            and not any(is_unique(frame[name]) for name in key)
        ):
            for link in links:
                _add_if_held(findings, link)


def _leading_key(findings: Findings, table: str) -> tuple[str, ...]:
    """The fewest first columns that may be unique together, as far as a sample of the rows tells."""
    frame = findings.frames[table]
    for width in range(2, _WIDEST_KEY + 1):
        key = tuple(frame.columns[:width])
        is_likely = set(key) <= set(findings.key_candidates(table)) and _is_composite_key(
            findings, table, key
        )
        if is_likely and repeated(frame[list(key)][sampled(frame.height)]).is_empty():
            return key
    return ()


def _is_composite_key(findings: Findings, table: str, key: tuple[str, ...]) -> bool:
    linked = {column for link in findings.links(table) for column in link.columns}
    # Two tables that merely pair the same parents do not refer to each other.
    own = [column for column in key if column not in linked]
    if len(key) < 2 or not own:
        return False
    if any(match_table(table, column, table) == Match.EXACT or not key_name(column).stem for column in own):
        return True
    return all(key_name(column).marker or has_word(column, COUNTERS) for column in own)


def _holders(columns: list[Column], parts: list[Column], is_settled: bool) -> list[tuple[str, ...]]:
    """Each way in which a table's columns may hold the parts of a key."""
    choices = []
    # A part that is found by name spares most tables a look at their values.
    for part in sorted(parts, key=lambda part: part.is_text):
        named = [column for column in columns if _is_named_as(column, part)]
        if not named and is_settled and part.is_text:
            named = [column for column in columns if column.is_text and _holds_codes_of(column, part)]
        if not named:
            return []
        choices.append((part, [column.series.name for column in named]))
    by_part = dict(choices)
    ways = islice(product(*(by_part[part] for part in parts)), _MOST_TRIES)
    return [names for names in ways if len(set(names)) == len(names)]


def _is_named_as(column: Column, part: Column) -> bool:
    if not part.name.stem:  # The `id` of (tenant_id, id) goes by its table's name elsewhere.
        return match_table(column.table, column.series.name, part.table) > Match.HINT
    if column.series.name == part.series.name:
        return True
    return bool(part.name.marker and column.name.marker) and column.name.stem == part.name.stem


def _holds_codes_of(column: Column, part: Column) -> bool:
    return column.values.count >= _FEWEST_CODES and column.values.share_in(part.values) >= NEARLY_ALL


def _add_if_held(findings: Findings, link: Link) -> None:
    values = findings.frames[link.child][list(link.columns)]
    keys = findings.frames[link.parent][list(link.references)]
    rows = find_rows(values, keys)
    is_there = rows[rows != NULL] >= 0
    # If the child's values are unique too and no fewer, either table could be the parent.
    mirrors = values.height >= keys.height and values.n_unique() == values.height
    if names_entities(link.parent) and not names_entities(link.child):
        mirrors = False
    if len(is_there) and is_there.mean() >= NEARLY_ALL and not mirrors and not _counts_itself(values, keys):
        findings.add_link(
            link, f"It holds each part of that key; {is_there.mean():.0%} of its values are there."
        )


def _counts_itself(values: pl.DataFrame, keys: pl.DataFrame) -> bool:
    """A stay's two procedures, numbered 1 and 2, fit among its nine diagnoses without referring to them."""
    *owner, counter = values.columns
    if not has_word(counter, COUNTERS) or not all(x.dtypes[-1].is_integer() for x in (values, keys)):
        return False
    first = keys[keys.columns[-1]].min()
    groups = values.group_by(owner).agg(rows=pl.len(), span=pl.col(counter).max() - first + 1)
    if groups.height < _FEWEST_CODES or (groups["rows"] == groups["span"]).sum() < 0.9 * groups.height:
        return False
    # Rows that refer to all of a parent's lines are numbered from 1 too, but then the next number is not there.
    following = groups.select(*owner, pl.col("span") + first)
    return bool((find_rows(following, keys) >= 0).mean() > 0.2)
