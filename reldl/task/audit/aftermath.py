"""What is known to have happened to an excerpt's rows after they came to be."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from reldl.task.audit.association import indicators
from reldl.task.audit.excerpt import Excerpt, Family, last_time
from reldl.task.audit.undated import Undated
from reldl.utils.jit import Array
from reldl.utils.times import DAY, NEVER, SECOND

_MOST_KINDS = 8
_MOST_SIBLINGS = 32
_SLOW = 0.75
_LONG_LAG = 0.05
_SILENT_PAUSES = 3
_FIXED = 0.7
"""An event may well make a next one likelier. Only one that all but settles it is suspect."""


class Stream(NamedTuple):
    """Rows that arrived later."""

    what: str
    family: Family
    counts: Array
    """For each of the excerpt's rows."""
    is_slow: bool
    """Whether they keep coming over a good part of the data's span."""

    @classmethod
    def of(cls, what: str, excerpt: Excerpt, family: Family) -> "Stream":
        lags = family.times - excerpt.born[family.owners].astype(float)
        is_slow = np.median(lags) >= _LONG_LAG * np.ptp(family.times)
        return cls(what, family, excerpt.count(family), bool(is_slow))


class Outcome(NamedTuple):
    """Something that has happened to some of the rows by the end of the data."""

    what: str
    happened: Array
    source: tuple[str, str]
    """The table and the column or link that record it."""
    happens_once: bool
    least_share: float = 0
    """An input that explains less of it has nothing to do with it."""
    shows_the_cut: bool = True
    """Whether the youngest rows lack it only if the copy cut their lives short."""


def streams(excerpt: Excerpt, named: Collection[str]) -> Iterator[Stream]:
    """Each family's later rows, and those of each kind if the task tells kinds apart by a `named` column."""
    for family in excerpt.families:
        family = family.only(family.later & (family.times <= last_time(excerpt.snapshot, family.table)))
        if not len(family.rows):
            continue
        yield Stream.of(f"rows of {family.table!r}", excerpt, family)
        members = Excerpt(excerpt.snapshot, family.table, family.rows)
        for column in members.of_kind("category", "number"):
            if column in named and members.cells(column).n_unique() <= _MOST_KINDS:
                for is_kind in indicators(members.groups(column), _MOST_KINDS).T:
                    if is_kind.any():
                        what = f"rows of {family.table!r} with one {column!r}"
                        yield Stream.of(what, excerpt, family.only(is_kind))


def outcomes(
    excerpt: Excerpt, later_rows: list[Stream], stamps: Mapping[str, Array], label_parts: list[Undated]
) -> Iterator[Outcome]:
    """Later descendants and siblings, the times in `stamps` being set, and what the label is computed from."""
    for what, family, counts, _ in later_rows:
        usual = np.median(counts[counts > 0])
        source = family.table, family.link.name
        yield Outcome(
            f"later {what}", counts > 0, source, happens_once=bool(np.mean(counts[counts > 0] == 1) >= 0.9)
        )
        yield Outcome(f"later {what}", counts > usual, source, happens_once=False)
        if usual > 1:
            has_ended = _has_gone_quiet(excerpt, family, counts)
            yield Outcome(f"the end of {what}", has_ended, source, happens_once=False, shows_the_cut=False)
    for column, lags in stamps.items():
        what = f"the later time {column!r}"
        source = excerpt.table, column
        yield Outcome(what, lags > 0, source, happens_once=True)
        if (lags > 0).any():
            yield Outcome(what, lags > np.quantile(lags[lags > 0], _SLOW), source, happens_once=False)
    for part in label_parts:
        for flag in part.flags.T.astype(bool):
            for happened in (flag, ~flag):
                yield Outcome(f"the label's {part.name!r}", happened, part.key, happens_once=False)
    yield from _later_siblings(excerpt)


def _has_gone_quiet(excerpt: Excerpt, family: Family, counts: Array) -> Array:
    """Whether each row has been silent for much longer than its own pace would explain."""
    latest = excerpt.born.astype(float)
    latest[family.owners] = family.times
    silence = family.times[-1] - latest
    usual_pause = np.sum(latest - excerpt.born) / counts.sum()
    # One usual pause steadies the pace of those with few rows.
    own_pause = (latest - excerpt.born + usual_pause) / (counts + 1)
    is_quiet: Array = silence > _SILENT_PAUSES * own_pause
    return is_quiet


def is_version_end(excerpt: Excerpt, lags: Array) -> bool:
    """Whether a later time says when the parent's next row took over. Each such row was true from its start."""
    if not excerpt.snapshot.schema[excerpt.table].time or not (lags > 0).any():
        return False
    for link in excerpt.links:
        waits = _waits(excerpt, excerpt.snapshot.parents(link))[lags > 0]
        # Dates count from the end of their day, and a version may end on the eve of the next.
        slack = 2 * DAY if np.median(lags[lags > 0]) * SECOND > 20 * DAY else SECOND
        if np.mean(np.abs(waits - lags[lags > 0] * SECOND) <= slack) > 0.5:
            return True
    return False


def _later_siblings(excerpt: Excerpt) -> Iterator[Outcome]:
    """Whether each row's parent got another row, and whether it did so soon."""
    if not excerpt.snapshot.schema[excerpt.table].time:
        return
    for link in excerpt.links:
        waits = _waits(excerpt, excerpt.snapshot.parents(link))
        if np.isfinite(waits).any():
            what = f"later rows of the same {link.name!r}"
            source = excerpt.table, link.name
            for happened in (np.isfinite(waits), waits <= np.median(waits[np.isfinite(waits)])):
                yield Outcome(
                    what, happened, source, happens_once=False, least_share=_FIXED, shows_the_cut=False
                )


def _waits(excerpt: Excerpt, parents: Array) -> Array:
    """The time from each row until its parent's next later one, or infinity."""
    times = excerpt.snapshot.times(excerpt.table)
    # Two more entries, for the parents NULL and ABSENT.
    is_wanted = np.zeros(max(parents.max(), 0) + 3, bool)
    is_wanted[parents[excerpt.rows]] = True
    is_wanted[-2:] = False
    siblings = np.flatnonzero(is_wanted[parents] & (times >= excerpt.born.min()) & (times != NEVER))
    if len(siblings) > _MOST_SIBLINGS * len(excerpt):
        return np.full(len(excerpt), np.inf)
    rows = pl.DataFrame({"parent": parents[excerpt.rows], "time": excerpt.born}).reverse()
    later = pl.DataFrame({"parent": parents[siblings], "next": times[siblings]}).sort("next")
    joined = rows.join_asof(
        later,
        left_on="time",
        right_on="next",
        by="parent",
        strategy="forward",
        allow_exact_matches=False,
        check_sortedness=False,
    )
    waits = (joined["next"] - joined["time"]).cast(pl.Float64).fill_null(np.inf)
    return waits.reverse().to_numpy()
