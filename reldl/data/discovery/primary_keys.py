"""Finding primary keys where none is declared."""

from enum import IntEnum

import polars as pl

from reldl.data.discovery.findings import Findings
from reldl.data.discovery.key_names import SERIAL, Match, abbreviates, key_name, match_column, match_table
from reldl.data.discovery.key_values import is_composite_key, is_unique
from reldl.data.discovery.words import PERIODS, TIME_WORDS, akin, has_word, names_entities, noun, table_words
from reldl.data.schema import Decision
from reldl.data.schema.entries import infers_links
from reldl.data.snapshot.columns import TOLERATED
from reldl.data.snapshot.conforming import deduplicated
from reldl.utils.views.wording import counted

_FEWEST_NUMBERED = 50


class _Rank(IntEnum):
    """How plainly a column is named as its table's primary key."""

    NONE = 0
    FIRST = 1
    AKIN = 2
    OWN = 3


_WHY = {
    _Rank.FIRST: "the first column, named as a key",
    _Rank.AKIN: "named like its table",
    _Rank.OWN: "named as its table's key",
}


def find_primary_keys(findings: Findings) -> list[str]:
    """Give a key to each table that shows one. Returns all the tables that had none declared."""
    for name, frame in findings.frames.items():
        if findings.entries[name].get("deduplicated"):
            findings.frames[name] = deduplicated(frame, findings.entries[name].get("primary_key", ()))
    undeclared = [name for name in findings.frames if "primary_key" not in findings.entries[name]]
    for name in undeclared:
        _find_primary_key(findings, name)
    return undeclared


def _find_primary_key(findings: Findings, table: str) -> None:
    frame = findings.frames[table]
    ranks = {column: _rank(findings, table, column) for column in findings.key_candidates(table)}
    named = [column for column, rank in ranks.items() if rank]
    named.sort(key=lambda column: (-ranks[column], key_name(column).marker not in SERIAL))
    for column in named:
        if (ranks[column] == _Rank.OWN or not frame[column].has_nulls()) and is_unique(frame[column]):
            findings.set_key(table, (column,), f"Unique, and {_WHY[ranks[column]]}.")
            return
    for link in findings.links_to(table):
        if not link.references and set(link.columns) <= set(frame.columns):
            findings.set_key(table, link.columns, "A link of the same name points at this table.")
            return
    if named and ranks[named[0]] == _Rank.OWN and (names_entities(table) or _is_named(findings, table)):
        _rescue_key(findings, table, named[0])


def _rescue_key(findings: Findings, table: str, column: str) -> None:
    """An id that repeats may be unique within a season or a tenant, or but for a few stray rows."""
    frame = findings.frames[table]
    for other in findings.key_candidates(table):
        key = tuple(name for name in frame.columns if name in (column, other))
        if other != column and is_composite_key(frame[list(key)]):
            findings.set_key(
                table, key, f"{column} is named as its table's key, and unique for each {other}."
            )
            return
    first_rows = deduplicated(frame, (column,))
    strays = frame.height - first_rows.height
    reading = f"{table}.{column} is no key"
    evidence = f"{counted(strays, 'row')} of {frame.height:,} repeat an earlier row's {column}"
    if strays > TOLERATED * frame.height and frame.n_unique() > first_rows.height:
        findings.note(table, column, "Named as its table's key, but its values repeat.")
        declaration = {table: {"primary_key": column, "deduplicated": True}}
        findings.decisions.append(Decision((table,), reading, evidence, declaration))
        return
    # Doing without the key would cost the table its links, and its children their times.
    findings.frames[table] = first_rows
    findings.entries[table]["deduplicated"] = True
    findings.set_key(table, (column,), "Named as its table's key, and unique but for repeated rows.")
    reading = f"{table} is read with only the first row for each {column}"
    decision = Decision((table,), reading, evidence, {table: {"primary_key": None}})
    findings.decisions.append(decision)
    findings.doubts.append(f"Table {decision}")


def adopt_referenced_keys(findings: Findings, undeclared: list[str]) -> None:
    """The columns by which other tables know a row make a better key than one that nothing uses."""
    for name in undeclared:
        key = findings.entries[name].get("primary_key", ())
        referenced = sorted({link.references or key for link in findings.links_to(name)})
        if not referenced or key in referenced or findings.entries[name].get("deduplicated"):
            continue
        # An email address or a loader's own id may be referred to, but the id beside it remains the key.
        if not key or (key_name(referenced[0][0]).marker and _is_referred_to_by_name(findings, name)):
            for column in key:
                findings.evidence.pop((name, column), None)
            findings.set_key(name, referenced[0], "Unique, and other tables refer to rows by it.")


def _is_referred_to_by_name(findings: Findings, table: str) -> bool:
    return any(
        match_table(link.child, column, table) or match_column(column, table, reference)
        for link in findings.links_to(table)
        for column, reference in zip(link.columns, link.references, strict=False)
    )


def adopt_unlinked_keys(findings: Findings, undeclared: list[str]) -> None:
    """`order_items.item_id` might have named products. Once it is known not to, it is the primary key."""
    for name in undeclared:
        linked = {column for link in findings.links(name) for column in link.columns}
        for column in findings.key_candidates(name):
            if column in linked or findings.entries[name].get("primary_key"):
                continue
            cells = findings.frames[name][column]
            if (why := _why_key(findings, name, cells)) and not cells.has_nulls() and is_unique(cells):
                findings.set_key(name, (column,), f"Unique, and {why}.")


def _why_key(findings: Findings, table: str, cells: pl.Series) -> str | None:
    """What makes a column that is no link look like its table's key."""
    name = key_name(cells.name)
    if name.marker in SERIAL and name.stem == (noun(table),):
        return _WHY[_Rank.AKIN]
    is_first = cells.name == findings.frames[table].columns[0]
    if is_first and name.marker in SERIAL and name.stem and noun(table).endswith(name.stem[-1]):
        return _WHY[_Rank.AKIN]
    # In a table without links, such a column may be all that tells its rows' order or size.
    is_nameless = not (name.is_amount or name.marker or has_word(cells.name, PERIODS | TIME_WORDS))
    if is_nameless and findings.links(table) and _numbers_rows(cells):
        return "it numbers the rows"
    return None


def _numbers_rows(cells: pl.Series) -> bool:
    if not cells.dtype.is_integer() or len(cells) < _FEWEST_NUMBERED:
        return False
    return (cells.min(), cells.max()) in ((0, len(cells) - 1), (1, len(cells)))


def _rank(findings: Findings, table: str, column: str) -> _Rank:
    name = key_name(column)
    nouns = table_words(table)
    if name.marker in SERIAL | {"uuid", "guid"} and name.text in ("", "".join(nouns)):
        return _Rank.OWN
    is_first = column == findings.frames[table].columns[0]
    last_word = name.stem[-1] if name.stem else ""
    is_short = abbreviates(last_word, noun(table))
    if not (name.is_keylike or name.stem == nouns or (is_first and is_short)):
        return _Rank.NONE
    # Where orders.customer_id happens to be unique today, it will not be tomorrow.
    if _names_another(findings, table, column) or any(
        column in link.columns for link in findings.links(table)
    ):
        return _Rank.NONE
    is_akin = name.stem == nouns or not last_word or akin(last_word, noun(table)) or is_short
    if is_akin and (is_first or len(name.stem) <= len(nouns)):
        return _Rank.AKIN
    return _Rank.FIRST if is_first else _Rank.NONE


def _names_another(findings: Findings, table: str, column: str) -> bool:
    """Whether the column's name points more plainly at another table, or as plainly at one with a shorter name."""

    def claim(parent: str) -> tuple[Match, int]:
        return match_table(table, column, parent), -len(table_words(parent))

    own = claim(table)
    return any(match and (match, brevity) > own for match, brevity in map(claim, findings.frames))


def _is_named(findings: Findings, table: str) -> bool:
    """Whether a foreign key points at the table, or a column elsewhere is plainly named as one that would."""
    if findings.links_to(table):
        return True
    for other, frame in findings.frames.items():
        if other == table or not infers_links(findings.entries[other]):
            continue
        for column in frame.columns:
            if key_name(column).marker and match_table(other, column, table) == Match.EXACT:
                return True
    return False
