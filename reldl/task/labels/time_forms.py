"""Times that the source stores as numbers or text, which task SQL may read either so or as times.

`year >= year($cutoff)` is right for the source, and `year >= $cutoff` for the schema. The SQL runs in the first
form that suits it.
"""

from collections.abc import Callable, Mapping
from itertools import combinations, islice

import polars as pl

from reldl.data.snapshot.moments import as_dates, as_times, read_moments
from reldl.data.snapshot.snapshot import Snapshot

Form = frozenset[str]
"""The time columns that SQL sees as stored, by their names in lower case. It sees all others as times."""

_MOST_FORMS = 16


def possible_forms(
    snapshot: Snapshot, frames: Mapping[str, pl.DataFrame], is_named: Callable[[str], bool]
) -> list[Form]:
    """The forms to try, in order. Where SQL suits several, numbers are numbers and text is read as times."""
    coded = [
        cells for name in frames for cells in _coded(snapshot, name, frames[name]) if is_named(cells.name)
    ]
    names = sorted({cells.name.lower() for cells in coded})
    preferred = frozenset(cells.name.lower() for cells in coded if cells.dtype.is_numeric())
    changes = (change for count in range(1, len(names) + 1) for change in combinations(names, count))
    others = (preferred.symmetric_difference(change) for change in islice(changes, _MOST_FORMS))
    return list(dict.fromkeys([preferred, frozenset(), *others, frozenset(names)]))


def in_form(snapshot: Snapshot, frames: Mapping[str, pl.DataFrame], form: Form) -> dict[str, pl.DataFrame]:
    """The frames, which may hold other rows than the snapshot's, with the form's columns as stored."""
    restored = {}
    for name, frame in frames.items():
        wanted = [cells for cells in _coded(snapshot, name, frame) if cells.name.lower() in form]
        restored[name] = frame.with_columns([_restored(snapshot, name, frame[c.name], c) for c in wanted])
    return restored


def _coded(snapshot: Snapshot, name: str, frame: pl.DataFrame) -> list[pl.Series]:
    """As stored, those of the frame's columns that were converted to times."""
    times = {column for column, dtype in frame.schema.items() if dtype.is_temporal()}
    times &= snapshot.schema[name].types.keys()
    stored = snapshot.stored.get(name, pl.DataFrame())
    return [cells for cells in stored if cells.name in times and not cells.dtype.is_temporal()]


def _restored(snapshot: Snapshot, name: str, times: pl.Series, stored: pl.Series) -> pl.Series:
    if times.is_empty():
        return stored.clear()
    if len(times) == len(stored) and times.equals(snapshot.frames[name][times.name]):
        return stored
    table = snapshot.schema[name]
    if table.time_parts and times.name == table.time:
        return times.dt.year().cast(stored.dtype)
    # Rows were cut or disturbed. Several spellings may stand for one time, as 0 and NULL do: take the commonest.
    counts = stored.alias("spelling").value_counts().sort("count", "spelling", descending=True)
    column_type = table.types[times.name]
    moments = read_moments(counts["spelling"], column_type.format)
    read = as_dates if column_type.kind == "date" else as_times
    pairs = counts.with_columns(time=read(moments, snapshot.timezone)).unique("time", keep="first")
    found = times.to_frame("time").join(pairs, "time", "left", nulls_equal=True, maintain_order="left")
    return found["spelling"].alias(stored.name)
