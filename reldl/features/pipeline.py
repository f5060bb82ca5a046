"""The one way from a database's rows to a model's inputs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl

from reldl.data.reader import Reader
from reldl.data.schema import Schema
from reldl.data.snapshot.codes import Widths, code_widths, respelt
from reldl.data.snapshot.conforming import check_unique
from reldl.data.snapshot.selection import ColumnNames, MissingColumnError
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.aggregates.features import Feature
from reldl.features.blocks.aggregates import ExactAggregates
from reldl.features.blocks.base import FeatureBlock, FeatureRequest, block_type_named
from reldl.features.blocks.past_labels import PastLabels
from reldl.features.graph.build import graph_of
from reldl.features.graph.sampler import seed_visits
from reldl.features.linking.linker import Linker
from reldl.features.required_history import RequiredHistory
from reldl.task.audit.point_in_time import point_in_time_schema, to_point_in_time
from reldl.task.audit.review import Review
from reldl.task.labels.clocks import own_cutoffs
from reldl.task.labels.examples import Labels
from reldl.task.labels.past import labels_everyone
from reldl.task.labels.spec import TaskSpec
from reldl.task.options import spec_from_dict
from reldl.utils.errors import check_database
from reldl.utils.jit import Array
from reldl.utils.times import DAY, NEVER, Duration

_CHUNK = 2**17
"""Features are computed for so many rows at once, which bounds the memory."""
_UNITS_IN_TRAINING = 50
"""A task without a horizon measures ages in this fraction of its training period."""
_STATELESS_BLOCKS = (ExactAggregates(), PastLabels())
"""These learn nothing, so a baseline can use them even if the model does not."""


@dataclass(frozen=True)
class ModelInputs:
    """All that an estimator may read about some rows at their cutoffs."""

    point_in_time: Snapshot
    """The tables, with each row and cell dated by when it became known."""
    seeds: Array
    """The rows as visits in the graph of those tables, each with the instant at which its inputs stop."""
    features: Array
    """`[rows, features]` in float32, with NaN where there is no value."""


@dataclass(frozen=True, eq=False)
class FeaturePipeline:
    """How a model reads a database. It is settled once, so that scoring infers nothing again.

    Everything that guards against leaks happens here, and in this order:

    1. `snapshot` or `restrict` reads the rows without the columns and links that the audit left out.
    2. `point_in_time` turns cells that become known late into rows of their own, and builds declared edges.
    3. `seeds` says for each requested row where its inputs stop, and whether it sees itself.
    4. The feature blocks compute the tabular features from those.

    `transform` does steps 2 to 4. To make a pipeline, call `after_audit`, then `fit`, then `with_features`.
    Each returns a new pipeline, and none changes the old one.
    """

    schema: Schema
    """Without what the audit left out."""
    timezone: str
    given_task: TaskSpec | None = None
    """None where there is no question, as for `impute`. Read it through `task`."""
    outcomes: dict[str, list[str]] = field(default_factory=dict)
    """By table, the columns and links that make up a row's own label, and so are held back for a horizon."""
    sql_population: bool = False
    """Whether the task's SQL, run on the visible rows, says whom to score."""
    linker: Linker = field(default_factory=Linker)
    widths: Widths = field(default_factory=dict)
    """How codes were spelt in the fit. Other databases are read alike."""
    history: RequiredHistory | None = None
    """Of a lone table with a time, whose rows are scored by the earlier ones."""
    unit: int = DAY
    """The length of a horizon, or else a part of the training period. Windows and ages are measured in it."""
    features: tuple[Feature, ...] = ()
    """The most useful first."""
    blocks: Mapping[str, FeatureBlock] = field(default_factory=dict)
    """By name, the blocks that compute them."""

    # Fitting

    @classmethod
    def after_audit(cls, source: Snapshot, audit: Review, task: TaskSpec | None = None) -> Self:
        """A pipeline that hides what the audit of `source` found. It has no built edges or features yet."""
        return cls(audit.apply(source.schema), source.timezone, task, audit.outcomes)

    @classmethod
    def as_stored(cls, source: Snapshot) -> Self:
        """A pipeline that hides nothing and shows each cell with its row: to describe rows, never to predict."""
        tables = {table.name: replace(table, known_at={}) for table in source.schema}
        return cls(replace(source.schema, tables=tables), source.timezone)

    def fit(self, snapshot: Snapshot, labels: Labels) -> Self:
        """Settle all but the features, from what the training labels could see."""
        task = self.task
        training = labels.of("train")
        until = task.trained_until(labels)
        fitted = self.fit_edges(snapshot, until, labels.rows[training])
        training_period = int(np.ptp(labels.cutoffs[training]))
        return replace(
            fitted,
            sql_population=self._sql_labels_everyone(snapshot, labels.whole or labels),
            widths=code_widths(snapshot),
            history=fitted._required_history(snapshot, until),
            unit=task.horizon.longest or max(training_period // _UNITS_IN_TRAINING, DAY),
        )

    def fit_edges(self, snapshot: Snapshot, until: int, training_rows: Array | None = None) -> Self:
        """Learn to build the edges that the schema declares, from the rows before `until`.

        In a lone table without time, any `training_rows` are stored, and are the only neighbours from then on.
        """
        return replace(self, linker=Linker.fit(self._dated(snapshot), until, training_rows))

    def with_features(self, features: Iterable[Feature], blocks: Iterable[FeatureBlock] = ()) -> Self:
        """The same pipeline with other features. Give any fitted `blocks` that they need and it lacks."""
        features = tuple(features)
        available = {block.name: block for block in (*_STATELESS_BLOCKS, *self.blocks.values(), *blocks)}
        used = {feature.block: available[feature.block] for feature in features}
        return replace(self, features=features, blocks=used)

    def _sql_labels_everyone(self, snapshot: Snapshot, labels: Labels) -> bool:
        task = self.task
        if task.per_row or task.population or not task.query:
            return False
        return labels_everyone(task, task.query, snapshot, labels)

    def _required_history(self, snapshot: Snapshot, until: int) -> RequiredHistory | None:
        task = self.task
        if self.earlier_labels:
            return RequiredHistory.of(snapshot, task.entity, until, self.earlier_labels)
        is_lone_table = len(self.schema.stored_tables) == 1 and self.schema[task.entity].is_timed
        if is_lone_table and task.per_row and (self.linker or self.schema.links):
            return RequiredHistory.of(snapshot, task.entity, until)
        return None

    # What was settled

    @property
    def task(self) -> TaskSpec:
        assert self.given_task is not None
        return self.given_task

    @property
    def earlier_labels(self) -> str | None:
        """The label's column, if earlier rows show it at once although the task gave no horizon."""
        task = self.task
        return task.column if not task.horizon and task.column in self.outcomes.get(task.entity, ()) else None

    @property
    def point_in_time_schema(self) -> Schema:
        """The schema of what `point_in_time` returns."""
        return self.linker.schema(point_in_time_schema(self.schema, self.outcomes, self._horizon))

    @property
    def names(self) -> list[str]:
        return [str(feature) for feature in self.features]

    @property
    def tables(self) -> set[str]:
        """Those that the features read."""
        tables: set[str] = set()
        for name, features in self._features_by_block().items():
            tables |= self.blocks[name].tables(list(features.values()))
        return tables

    @property
    def _horizon(self) -> Duration:
        return self.given_task.horizon if self.given_task else Duration()

    def _features_by_block(self) -> dict[str, dict[int, Feature]]:
        """Each under its position among all the features."""
        by_block: dict[str, dict[int, Feature]] = defaultdict(dict)
        for position, feature in enumerate(self.features):
            by_block[feature.block][position] = feature
        return by_block

    # Reading

    def snapshot(self, db: Reader, also: ColumnNames | None = None) -> Snapshot:
        """Any database's rows under `schema`, with the ignored columns that the task reads or `also` names."""
        check_database(db)
        columns = self.task.required_columns | (also or ColumnNames())
        try:
            stored = db.snapshot(self.schema, extra_columns=columns, timezone=self.timezone)
        except MissingColumnError:
            if self.earlier_labels is None:
                raise
            stored = self._with_empty_labels(db, columns, self.earlier_labels)
        for table in filter(None, (self.task.entity, self.task.target)):
            if key := stored.schema[table].primary_key:
                stored.memoize(("unique", table), partial(check_unique, stored, table, key))
        # Remembering the snapshot in itself would keep its rows until the next garbage collection.
        return stored.memoize(("codes", repr(self.widths)), lambda: respelt(stored, self.widths)) or stored

    def restrict(self, source: Snapshot) -> Snapshot:
        """Like `snapshot`, for the very rows that were audited. It does not go back to the database."""
        if source.schema == self.schema:
            return source
        return source.memoize(("restricted", repr(self.schema.to_dict())), lambda: source.under(self.schema))

    def point_in_time(self, snapshot: Snapshot) -> Snapshot:
        """The snapshot as the graph holds it. Columns that come late, and built edges, are rows of their own."""
        return self.linker.link(snapshot, self._dated(snapshot), self.given_task)

    def seeds(self, snapshot: Snapshot, rows: Array, cutoffs: Array) -> Array:
        """The visits of entity rows at their cutoffs."""
        task = self.task
        sees_itself = np.zeros(len(rows), bool)
        if task.per_row:
            sees_itself = cutoffs >= own_cutoffs(snapshot, task.entity)[rows]
            sees_itself &= snapshot.times(task.entity)[rows] != NEVER
        return self._visits(snapshot, task.entity, rows, task.inputs_end(cutoffs), sees_itself)

    def transform(self, snapshot: Snapshot, rows: Array, cutoffs: Array) -> ModelInputs:
        """What a model may read about rows of the task's entity, each as of its cutoff."""
        seeds = self.seeds(snapshot, rows, cutoffs)
        return ModelInputs(self.point_in_time(snapshot), seeds, self._features(snapshot, rows, seeds))

    def transform_table(
        self, snapshot: Snapshot, table: str, rows: Array, ends: Array, sees_itself: Array | bool
    ) -> ModelInputs:
        """Like `transform`, without a task: for rows of any table, whose inputs stop at `ends`."""
        seeds = self._visits(snapshot, table, rows, ends, sees_itself)
        return ModelInputs(self.point_in_time(snapshot), seeds, self._features(snapshot, rows, seeds))

    def _with_empty_labels(self, db: Reader, columns: ColumnNames, label: str) -> Snapshot:
        """New rows may come without the label's column. `history` then warns that earlier labels are missing."""
        entity = self.schema[self.task.entity]
        tables = self.schema.tables | {entity.name: replace(entity, ignore=(*entity.ignore, label))}
        stored = db.snapshot(
            replace(self.schema, tables=tables), extra_columns=columns, timezone=self.timezone
        )

        def filled() -> Snapshot:
            read = stored.schema[entity.name]
            read = replace(read, ignore=tuple(column for column in read.ignore if column != label))
            schema = replace(stored.schema, tables=stored.schema.tables | {entity.name: read})
            frame = stored.frames[entity.name].with_columns(pl.lit(None, pl.Float64).alias(label))
            return stored.under(schema, stored.frames | {entity.name: frame})

        return stored.memoize(("empty labels", label), filled)

    def _dated(self, snapshot: Snapshot) -> Snapshot:
        """With each cell that becomes known after its row moved to a row of that time."""
        if not any(table.known_at for table in self.schema) and not any(self.outcomes.values()):
            return snapshot
        key = "point in time", repr(self.outcomes), self._horizon
        return snapshot.memoize(key, lambda: to_point_in_time(snapshot, self.outcomes, self._horizon))

    def _visits(
        self, snapshot: Snapshot, table: str, rows: Array, ends: Array, sees_itself: Array | bool
    ) -> Array:
        nodes = graph_of(self.point_in_time(snapshot)).nodes[table]
        return seed_visits(nodes, rows, self.linker.cutoffs(ends), sees_itself)

    def _features(self, snapshot: Snapshot, rows: Array, seeds: Array) -> Array:
        if len(rows) <= _CHUNK or not self.features:
            return self._compute(snapshot, rows, seeds).T
        # Row by row, so that LightGBM can read a split without copying it.
        chunks = (slice(start, start + _CHUNK) for start in range(0, len(rows), _CHUNK))
        parts = (self._compute(snapshot, rows[chunk], seeds[chunk]).T for chunk in chunks)
        return snapshot.array_cache.spill(parts, (len(rows), len(self.features)))

    def _compute(self, snapshot: Snapshot, rows: Array, seeds: Array) -> Array:
        """`[features, rows]`."""
        out = np.empty((len(self.features), len(rows)), np.float32)
        point_in_time = self.point_in_time(snapshot)
        request = FeatureRequest(self.given_task, snapshot, point_in_time, rows, seeds, self.unit)
        for name, features in self._features_by_block().items():
            self.blocks[name].fill(out, features, request)
        return out

    # Storing

    def to_dict(self) -> dict[str, Any]:
        """Two entries of a model file's header. Checkpoints hold a digest of the first."""
        return {
            "inputs": {
                "task": self.task.to_dict(),
                "schema": self.schema.to_dict(),
                "timezone": self.timezone,
                "outcomes": self.outcomes,
                "sql_population": self.sql_population,
                "edges": self.linker.to_dict(),
                "widths": self.widths,
                "history": self.history.to_list() if self.history else None,
            },
            "summaries": {
                "unit": self.unit,
                "features": [feature.to_list() for feature in self.features],
                "block_of_feature": [feature.block for feature in self.features],
                "blocks": {name: block.to_dict() for name, block in self.blocks.items()},
            },
        }

    @classmethod
    def from_dict(cls, header: Mapping[str, Any]) -> Self:
        inputs = header["inputs"]
        tabular = header["summaries"]
        history = inputs["history"]
        pipeline = cls(
            schema=Schema.from_dict(inputs["schema"]),
            timezone=inputs["timezone"],
            given_task=spec_from_dict(inputs["task"]),
            outcomes=inputs["outcomes"],
            sql_population=inputs["sql_population"],
            linker=Linker.from_dict(inputs["edges"]),
            widths=inputs["widths"],
            history=RequiredHistory.from_list(history) if history else None,
            unit=tabular["unit"],
        )
        schema = pipeline.point_in_time_schema
        blocks = [
            block_type_named(name).from_dict(stored, schema) for name, stored in tabular["blocks"].items()
        ]
        features = [
            Feature.from_list(stored, pipeline.task.entity, block)
            for stored, block in zip(tabular["features"], tabular["block_of_feature"], strict=True)
        ]
        pipeline = pipeline.with_features(features, blocks)
        pipeline.check_features(features)
        return pipeline

    def check_features(self, features: Sequence[Feature]) -> None:
        """In a file without a checksum, a damaged name would otherwise fail only once it is scored."""
        schema = self.point_in_time_schema
        blocks = self.with_features(features).blocks
        for feature in features:
            if not blocks[feature.block].can_compute(feature, schema):
                raise ValueError(f"Unknown aggregate: {feature}")
