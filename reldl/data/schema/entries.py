"""The plain form of a schema, as users write it and as model files store it."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any, TypedDict

from reldl.data.schema.tables import ColumnType, Link, Nearest, Table
from reldl.utils.errors import Error, unknown
from reldl.utils.times import Duration

_MOST_NEIGHBOURS = 256


class Entry(TypedDict, total=False):
    """What has been settled about one table. An absent option is still to be inferred."""

    primary_key: tuple[str, ...]
    foreign_keys: dict[str, Link]
    """By label. One with no `references` points at the primary key."""
    has_other_links: bool
    """The foreign keys come from a pattern, so the table's others are still to be inferred."""
    time: str | None
    time_from: tuple[str, ...]
    delay: Duration
    time_parts: tuple[str, ...]
    period: Duration
    known_after: dict[str, str]
    """By a foreign key's label, a column of its parent."""
    late_time: bool
    types: dict[str, ColumnType]
    ignore: tuple[str, ...]
    keep: tuple[str, ...]
    known_at: dict[str, str]
    key_inputs: tuple[str, ...]
    deduplicated: bool
    derived: bool
    numbered: bool
    shared: tuple[tuple[str, ...], ...]
    nearest: Nearest | None


_OPTIONS = (
    "primary_key",
    "foreign_keys",
    "time",
    "time_from",
    "delay",
    "time_parts",
    "period",
    "known_after",
    "late_time",
    "types",
    "ignore",
    "keep",
    "known_at",
    "key_inputs",
    "deduplicated",
    "derived",
    "numbered",
    "shared",
    "nearest",
)
"""The names under which users give a table's options, and under which files store them."""


def infers_links(entry: Entry) -> bool:
    return "foreign_keys" not in entry or entry.get("has_other_links", False)


def read_entries(tables: object) -> dict[str, Entry]:
    """The plain form, checked as far as that can be done without a source."""
    return {name: _entry(name, options) for name, options in _mapping(tables, "the schema").items()}


def write_entry(table: Table, primary_keys: Mapping[str, tuple[str, ...]]) -> dict[str, Any]:
    """A resolved table in the plain form. `primary_keys` are those of all tables."""
    links = labelled(table.links)
    foreign_keys: dict[str, object] = {}
    for label, link in links.items():
        is_simple = link.columns == (label,) and link.references == primary_keys[link.parent]
        foreign_keys[label] = link.parent if is_simple else _write_link(link)
    plain: dict[str, Any] = {
        "primary_key": _write_names(table.primary_key),
        "foreign_keys": foreign_keys,
        "time": table.time,
        "time_from": _write_names([label for label, link in links.items() if link in table.time_from]),
        "delay": _write_delay(table.delay),
        "ignore": list(table.ignore),
        "keep": list(table.keep),
        "known_at": dict(table.known_at),
        "types": _write_types(table.types),
    }
    if table.time_parts:
        plain["time_parts"] = list(table.time_parts)
    if table.period:
        plain["period"] = str(table.period)
    if waits := {
        label: table.known_after[link] for label, link in links.items() if link in table.known_after
    }:
        plain["known_after"] = waits
    if table.late_time:
        plain["late_time"] = True
    if table.key_inputs:
        plain["key_inputs"] = list(table.key_inputs)
    if table.deduplicated:
        plain["deduplicated"] = True
    if table.derived:
        plain["derived"] = True
    if table.numbered:
        plain["numbered"] = True
    if table.shared:
        plain["shared"] = [_write_names(columns) for columns in table.shared]
    if table.nearest:
        plain["nearest"] = _write_nearest(table.nearest)
    return plain


def write_override(entry: Entry) -> dict[str, Any]:
    """An entry in the plain form, with just the options that it has. The others stay to be inferred."""
    plain: dict[str, Any] = {}
    for option in entry:
        match option:
            case "primary_key" | "time_parts" | "time_from" | "ignore" | "keep" | "key_inputs":
                plain[option] = list(entry[option])
            case "time" | "known_at" | "known_after" | "late_time" | "derived" | "numbered" | "deduplicated":
                plain[option] = entry[option]
            case "foreign_keys":
                plain[option] = {label: _write_link(link) for label, link in entry[option].items()}
            case "delay" | "period":
                plain[option] = _write_delay(entry[option])
            case "types":
                plain[option] = _write_types(entry[option])
            case "shared":
                plain[option] = [list(columns) for columns in entry[option]]
            case "nearest":
                nearest = entry[option]
                plain[option] = _write_nearest(nearest) if nearest else None
    return plain


def labelled(links: Iterable[Link]) -> dict[str, Link]:
    """A foreign key goes by its columns, and by its target too where the same columns have several."""
    links = list(links)
    uses = Counter(link.name for link in links)
    by_label = {}
    for link in links:
        label = link.name
        if uses[link.name] > 1:
            label += f"->{link.parent}.{'+'.join(link.references)}"
        by_label[label] = link
    return by_label


def _entry(table: str, options: object) -> Entry:
    entry = Entry()
    for option, value in _mapping(options, f"the schema of table {table!r}", _OPTIONS).items():
        where = f"{option} of table {table!r}"
        match option:
            case "primary_key" | "time_parts" | "time_from" | "ignore" | "keep" | "key_inputs":
                entry[option] = _names(value, where)
            case "foreign_keys":
                targets = _mapping(value, where).items()
                entry[option] = {label: _link(table, label, target, where) for label, target in targets}
            case "time":
                entry[option] = None if value is None else _name(value, where)
            case "delay" | "period":
                entry[option] = Duration.parse(value, where) if value else Duration()
            case "types":
                types = _mapping(value, where).items()
                entry[option] = {column: ColumnType.parse(str(text), where) for column, text in types}
            case "known_at" | "known_after":
                entry[option] = {
                    column: _name(time, where) for column, time in _mapping(value, where).items()
                }
            case "late_time" | "derived" | "numbered" | "deduplicated":
                entry[option] = str(value).lower() == "true"
            case "shared":
                entry[option] = _column_groups(value, where)
            case "nearest":
                entry[option] = None if value is None else _nearest(value, where)
    if entry.get("deduplicated") and not entry.get("primary_key"):
        raise Error(f"Table {table!r} is deduplicated by its key. Give it a primary_key too.")
    if entry.get("time_parts") and (not entry.get("time") or len(entry["time_parts"]) > 2):
        raise Error(
            f"time_parts of table {table!r} takes a column of months and at most one of days, beside a time that "
            "holds years, as in {'time': 'year', 'time_parts': ['month', 'day']}."
        )
    if entry.get("time") and entry.get("time_from"):
        raise Error(f"Table {table!r} has both a time and a time_from. Set one of them to None.")
    return entry


def _column_groups(value: object, where: str) -> tuple[tuple[str, ...], ...]:
    items = value if isinstance(value, list | tuple) else [value]
    groups = [_names(item, where) for item in items]
    return tuple(dict.fromkeys(group for group in groups if group))


def _link(child: str, label: str, target: object, where: str) -> Link:
    where = f"{label!r} in {where}"
    if not isinstance(target, Mapping):
        return Link(child, (label,), _name(target, where), ())
    parts = _mapping(target, where, ("columns", "table", "references"))
    columns = _names(parts.get("columns"), where) or (label,)
    parent = _name(parts.get("table"), f"the table of {where}")
    return Link(child, columns, parent, _names(parts.get("references"), where))


def _nearest(value: object, where: str) -> Nearest:
    parts = _mapping(value, where, ("columns", "k", "threshold"))
    k = _number(parts.get("k", Nearest.k))
    threshold = parts.get("threshold")
    if k not in range(1, _MOST_NEIGHBOURS + 1):
        raise Error(f"k in {where} is {parts['k']!r:.80}. Give a whole number from 1 to {_MOST_NEIGHBOURS}.")
    if threshold is not None and not -1 <= _number(threshold) <= 1:
        raise Error(
            f"threshold in {where} is {threshold!r:.80}. Give a similarity from -1 to 1, such as 0.8."
        )
    columns = _names(parts.get("columns"), where)
    return Nearest(columns, int(k), None if threshold is None else _number(threshold))


def _number(value: object) -> float:
    """NaN for what is no number. A YAML file gives numbers as text."""
    with suppress(ValueError):
        return float(str(value))
    return float("nan")


def _mapping(value: object, where: str, options: Collection[str] | None = None) -> dict[str, Any]:
    if value is None or (isinstance(value, list | tuple) and not value):
        return {}
    if not isinstance(value, Mapping):
        raise Error(f"Expected a mapping such as {{name: value}} for {where}, but got {value!r:.80}.")
    for key in value:
        if options is not None and key not in options:
            raise unknown("option", key, options, where)
    return {_name(key, where): item for key, item in value.items()}


def _names(value: object, where: str) -> tuple[str, ...]:
    """The distinct names in what may be none, one or several."""
    if value is None:
        return ()
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    items = value if isinstance(value, list | tuple) else [value]
    return tuple(dict.fromkeys(_name(item, where) for item in items))


def _name(value: object, where: str) -> str:
    if not isinstance(value, str):
        raise Error(f"Expected one name, as text, for {where}, but got {value!r:.80}.")
    return value


def _write_names(names: Collection[str]) -> str | list[str] | None:
    return list(names) if len(names) > 1 else next(iter(names), None)


def _write_link(link: Link) -> dict[str, Any]:
    return {"columns": list(link.columns), "table": link.parent, "references": list(link.references)}


def _write_delay(delay: Duration) -> str | None:
    return str(delay) if delay else None


def _write_types(types: Mapping[str, ColumnType]) -> dict[str, str]:
    return {column: str(column_type) for column, column_type in types.items()}


def _write_nearest(nearest: Nearest) -> dict[str, Any]:
    return {"columns": list(nearest.columns), "k": nearest.k, "threshold": nearest.threshold}
