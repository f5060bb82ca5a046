"""What the fit of a ranking task leaves behind."""

import numpy as np
import polars as pl

from reldl.api.fitted import Fitted
from reldl.data.snapshot.cells import time_column
from reldl.data.snapshot.keys import find_rows
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.graph.walk import CUTOFF, NODE
from reldl.inspection.evaluation.holdout import Holdout
from reldl.models.estimators.ranking import recommend
from reldl.models.ranking.history import InteractionHistory, Scope
from reldl.models.ranking.recommending import baselines, empty_lists
from reldl.models.ranking.slates import among
from reldl.task.labels.entities import keys_at
from reldl.task.labels.examples import Labels
from reldl.task.labels.lists import in_lists, key_lists, keys_listed, rows_listed, target_key
from reldl.utils.errors import Error
from reldl.utils.jit import Array
from reldl.utils.times import ALWAYS, NEVER


class FittedRanking(Fitted):
    """Its predictions are `[entities, k]` arrays of `LISTED`."""

    scope: Scope

    def predict(self, snapshot: Snapshot, rows: Array, cutoffs: Array, k: int | None = None) -> Array:
        pipeline = self.pipeline
        k = pipeline.task.k if k is None else k
        # A shorter list is the start of the usual one, and none is longer than the table.
        width = min(max(k, pipeline.task.k), max(snapshot.frames[self.scope.target].height, pipeline.task.k))
        seeds = pipeline.seeds(snapshot, rows, cutoffs)
        return recommend(self.ensemble, self.scope, pipeline.point_in_time(snapshot), seeds, width)["model"][
            :, :k
        ]

    def columns(self, snapshot: Snapshot, lists: Array) -> dict[str, pl.Series]:
        filled = lists["item"] >= 0
        rows = self._history(snapshot).nodes.rows[lists["item"][filled]]
        return {
            "prediction": key_lists(snapshot, self.scope.target, rows, filled.sum(1)),
            "scores": in_lists(pl.Series(lists["score"][filled]), filled.sum(1)),
        }

    def leading_scores(self, scores: pl.DataFrame) -> tuple[Array, pl.DataFrame]:
        """The first score of each list on the validation labels, and in a frame that `predict` returned."""
        if scores.schema.get("scores") != pl.List:
            raise Error("`scores` has no column 'scores' of lists. Give the frame as `predict` returned it.")
        before = np.abs(self.holdouts["val"].predictions["model"][:, 0])
        return before, scores.select(pl.col("scores").list.first().fill_null(0))

    def lists_in(self, snapshot: Snapshot, scores: pl.DataFrame) -> Array:
        """The lists of a frame that `predict` returned. An item that has since been deleted is a miss."""
        target, k = self.scope.target, self.pipeline.task.k
        table = snapshot.frames[target][target_key(snapshot.schema, target)]
        if (
            column := scores.get_column("prediction", default=None)
        ) is not None and column.dtype == pl.String:
            column = _decoded(column, table)
        if column is None or column.dtype not in (pl.List, pl.Array):
            raise Error(
                "`scores` has no column 'prediction' of lists. Give the frame as `predict` returned it."
            )
        whose, keys = keys_listed(column, snapshot.schema, target, "`scores` holds")
        ranks, rows = np.arange(len(whose)) - np.searchsorted(whose, whose), find_rows(keys, table)
        first = pl.DataFrame([whose, rows]).select(pl.struct(pl.all()).is_first_distinct()).to_series()
        kept, lists = (ranks < k) & (rows >= 0) & first.to_numpy(), empty_lists(scores.height, k)
        lists["item"][whose[kept], ranks[kept]] = self._history(snapshot).nodes.of_row[rows[kept]]
        lists["score"][whose[kept], ranks[kept]] = 1
        return lists

    def beside_baselines(
        self, snapshot: Snapshot, labels: Labels, places: Array, predictions: dict[str, Array]
    ) -> Holdout:
        """It holds no item: a label is the length of its list, and a score is negated where it missed."""
        rows, cutoffs, history = labels.rows[places], labels.cutoffs[places], self._history(snapshot)
        pipeline, everyone = self.pipeline, np.arange(len(places))[:, None]
        seeds = pipeline.seeds(snapshot, rows, cutoffs)
        whose, listed = rows_listed(labels.values.gather(places), snapshot, self.scope.target)
        items = history.nodes.of_row[listed]
        allowed = ~among(whose, items, *history.barred(seeds))
        whose, items = whose[allowed], items[allowed]
        outcomes = {
            name: (x["score"] * np.where(among(everyone, x["item"], whose, items), 1, -1)).astype(np.float32)
            for name, x in (predictions | baselines(history, seeds, pipeline.task.k)).items()
        }
        weights = np.ones(len(places)) if labels.weights is None else labels.weights[places]
        return Holdout.of(rows, cutoffs, np.bincount(whose, minlength=len(places)), weights, outcomes)

    def reasons(self, snapshot: Snapshot, rows: Array, cutoffs: Array) -> pl.DataFrame:
        """For one entity, each listed item with what the model knew of it."""
        history, seed = self._history(snapshot), self.pipeline.seeds(snapshot, rows, cutoffs)
        listed = self.predict(snapshot, rows, cutoffs)[0]
        items, scores = (listed[x][listed["item"] >= 0] for x in ("item", "score"))
        via: list[str | None] = [None] * len(items)
        counts, latest = np.zeros(len(items), int), np.full(len(items), NEVER)
        for route, events in zip(self.scope.routes, history.events, strict=True):
            _, met, times = events.before(seed[:, NODE], seed[:, CUTOFF])
            for i, item in enumerate(items):
                if not via[i] and len(when := times[met == item]):
                    via[i], counts[i], latest[i] = str(route), len(when), when[-1]
        otherwise = "suits the entity, or is popular" if self.ensemble.tables else "is popular"
        columns = {
            "score": pl.Series(scores),
            "reason": pl.Series([f"met through {x}" if x else otherwise for x in via], dtype=pl.String),
            "times_met": pl.Series(counts),
            "last_met": time_column("", np.where(latest == ALWAYS, NEVER, latest)),
            "recent_events": pl.Series(history.recent(items, seed[:, CUTOFF].repeat(len(items)))),
        }
        return keys_at(snapshot, self.scope.target, history.nodes.rows[items], columns).with_columns(
            **columns
        )

    def _history(self, snapshot: Snapshot) -> InteractionHistory:
        return InteractionHistory(self.pipeline.point_in_time(snapshot), self.scope)


def _decoded(texts: pl.Series, keys: pl.DataFrame) -> pl.Series | None:
    """Lists that `write` stored as JSON."""
    try:
        return texts.str.json_decode(pl.List(keys.dtypes[0] if keys.width == 1 else pl.Struct(keys.schema)))
    except pl.exceptions.PolarsError:
        return None
