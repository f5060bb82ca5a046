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
    """By label. A link with no `references` points at the primary key."""
    time: str | None
    time_from: tuple[str, ...]
    delay: Duration
    types: dict[str, ColumnType]
    ignore: tuple[str, ...]
    keep: tuple[str, ...]
    known_at: dict[str, str]
    derived: bool
    numbered: bool
    shared: tuple[tuple[str, ...], ...]
    nearest: Nearest | None


def read_entries(tables: object) -> dict[str, Entry]:
    return {name: _entry(name, options) for name, options in _mapping(tables, "the schema").items()}


def write_entry(table: Table, primary_keys: Mapping[str, tuple[str, ...]]) -> dict[str, Any]:
    def target(label: str, link: Link) -> object:
        if link.columns == (label,) and link.references == primary_keys[link.parent]:
            return link.parent
        return {"columns": list(link.columns), "table": link.parent, "references": list(link.references)}

    links = labelled(table.links)
    return {
        "primary_key": _plain(table.primary_key),
        "foreign_keys": {label: target(label, link) for label, link in links.items()},
        "time": table.time,
        "time_from": _plain([label for label, link in links.items() if link in table.time_from]),
        "delay": str(table.delay) if table.delay else None,
        "ignore": list(table.ignore),
        "keep": list(table.keep),
        "known_at": dict(table.known_at),
        "types": {column: str(column_type) for column, column_type in table.types.items()},
        **({"derived": True} if table.derived else {}),
        **({"numbered": True} if table.numbered else {}),
        **({"shared": [_plain(columns) for columns in table.shared]} if table.shared else {}),
        **({"nearest": vars(near) | {"columns": list(near.columns)}} if (near := table.nearest) else {}),
    }


def labelled(links: Iterable[Link]) -> dict[str, Link]:
    """A link goes by its columns, and by its target too where the same columns have several."""
    links = list(links)
    uses = Counter(link.name for link in links)
    return {
        link.name if uses[link.name] == 1 else f"{link.name}->{link.parent}.{'+'.join(link.references)}": link
        for link in links
    }


def _entry(table: str, options: object) -> Entry:
    entry = Entry()
    for option, value in _mapping(options, f"the schema of table {table!r}", Entry.__annotations__).items():
        where = f"{option} of table {table!r}"
        match option:
            case "primary_key" | "time_from" | "ignore" | "keep":
                entry[option] = _names(value, where)
            case "foreign_keys":
                entry[option] = {k: _link(table, k, v, where) for k, v in _mapping(value, where).items()}
            case "time":
                entry[option] = None if value is None else _name(value, where)
            case "delay":
                entry[option] = Duration.parse(value, where) if value else Duration()
            case "types":
                entry[option] = {
                    k: ColumnType.parse(str(v), where) for k, v in _mapping(value, where).items()
                }
            case "known_at":
                entry[option] = {k: _name(v, where) for k, v in _mapping(value, where).items()}
            case "derived" | "numbered":
                entry[option] = str(value).lower() == "true"
            case "shared":
                groups = (_names(x, where) for x in (value if isinstance(value, list | tuple) else [value]))
                entry[option] = tuple(dict.fromkeys(filter(None, groups)))
            case "nearest":
                entry[option] = None if value is None else _nearest(value, where)
    if entry.get("time") and entry.get("time_from"):
        raise Error(f"Table {table!r} has both a time and a time_from. Set one of them to None.")
    return entry


def _link(child: str, label: str, target: object, where: str) -> Link:
    where = f"{label!r} in {where}"
    if not isinstance(target, Mapping):
        return Link(child, (label,), _name(target, where), ())
    parts = _mapping(target, where, ("columns", "table", "references"))
    columns = _names(parts.get("columns"), where) or (label,)
    parent = _name(parts.get("table"), f"the table of {where}")
    return Link(child, columns, parent, _names(parts.get("references"), where))


def _nearest(value: object, where: str) -> Nearest:
    parts = _mapping(value, where, Nearest.__annotations__)
    k, threshold = _number(parts.get("k", Nearest.k)), parts.get("threshold")
    if k not in range(1, _MOST_NEIGHBOURS + 1):
        raise Error(f"k in {where} is {parts['k']!r:.80}. Give a whole number from 1 to {_MOST_NEIGHBOURS}.")
    if threshold is not None and not -1 <= _number(threshold) <= 1:
        raise Error(
            f"threshold in {where} is {threshold!r:.80}. Give a similarity from -1 to 1, such as 0.8."
        )
    return Nearest(
        _names(parts.get("columns"), where), int(k), None if threshold is None else _number(threshold)
    )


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
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    items = value if isinstance(value, list | tuple) else [] if value is None else [value]
    return tuple(dict.fromkeys(_name(item, where) for item in items))


def _name(value: object, where: str) -> str:
    if not isinstance(value, str):
        raise Error(f"Expected one name, as text, for {where}, but got {value!r:.80}.")
    return value


def _plain(names: Collection[str]) -> str | list[str] | None:
    return list(names) if len(names) > 1 else next(iter(names), None)
