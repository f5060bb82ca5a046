"""Whether a column's values fit a key too well for chance, whatever the two are called."""

from enum import IntEnum
from itertools import pairwise

import numpy as np

from reldl.data.discovery.key_names import SERIAL
from reldl.data.discovery.key_values import Values
from reldl.data.discovery.link_evidence import Column
from reldl.data.discovery.words import CODES, ENTITIES, EVENTS, PERIODS, TIME_WORDS

_NOUNS = CODES | ENTITIES | EVENTS
_CALENDAR = (24, 31, 52, 53, 60, 365, 366)
_FEWEST_SERIALS = 20
_FEWEST_CODES = 10
_FEWEST_GAPS = 30


class Strength(IntEnum):
    """How much the values alone say for a foreign key."""

    NONE = 0
    LIKELY = 1
    """Enough to join two tables that nothing else joins."""
    SURE = 2


def strength(column: Column, key: Column, rivals: int) -> Strength:
    """The more `rivals` there are for the key, the more fit by luck."""
    name = column.name
    if name.is_amount or not name.stem or column is key:
        return Strength.NONE
    ours = column.values
    theirs = key.values
    if not 2 <= ours.count <= theirs.count or ours.numeric != theirs.numeric:
        return Strength.NONE
    if not key.is_primary and ours.count < _FEWEST_CODES and not key.stands_in:
        return Strength.NONE
    if not theirs.is_dense and _avoids_gaps(column, key, rivals):
        return Strength.SURE
    # A user_id names a table that is not there.
    if not ours.numeric or not ours.repeats or ours.largest > theirs.largest or name.stem[-1] in _NOUNS:
        return Strength.NONE
    return _of_serial(column, theirs, rivals)


def _avoids_gaps(column: Column, key: Column, rivals: int) -> bool:
    """Whether the values keep to the keys, where unrelated ones would fall between them."""
    ours = column.values
    keys = key.values
    if np.count_nonzero(keys.holds(ours.few)) < 0.7 * len(ours.few):
        return False
    if ours.numeric and column.table != key.table:
        in_gaps = int((~keys.holds(ours.codes)).sum())
        beside = int((~keys.holds(ours.codes + 1)).sum())
        if beside >= _FEWEST_GAPS + 5 * in_gaps:
            return True
    is_snug = ours.count * 2 >= keys.count and CODES.isdisjoint(column.name.stem)
    is_within = not ours.numeric or ours.largest <= keys.largest
    return is_within and ours.chance_in(keys) * rivals < (0.2 if is_snug else 1e-4)


def _of_serial(column: Column, keys: Values, rivals: int) -> Strength:
    """Serial keys show only by where they end. That says less of round sizes, which coincide."""
    ours = column.values
    reach = ours.chance_of_reach(keys)
    is_round = keys.count % 50 == 0
    is_id = column.name.marker in SERIAL
    if is_id and not is_round and ours.count >= 50 and reach * rivals < 0.01:
        return Strength.SURE
    is_period = keys.count in _CALENDAR or not (PERIODS | TIME_WORDS).isdisjoint(column.name.stem)
    if ours.count < _FEWEST_SERIALS or (is_period and not is_id) or not _spreads_over(ours, keys):
        return Strength.NONE
    if not is_round and ours.count >= 100 and reach * rivals < 0.05:
        return Strength.SURE
    # Values drawn evenly stop about one gap short of the last key.
    is_percentage = keys.count in (100, 101) and not is_id
    return Strength.LIKELY if reach <= min(3 / ours.count, 0.05) and not is_percentage else Strength.NONE


def _spreads_over(ours: Values, keys: Values) -> bool:
    """Ids are about as dense in each quarter of the keys, while amounts thin out toward their ends."""
    edges = [0, *ours.codes.searchsorted(keys.quartiles).tolist(), ours.count]
    quarters = [end - start for start, end in pairwise(edges)]
    return bool(min(quarters) >= 0.6 * max(quarters))
