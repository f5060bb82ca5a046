"""Tables that are left with no time of their own, whose rows every cutoff may therefore see."""

import polars as pl

from reldl.data.discovery import words as hints
from reldl.data.discovery.key_names import key_name
from reldl.data.discovery.time_types import is_spreadsheet_serial, unreadable_time
from reldl.data.discovery.timeline import Timeline
from reldl.data.discovery.words import has_word, names_events, words
from reldl.data.schema import Entry, Schema, Table

_HINTS = hints.TIME_WORDS | hints.PERIODS | hints.INSERTION | hints.vocabulary("step tick wk")
_MONTH = (
    r"jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(tember)?|oct(ober)?"
    r"|nov(ember)?|dec(ember)?"
)
_MOMENT = rf"(?i)\d:\d\d|\dT\d{{4}}|(^|[^a-z])({_MONTH}|q[1-4]|w\d\d)([^a-z]|$)"
_TIME_OF_DAY = r"(?i)^\d\d?:[\d:. ]+([ap]m)?$"
_CYCLE = 12
"""So few values may be weekdays or months of any year, as in a table of opening hours."""


def check_dated(name: str, schema: Schema, declared: Entry, timeline: Timeline, doubts: list[str]) -> None:
    """Refuse to leave events undated beside a column that seems to be their time. If they are, add a doubt."""
    table = schema[name]
    if table.time or table.derived or declared.keys() & {"time", "time_from"}:
        return
    parents = (link.parent for link in table.links)
    if hints.names_entities(name, parents) or _is_dated(table, schema, timeline):
        return
    way_out = f"If its rows have no time, say so with schema={{{name!r}: {{'time': None}}}}."
    for column in timeline.snapshot.frames[name]:
        inferred = None if column.name in declared.get("types", ()) else table.types.get(column.name)
        if inferred and not inferred.is_temporal and _seems_time_column(name, column, timeline):
            if len(schema.tables) > 1 or table.links or names_events(name):
                raise unreadable_time(name, column, way_out)
            # In a lone table no row leads to another, and `day` or `week` is often just an input.
            doubts.append(
                f"Column {column.name!r} of table {name!r} may be its clock, but cannot be read as a time, so "
                f"the rows are taken to have none. If they have, give its format in `types`. {way_out}"
            )
    if names_events(name):
        doubts.append(
            f"Table {name!r} is named for events, but nothing says when they happened, so a prediction may "
            f"see those of its future. Give it a time, or leave it out with tables=. {way_out}"
        )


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
    if is_text and _spells_moments(values):
        return True
    if hints.names_moment(column.name) or words(column.name) == ("time",):
        return True
    if timeline.holds_entities(table) or has_word(column.name, hints.MEASURES | hints.CODES):
        return False
    named = set(words(column.name)) - hints.IDENTIFIERS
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
