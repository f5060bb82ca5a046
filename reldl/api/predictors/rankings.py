"""A list of the best items for each entity."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from reldl.api.predictors.base import Predictor
from reldl.api.request import Request
from reldl.data.snapshot.cells import time_column
from reldl.data.snapshot.keys import find_rows
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.graph.walk import CUTOFF, NODE
from reldl.inspection.evaluation.holdout import Holdout
from reldl.models.estimators.ranking import recommend
from reldl.models.ranking.candidates import among
from reldl.models.ranking.history import InteractionHistory, RankingSpec
from reldl.models.ranking.lists import baseline_lists, empty_lists
from reldl.task.labels.entities import keys_at
from reldl.task.labels.examples import Labels
from reldl.task.labels.lists import in_lists, key_lists, keys_listed, rows_listed, target_key
from reldl.utils.errors import Error
from reldl.utils.jit import Array
from reldl.utils.times import ALWAYS, NEVER
from reldl.utils.validation import check_count

_SEE_EXPLAIN = "`explain` says why an item was listed."


@dataclass(frozen=True)
class RankingPredictor(Predictor):
    """Its predictions are `[entities, k]` arrays of `LISTED`, whose items are nodes of the target table."""

    spec: RankingSpec
    k: int
    """The length of a list."""

    def with_options(self, k: int | None, workers: int | None) -> Self:
        length = self.k if k is None else check_count("k", k, least=1)
        if workers is not None:
            raise Error("A ranking model scores in one process. Leave `workers` out.")
        return replace(self, k=length)

    def predict(self, request: Request) -> Array:
        snapshot = request.snapshot
        # A shorter list is the start of the usual one, and a longer one is no longer than the table.
        item_count = snapshot.frames[self.spec.target].height
        length = max(self.pipeline.task.k, min(self.k, item_count))
        point_in_time = self.pipeline.point_in_time(snapshot)
        lists = recommend(self.ensemble, self.spec, point_in_time, self.pipeline.seeds(*request), length)
        return lists["model"][:, : self.k]

    def columns(self, snapshot: Snapshot, predictions: Array) -> dict[str, pl.Series]:
        filled = predictions["item"] >= 0
        lengths = filled.sum(1)
        rows = self._history(snapshot).nodes.rows[predictions["item"][filled]]
        return {
            "prediction": key_lists(snapshot, self.spec.target, rows, lengths),
            "scores": in_lists(pl.Series(predictions["score"][filled]), lengths),
        }

    def read_scores(self, snapshot: Snapshot, scores: pl.DataFrame, matched: Array) -> Array:
        """An item that has since been deleted is a miss, and so is one that is listed a second time."""
        scores = scores[matched]  # A kind cannot read lists without the database, so it gives row numbers.
        target = self.spec.target
        target_keys = snapshot.frames[target][target_key(snapshot.schema, target)]
        listed = _list_column(scores, target_keys)
        owners, keys = keys_listed(listed, snapshot.schema, target, "`scores` holds")
        ranks = np.arange(len(owners)) - np.searchsorted(owners, owners)
        rows = find_rows(keys, target_keys)
        is_first = pl.DataFrame([owners, rows]).select(pl.struct(pl.all()).is_first_distinct()).to_series()
        kept = (ranks < self.k) & (rows >= 0) & is_first.to_numpy()

        lists = empty_lists(scores.height, self.k)
        lists["item"][owners[kept], ranks[kept]] = self._history(snapshot).nodes.of_row[rows[kept]]
        lists["score"][owners[kept], ranks[kept]] = 1
        return lists

    def holdout(
        self, snapshot: Snapshot, labels: Labels, indices: Array, predictions: dict[str, Array]
    ) -> Holdout:
        """It holds no item: a label is the length of its list, and a score is negated where it missed."""
        request = Request(snapshot, labels.rows, labels.cutoffs).take(indices)
        history = self._history(snapshot)
        seeds = self.pipeline.seeds(*request)

        owners, rows = rows_listed(labels.values.gather(indices), snapshot, self.spec.target)
        items = history.nodes.of_row[rows]
        allowed = ~among(owners, items, *history.barred(seeds))
        owners = owners[allowed]
        items = items[allowed]

        everyone = np.arange(len(indices))[:, None]
        outcomes = {}
        for name, lists in (predictions | baseline_lists(history, seeds, self.k)).items():
            signs = np.where(among(everyone, lists["item"], owners, items), 1, -1)
            outcomes[name] = (lists["score"] * signs).astype(np.float32)
        lengths = np.bincount(owners, minlength=len(indices))
        weights = np.ones(len(indices)) if labels.weights is None else labels.weights[indices]
        return Holdout.of(request.rows, request.cutoffs, lengths, weights, outcomes)

    def scores_to_monitor(self, validation: Holdout, scores: pl.DataFrame) -> tuple[Array, pl.DataFrame]:
        """The first score of each list."""
        if scores.schema.get("scores") != pl.List:
            raise Error("`scores` has no column 'scores' of lists. Give the frame as `predict` returned it.")
        before = np.abs(validation.predictions["model"][:, 0])
        return before, scores.select(pl.col("scores").list.first().fill_null(0))

    def features(self, request: Request) -> dict[str, pl.Series]:
        raise Error(f"A ranking model reads no aggregates of its entities. {_SEE_EXPLAIN}")

    def uncertainty(self, request: Request, validation: Holdout) -> Array:
        raise Error("A ranking model has no one label to be unsure of. `clusters` gives diverse entities.")

    def explain(self, request: Request) -> pl.DataFrame:
        """Each listed item, with what the model knew of it."""
        history = self._history(request.snapshot)
        seed = self.pipeline.seeds(*request)
        listed = self.predict(request)[0]
        listed = listed[listed["item"] >= 0]
        items = listed["item"]

        # Only a member that reads the graph sees an item's columns.
        reasons = ["suits the entity, or is popular" if self.ensemble.tables else "is popular"] * len(items)
        times_met = np.zeros(len(items), int)
        last_met = np.full(len(items), NEVER)
        for metapath, events in zip(self.spec.metapaths, history.events, strict=True):
            _, met, times = events.before(seed[:, NODE], seed[:, CUTOFF])
            for rank, item in enumerate(items):
                meetings = times[met == item]
                if len(meetings) and not times_met[rank]:
                    reasons[rank] = f"met through {metapath}"
                    times_met[rank] = len(meetings)
                    last_met[rank] = meetings[-1]

        columns = {
            "score": pl.Series(listed["score"].copy()),
            "reason": pl.Series(reasons, dtype=pl.String),
            "times_met": pl.Series(times_met),
            "last_met": time_column("", np.where(last_met == ALWAYS, NEVER, last_met)),
            "recent_events": pl.Series(history.recent(items, seed[:, CUTOFF].repeat(len(items)))),
        }
        keys = keys_at(request.snapshot, self.spec.target, history.nodes.rows[items], columns)
        return keys.with_columns(**columns)

    def measure_importance(self, request: Request) -> list[tuple[Any, ...]]:
        return []

    def check_importance(self) -> None:
        raise Error(f"A ranking model measures no importance. {_SEE_EXPLAIN}")

    def embed(self, request: Request) -> Array:
        if not self.ensemble.embedder.estimator.scores_candidates:
            raise Error(
                'The trees of a ranking model place pairs, not entities. Fit with model="auto" to embed.'
            )
        return super().embed(request)

    def to_dict(self) -> dict[str, Any]:
        return {"predicts": "rankings", "ranking": self.spec.to_dict()}

    def _history(self, snapshot: Snapshot) -> InteractionHistory:
        return InteractionHistory(self.pipeline.point_in_time(snapshot), self.spec)


def _list_column(scores: pl.DataFrame, target_keys: pl.DataFrame) -> pl.Series:
    """The column "prediction", which `write` stores as JSON text where the destination has no lists."""
    column: pl.Series | None = scores.get_column("prediction", default=None)
    if column is not None and column.dtype == pl.String:
        key_type = target_keys.dtypes[0] if target_keys.width == 1 else pl.Struct(target_keys.schema)
        try:
            column = column.str.json_decode(pl.List(key_type))
        except pl.exceptions.PolarsError:
            column = None
    if column is None or column.dtype not in (pl.List, pl.Array):
        raise Error("`scores` has no column 'prediction' of lists. Give the frame as `predict` returned it.")
    return column
