"""Tables that are left with no time of their own, whose rows every cutoff may therefore see."""

from collections.abc import Mapping

import polars as pl

from reldl.data.discovery import words as hints
from reldl.data.discovery.findings import Findings
from reldl.data.discovery.key_names import key_name
from reldl.data.discovery.time_types import (
    is_coarse,
    is_spreadsheet_serial,
    looks_like_dates,
    possible_time,
    unreadable_time,
)
from reldl.data.discovery.timeline import Timeline
from reldl.data.discovery.words import has_word, names_entities, names_events, words
from reldl.data.schema import Decision, Entry, Schema, Table
from reldl.data.schema.assembly import inheritance_order

_HINTS = hints.TIME_WORDS | hints.PERIODS | hints.INSERTION | hints.vocabulary("step tick wk")
_MONTH = (
    r"jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(tember)?|oct(ober)?"
    r"|nov(ember)?|dec(ember)?"
)
_MOMENT = rf"(?i)\d:\d\d|\dT\d{{4}}|(^|[^a-z])({_MONTH}|q[1-4]|w\d\d)([^a-z]|$)"
_SEASON = r"(?i)^(fy ?)?(19|20)?(?<first>\d\d)\W(19|20)?(?<next>\d\d)$"
_FISCAL_YEAR = r"(?i)^fy ?(19|20)?\d\d$"
_TIME_OF_DAY = r"(?i)^\d\d?:[\d:. ]+([ap]m)?$"
_CYCLE = 12
"""So few values may be weekdays or months of any year, as in a table of opening hours."""


def check_dated(findings: Findings, declared: Mapping[str, Entry], timeline: Timeline) -> None:
    """Withhold the events whose time cannot be read, and warn of those that show no trace of one."""
    schema = findings.schema()
    withheld: list[str] = []
    for name in inheritance_order(schema.tables):
        table = schema[name]
        if table.time or table.derived or name in withheld or declared[name].keys() & {"time", "time_from"}:
            continue
        parents = (link.parent for link in table.links)
        if hints.names_entities(name, parents) or _is_dated(table, schema, timeline):
            continue
        way_out = f"If its rows have no time, say so with schema={{{name!r}: {{'time': None}}}}."
        column = _unread_time(table, declared[name], timeline)
        if column is None:
            if names_events(name) and (table.links or not hints.names_details(name)):
                findings.doubts.append(
                    f"Table {name!r} is named for events, but nothing says when they happened, so a prediction "
                    f"may see those of its future. Give it a time, or leave it out with tables=. {way_out}"
                )
        elif len(schema.tables) > 1 or table.links:
            withheld += _withhold(name, column.name, findings, declared, timeline)
            findings.doubts.append(
                str(unreadable_time(name, column, f"Until then it is hidden from other tables. {way_out}"))
            )
        elif column.dtype == pl.String and looks_like_dates(column.drop_nulls().unique()):
            raise unreadable_time(name, column, f"No one format fits all its values. {way_out}")
        else:
            # In a lone table no row leads to another, and `day` or `week` is often just an input.
            findings.doubts.append(
                f"Column {column.name!r} of table {name!r} may be its clock, but cannot be read as a time, so "
                f"the rows are taken to have none. If they have, give its format in `types`. {way_out}"
            )


def _unread_time(table: Table, declared: Entry, timeline: Timeline) -> pl.Series | None:
    """A column that is named or spelt like a time, but could not be read as one."""
    for column in timeline.snapshot.frames[table.name]:
        inferred = None if column.name in declared.get("types", ()) else table.types.get(column.name)
        if inferred and not inferred.is_temporal and _seems_time_column(table.name, column, timeline):
            return column
    return None


def _withhold(
    name: str, column: str, findings: Findings, declared: Mapping[str, Entry], timeline: Timeline
) -> list[str]:
    """Cut the table off from its parents, and likewise the rows that have no time but its own. Names them all."""
    schema = findings.schema()
    cut = [name]
    for parent in cut:
        for child in (schema[link.child] for link in schema.links if link.parent == parent):
            has_own = (
                child.time or declared[child.name].get("time_from") or _is_dated(child, schema, timeline)
            )
            if not has_own and not names_entities(child.name) and child.name not in cut:
                cut.append(child.name)
    for table in cut:
        _unlink(schema[table], cut, findings)
    # Entities that were only the values of these tables' columns go with them.
    for derived in (table.name for table in schema if table.derived and not findings.links_to(table.name)):
        del findings.entries[derived]
    reading = f"Rows of {', '.join(sorted(cut))} are hidden from other tables"
    evidence = (
        f"{name}.{column} seems to say when they happened, but is no time until `types` gives its format"
    )
    declaration = {name: {"time": None}}
    findings.decisions.append(Decision(tuple(sorted(cut)), reading, evidence, declaration, withholds=True))
    return cut


def _unlink(table: Table, cut: list[str], findings: Findings) -> None:
    entry = findings.entries[table.name]
    links = entry.get("foreign_keys", {})
    entry["foreign_keys"] = {
        label: link for label, link in links.items() if link.parent in cut and link.parent != table.name
    }
    entry["time_from"] = ()
    entry["known_after"] = {}
    # A task that names an id as its entity would link the table again.
    elsewhere = {
        column for name, frame in findings.frames.items() if name not in cut for column in frame.columns
    }
    ids = {
        column
        for column in findings.frames[table.name].columns
        if column in elsewhere and key_name(column).marker
    }
    ids.update(column for link in table.links for column in link.columns)
    needed = {*findings.schema().key_columns(table.name), *table.keep, *table.ignore}
    entry["ignore"] = (*table.ignore, *sorted(ids - needed))


def _is_dated(table: Table, schema: Schema, timeline: Timeline) -> bool:
    """An order that dates from its customer's sign-up is as early as a static one."""
    pending = [table]
    while pending:
        table = pending.pop()
        if table.time and (hints.names_period(table.name) or not timeline.holds_entities(table.name)):
            return True
        pending += [schema[link.parent] for link in table.time_from]
    return False


def _seems_time_column(table: str, column: pl.Series, timeline: Timeline) -> bool:
    values = column.drop_nulls().unique()
    is_text = values.dtype == pl.String
    if values.is_empty() or not (is_text or values.dtype.is_numeric()) or has_word(column.name, hints.BIRTH):
        return False
    if is_text and values.str.contains(_TIME_OF_DAY).all():
        return False
    if is_text and (
        _spells_moments(values) or (looks_like_dates(values) and values.str.contains(r"\d{4}").any())
    ):
        return True
    if hints.names_moment(column.name) or words(column.name) == ("time",):
        return True
    if (reading := possible_time(column)) and is_coarse(reading):
        return False  # Years can be read, and were found not to date the rows.
    if timeline.holds_entities(table) or has_word(column.name, hints.MEASURES | hints.CODES):
        return False
    if is_text and _spells_seasons(values):
        return True
    # The `visit_day` of `visits` is just its `day`.
    named = set(words(column.name)) - hints.IDENTIFIERS - (set(hints.table_words(table)) - _HINTS)
    hinted = (named and named <= _HINTS) or words(column.name)[-1:] == ("on",)
    if hinted and len(values) > (2 if names_events(table) else _CYCLE):
        return True
    # A column such as `itemid` is a key, whatever range its numbers lie in.
    is_key = key_name(column.name).marker
    return not (is_text or is_key) and len(values) > 2 and is_spreadsheet_serial(values)


def _spells_moments(text: pl.Series) -> bool:
    """A year and a month, quarter, week or hour, but no further word: "March 2024 sale" is a name."""
    is_name = text.str.replace_all(rf"(?i){_MONTH}|\pL+day", " ").str.contains(r"\pL{4}")
    return (text.str.contains(r"(19|20)\d\d") & text.str.contains(_MOMENT) & ~is_name).sum() > 0.9 * len(text)


def _spells_seasons(text: pl.Series) -> bool:
    """Years that are not the calendar's, such as "2019/20" and "FY2020"."""
    years = text.str.extract_groups(_SEASON).struct
    step = years.field("next").cast(pl.Int16, strict=False) - years.field("first").cast(
        pl.Int16, strict=False
    )
    return ((step % 100 == 1) | text.str.contains(_FISCAL_YEAR)).sum() > max(0.9 * len(text), 1)
