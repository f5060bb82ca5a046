"""What every feature block must do. Each of `CHECKS` takes a `Case`, which is one block on one random database."""

import json

import numpy as np
import polars as pl

import reldl
from reldl.features.blocks.base import TrainingRows
from reldl.features.pipeline import FeaturePipeline
from reldl.features.requests import resolve_request
from reldl.task.audit.review import review
from reldl.task.labels.labelling import label
from reldl.task.task import task_on
from reldl.utils.times import to_datetime, to_instant
from tests.random_databases import day, random_database, row_times

CUTOFF = day(25)
TASK = reldl.Task(
    """
    SELECT t0.id, count(t1.id) + coalesce(sum(t1.size), 0) FROM t0
    LEFT JOIN t1 ON t1.link0 = t0.id AND t1.at >= $cutoff AND t1.at < $until GROUP BY t0.id
    """,
    entity="t0",
    horizon="4d",
)


class Case:
    """`make(db, training)` gives the fitted block. The pipeline has all its candidates."""

    def __init__(self, make, seed):
        self.make = make
        self.frames, self.schema = random_database(seed)
        self.db = reldl.connect(self.frames, schema=self.schema)
        task = task_on(self.db, TASK)
        source = task.snapshot(self.db)
        self.labels = label(task, source)
        pipeline = FeaturePipeline.after_audit(source, review(source, task, self.labels), task)
        self.pipeline = pipeline.fit(pipeline.snapshot(self.db), self.labels)
        self.until = task.trained_until(self.labels)
        self.block, self.features = self.fit(self.frames)
        self.pipeline = self.pipeline.with_features(self.features, [self.block])
        self.keys = self.frames["t0"]["id"]
        self.values = self.compute(self.frames)

    def fit(self, frames):
        snapshot = self.pipeline.snapshot(reldl.connect(frames))
        point_in_time = self.pipeline.point_in_time(snapshot)
        training = TrainingRows(self.pipeline.task, snapshot, point_in_time, self.labels, self.until)
        block = self.make(self.db, training)
        return block, list(block.candidates(training))

    def compute(self, frames, entities=None, pipeline=None, at=CUTOFF):
        pipeline = pipeline or self.pipeline
        snapshot = pipeline.snapshot(reldl.connect(frames))
        entities = self.keys if entities is None else entities
        rows, cutoffs = resolve_request(pipeline, snapshot, entities, at and to_instant(at))
        return pipeline.transform(snapshot, rows, cutoffs).features

    def assert_same(self, values):
        np.testing.assert_allclose(values, self.values, rtol=1e-6, atol=1e-6)

    def is_from(self, moment):
        """By table, whether each row's time is `moment` or later."""
        times = row_times(self.frames, self.schema)
        return {
            name: pl.Series([times[name][key] >= moment for key in frame["id"]])
            for name, frame in self.frames.items()
        }

    def changed(self, chosen):
        """Other cells and links for the chosen rows, which keep their keys, times and positions."""
        frames = {}
        for name, frame in self.frames.items():
            table = self.schema[name]
            others = {"size": pl.col("size").fill_null(0) + 5, "colour": pl.lit("green")}
            for column in table["foreign_keys"].keys() - {table["time_from"]}:
                others[column] = pl.col(column).shuffle(seed=0)
            frames[name] = frame.with_columns(
                pl.when(chosen[name]).then(other).otherwise(column).alias(column)
                for column, other in others.items()
            )
        return frames


def features_are_its_own_and_have_distinct_names(case):
    assert case.features
    assert {feature.block for feature in case.features} == {case.block.name}
    assert len(set(case.pipeline.names)) == len(case.features)
    case.pipeline.check_features(case.features)
    assert case.pipeline.tables <= case.pipeline.point_in_time_schema.tables.keys()


def the_past_changes_values(case):
    past = {name: ~is_future for name, is_future in case.is_from(CUTOFF).items()}
    assert not np.allclose(case.compute(case.changed(past)), case.values, equal_nan=True)


def changing_rows_from_the_cutoff_on_changes_no_value(case):
    case.assert_same(case.compute(case.changed(case.is_from(CUTOFF))))


def removing_rows_from_the_cutoff_on_changes_no_value(case):
    future = case.is_from(CUTOFF)
    past = {name: frame.filter(~future[name]) for name, frame in case.frames.items()}
    case.assert_same(case.compute(past | {"t0": case.frames["t0"]}))


def rows_at_the_very_cutoff_change_no_value(case):
    events = case.frames["t1"]
    added = events.with_columns(pl.col("id") + 1000, at=pl.lit(CUTOFF).cast(events["at"].dtype), size=9.0)
    case.assert_same(case.compute(case.frames | {"t1": pl.concat([events, added])}))


def fitting_reads_no_row_from_the_end_of_training_on(case):
    block, features = case.fit(case.changed(case.is_from(to_datetime(case.until))))
    assert features == case.features
    assert block.to_dict() == case.block.to_dict()


def keys_and_storage_order_change_no_value(case):
    def renumbered(keys):
        return keys * 7919 % 10007

    frames = {
        name: frame.with_columns(renumbered(pl.col("id", "^link.$"))).sample(fraction=1, shuffle=True, seed=1)
        for name, frame in case.frames.items()
    }
    case.assert_same(case.compute(frames, renumbered(case.keys)))


def other_rows_and_features_change_no_value(case):
    cutoffs = pl.DataFrame({"cutoff": [day(30), CUTOFF, day(12)]})
    mixed = case.keys.to_frame().join(cutoffs, how="cross", maintain_order="left_right")
    case.assert_same(case.compute(case.frames, mixed, at=None)[1::3])
    last_alone = case.pipeline.with_features(case.features[-1:])
    np.testing.assert_allclose(
        case.compute(case.frames, case.keys[:1], last_alone), case.values[:1, -1:], 1e-6
    )


def no_rows_give_an_empty_table(case):
    assert case.compute(case.frames, case.keys[:0]).shape == (0, len(case.features))


def it_computes_the_same_once_stored(case):
    restored = FeaturePipeline.from_dict(json.loads(json.dumps(case.pipeline.to_dict())))
    assert restored.features == case.pipeline.features
    case.assert_same(case.compute(case.frames, pipeline=restored))


CHECKS = [
    features_are_its_own_and_have_distinct_names,
    the_past_changes_values,
    changing_rows_from_the_cutoff_on_changes_no_value,
    removing_rows_from_the_cutoff_on_changes_no_value,
    rows_at_the_very_cutoff_change_no_value,
    fitting_reads_no_row_from_the_end_of_training_on,
    keys_and_storage_order_change_no_value,
    other_rows_and_features_change_no_value,
    no_rows_give_an_empty_table,
    it_computes_the_same_once_stored,
]
