from datetime import datetime, timedelta

import numpy as np
import pytest

import reldl
from reldl.features.aggregates.compute import Aggregator
from reldl.features.aggregates.features import Feature, candidates
from reldl.features.aggregates.windows import WINDOWS
from reldl.features.graph.build import graph_of
from reldl.features.graph.sampler import seed_visits
from reldl.utils.times import DAY, NEVER, to_instant
from tests.random_databases import day, random_database, row_times

HORIZON = timedelta(days=3)


class Reference:
    """Follows links row by row. It gives None where only a tie-break would decide."""

    def __init__(self, frames, schema):
        self.rows = {
            name: {x["id"]: x for x in frame.iter_rows(named=True)} for name, frame in frames.items()
        }
        self.times, self.schema = row_times(frames, schema), schema

    def children(self, link, key, cutoff):
        linked = [x for x, row in self.rows[link.child].items() if row[link.name] == key]
        return [x for x in linked if self.times[link.child][x] < cutoff]

    def parent(self, link, key, cutoff):
        parent = self.rows[link.child][key][link.name]
        return [parent] if self.times[link.parent].get(parent, datetime.max) < cutoff else []

    def anchors(self, anchor, key, cutoff):
        keys = [key] if self.times[anchor.entity][key] < cutoff else []
        if anchor.latest and keys:
            keys, when = self.children(anchor.latest, key, cutoff), self.times[anchor.latest.child]
            keys = [x for x in keys if when[x] == max(map(when.get, keys))]
            if len(keys) > 1:
                return None
        for link in anchor.ups:
            keys = self.parent(link, keys[0], cutoff) if keys else []
        return keys

    def events(self, path, anchors, cutoff):
        found = [(x, datetime.min) for x in anchors]
        part_of_anchor = path.anchor.parent is None
        for link in path.down:
            part_of_anchor &= self.schema[link.child]["time_from"] == link.name
            when = self.times[link.child]
            found = [
                (child, time if part_of_anchor else max(time, when[child]))
                for key, time in found
                for child in self.children(link, key, cutoff)
            ]
        if up := path.up:
            found = [
                (x, max(t, self.times[up.parent][x]))
                for key, t in found
                for x in self.parent(up, key, cutoff)
            ]
        return sorted(found, key=lambda event: event[1])

    def value(self, feature, key, cutoff):
        path, (column, wanted, *_), statistic, window, _block = feature
        if (anchors := self.anchors(path.anchor, key, cutoff)) is None:
            return None
        everything = events = self.events(path, anchors, cutoff)
        if not path.down:
            events = [(x, self.times[path.table][x]) for x in anchors]
        elif window == "at last time":
            events = [x for x in events if x[1] == events[-1][1]]
        elif count := WINDOWS[window].rows:
            if len(events) > count and events[-count][1] == events[-count - 1][1] and column:
                return None
            events = events[-count:]
        elif horizons := WINDOWS[window].horizons:
            events = [x for x in events if x[1] >= cutoff - horizons * HORIZON]

        def known(events):
            cells = [self.rows[path.table][x][column] for x, _ in events]
            return [x == wanted if wanted else x for x in cells if x is not None]

        if statistic == "count":
            return len(events)
        if statistic in ("age", "days since anniversary"):
            return (
                (cutoff - events[0][1]) / timedelta(days=1)
                if events and events[0][1] > datetime.min
                else np.nan
            )
        if statistic == "rate":
            dated = events and events[0][1] > datetime.min
            return len(events) / (1 + ((cutoff - events[0][1]) / HORIZON if dated else 0))
        if statistic == "count trend":
            return None
        if statistic == "missing share":
            return 1 - len(known(events)) / len(events) if events else np.nan
        if not (cells := known(events)):
            return 0 if statistic == "sum" else np.nan
        if statistic == "trend":
            return np.mean(cells) - np.mean(known(everything))
        return {"sum": sum, "mean": np.mean, "value": np.mean, "spread": np.std, "min": min, "max": max}[
            statistic
        ](cells)


@pytest.mark.parametrize("seed", range(10))
def test_aggregates_agree_with_brute_force(seed):
    frames, schema = random_database(seed)
    snapshot, random = reldl.connect(frames, schema=schema).snapshot(), np.random.default_rng(seed)
    features = list(candidates(snapshot, "t0", NEVER))
    features = [features[i] for i in random.permutation(len(features))[:250]]
    rows, cutoffs = random.integers(0, 5, 8), [day(int(x)) for x in random.integers(5, 42, 8)]
    seeds = seed_visits(graph_of(snapshot).nodes["t0"], rows, np.array(list(map(to_instant, cutoffs))))
    found = np.empty((len(features), len(seeds)))
    Aggregator(snapshot).fill(found, dict(enumerate(features)), seeds, 3 * DAY)
    reference, compared = Reference(frames, schema), 0
    for feature, values in zip(features, found, strict=True):
        assert Feature.from_list(feature.to_list(), "t0") == feature
        for row, cutoff, value in zip(rows, cutoffs, values, strict=True):
            if (expected := reference.value(feature, frames["t0"]["id"][int(row)], cutoff)) is not None:
                assert value == pytest.approx(expected, abs=1e-4, nan_ok=True), str(feature)
                compared += bool(np.nan_to_num(expected))
    assert compared > 50
