"""A fitted model."""

import pickle
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from os import PathLike
from typing import Any

import cloudpickle
import numpy as np
import polars as pl
import torch

from reldl.api import model_file
from reldl.api.database import Database
from reldl.api.fitted import Fitted, chunks
from reldl.api.fitted_ranking import FittedRanking
from reldl.api.reviewing import review_scores, review_split
from reldl.api.views.models import model_view
from reldl.api.views.report import Report, write_report
from reldl.data.schema import Schema
from reldl.data.snapshot.cells import time_column
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.requests import resolve_request
from reldl.inspection.active_learning import uncertain_and_diverse, uncertainty
from reldl.inspection.embeddings import cluster, embeddings, nearest
from reldl.inspection.evaluation import Evaluation
from reldl.inspection.evaluation.evaluation import view_of_evaluation
from reldl.inspection.evaluation.quantiles import quantiles_given
from reldl.inspection.explaining import Explanation, explain, importance_frame
from reldl.inspection.monitoring.drift import drift
from reldl.inspection.monitoring.feeds import stall_message
from reldl.models.distributed import Workers
from reldl.models.scoring.pickling import load_bytes, saved_bytes
from reldl.models.training.devices import choose_device
from reldl.task.audit.report import COLUMNS
from reldl.task.kinds import TaskKind, task_kind
from reldl.task.kinds.stored_scores import predictions_in
from reldl.task.labelers.column import labels_in
from reldl.task.labels.clocks import has_time, own_cutoffs
from reldl.task.labels.entities import keys_at
from reldl.task.labels.labelling import span_of
from reldl.task.task import Task, task_from_spec
from reldl.utils.errors import Error, InSampleWarning, StalledFeedWarning
from reldl.utils.jit import Array
from reldl.utils.processes import check_process
from reldl.utils.times import NEVER, Moment, midnight, to_datetime, to_instant
from reldl.utils.validation import check_count


class Model:
    """What `fit` and `load` return. It needs no connection to the database that it was fitted on."""

    def __init__(self, fitted: Fitted) -> None:
        self._fitted, self._pipeline, self._record = fitted, fitted.pipeline, fitted.record
        self._ensemble = fitted.ensemble

    @property
    def task(self) -> Task:
        return task_from_spec(self._pipeline.task)

    @property
    def kind(self) -> str:
        return self._record.kind

    @property
    def _task_kind(self) -> TaskKind:
        return task_kind(self.kind)

    @property
    def schema(self) -> Schema:
        """The schema under which the model reads every database."""
        return self._pipeline.schema

    @property
    def fitted_at(self) -> datetime | None:
        """When the fit ended, with the zone UTC. None for a model that was stored in format 1."""
        moment = self._record.fitted_at
        return None if moment is None else datetime.fromisoformat(moment)

    @property
    def fitted_by(self) -> str | None:
        """The version of reldl that fitted it. None for a model that was stored in format 1."""
        return self._record.fitted_by

    @property
    def notes(self) -> list[str]:
        """What to know about the fit."""
        refitted = "These metrics are those of the model before it was refitted on all labels."
        return self._record.notes + [refitted] * self._record.refitted

    @property
    def history(self) -> pl.DataFrame:
        """The learning curves: one row for each check of each `part` on the validation labels."""
        check_process()
        curves = self._record.curves.items()
        return pl.DataFrame(
            {"part": part, **dict(zip(vars(x), row, strict=True))}
            for part, x in curves
            for row in zip(*vars(x).values(), strict=True)
        )

    def predict(
        self,
        db: Database,
        entities: object = None,
        *,
        at: Moment | None = None,
        quantiles: Sequence[float] = (),
        k: int | None = None,
        workers: int | None = None,
    ) -> pl.DataFrame:
        """Score entities: their key column(s), `cutoff` and `prediction`; for a ranking, `scores` too.

        Warns with `InSampleWarning` inside the training period, and with `StalledFeedWarning` if a
        table has been silent too long before the latest cutoff.

        Args:
            db: Any database with the model's schema, newer or older.
            entities: Keys, or a frame of key column(s) and perhaps `cutoff`; rows come back in that
                order. By default, the task's population.
            at: The cutoff, in UTC unless it has a zone. By default, the last midnight that the data covers.
            quantiles: For regression, levels such as `[0.1, 0.9]`, which add `quantile_0.1` and so on.
            k: For a ranking, how many items to list. By default, the task's `k`.
            workers: How many Ray workers score, each on a core or a GPU. By default, this process.
        """
        return pl.concat(self._batches(db, entities, at, quantiles, k, workers))

    def predict_batches(
        self,
        db: Database,
        entities: object = None,
        *,
        at: Moment | None = None,
        quantiles: Sequence[float] = (),
        k: int | None = None,
        workers: int | None = None,
    ) -> Iterator[pl.DataFrame]:
        """The rows of `predict` in frames of bounded size, scored as they are taken. `reldl.write` takes them."""
        return self._batches(db, entities, at, quantiles, k, workers)

    def features(self, db: Database, entities: object = None, *, at: Moment | None = None) -> pl.DataFrame:
        """The exact aggregates that the model reads, the most useful first. Arguments are those of `predict`."""
        if self._task_kind.has_target:
            raise Error(
                "A ranking model reads no aggregates of its entities. `explain` says why an item was listed."
            )
        snapshot, rows, cutoffs = self._request(db, entities, at)
        table = self._pipeline.transform(snapshot, rows, cutoffs).features
        columns = {
            name: pl.Series(x, nan_to_null=True)
            for name, x in zip(self._pipeline.names, table.T, strict=True)
        }
        return self._frame(snapshot, rows, cutoffs, columns)

    def embed(self, db: Database, entities: object = None, *, at: Moment | None = None) -> pl.DataFrame:
        """Key column(s), `cutoff` and `embedding`, a float32 array of fixed size. Arguments are those of `predict`."""
        request = self._request(db, entities, at)
        return self._frame(*request, {"embedding": pl.Series(self._points(*request))})

    def similar(
        self, db: Database, key: object, k: int = 10, at: Moment | None = None, *, among: object = None
    ) -> pl.DataFrame:
        """The `k` other entities whose embeddings are nearest to one's, with their `distance`, nearest first.

        `among` is like the `entities` of `predict`: by default, the task's population.
        """
        k = check_count("k", k, least=1)
        snapshot, own, cutoff = self._request(db, [key], at)
        _, rows, cutoffs = self._request(db, among, at)
        rows, cutoffs = rows[rows != own], cutoffs[rows != own]
        places, distances = nearest(
            self._points(snapshot, rows, cutoffs), self._points(snapshot, own, cutoff), k
        )
        return self._frame(snapshot, rows[places], cutoffs[places], {"distance": pl.Series(distances)})

    def clusters(
        self, db: Database, count: int, at: Moment | None = None, *, among: object = None
    ) -> pl.DataFrame:
        """Each entity's `cluster` of at most `count`, 0 the largest, and its `distance` from that one's centre.

        `among` is like the `entities` of `predict`: by default, the task's population.
        """
        count = check_count("count", count, least=1)
        request = self._request(db, among, at)
        found, distances = cluster(self._points(*request), count)
        return self._frame(*request, {"cluster": pl.Series(found), "distance": pl.Series(distances)})

    def to_label(
        self, db: Database, count: int, at: Moment | None = None, *, among: object = None
    ) -> pl.DataFrame:
        """The `count` entities to label next, best first: each has a high `uncertainty`, and is unlike those before.

        `among` is like the `entities` of `predict`. By default it is the task's population or, for a column,
        the rows in which it is NULL.
        """
        count = check_count("count", count, least=1)
        if self._task_kind.has_target:
            raise Error(
                "A ranking model has no one label to be unsure of. `clusters` gives diverse entities."
            )
        snapshot, rows, cutoffs = self._request(db, among, at)
        if (
            among is None
            and self._pipeline.task.column in (frame := snapshot.frames[self._pipeline.task.entity]).columns
        ):
            unknown = labels_in(frame[self._pipeline.task.column]).is_null().to_numpy()[rows]
            rows, cutoffs = rows[unknown], cutoffs[unknown]
        predicted = self._fitted.predict(snapshot, rows, cutoffs)
        doubts = uncertainty(self._task_kind, predicted, self._fitted.holdouts["val"])
        best = uncertain_and_diverse(self._points(snapshot, rows, cutoffs), doubts, count)
        return self._frame(snapshot, rows[best], cutoffs[best], {"uncertainty": pl.Series(doubts[best])})

    def evaluate(
        self,
        split: str | None = None,
        *,
        db: Database | None = None,
        by: str | None = None,
        scores: object = None,
    ) -> Evaluation:
        """Metrics beside those of simple baselines: by default, on the labels that the fit held out.

        Args:
            split: "val" or "test"; by default "test", where there are any.
            db: A database from which to label and score the split again. `by` and `scores` need one.
            by: A column of the entity table, for `Evaluation.by_segment`.
            scores: A frame that `predict` returned earlier, to compare with what then happened.
        """
        check_process()
        holdouts = self._fitted.holdouts
        if db is None and (by is not None or scores is not None):
            raise Error(
                "`by` and `scores` need rows, which a model does not hold. Pass the database as `db`."
            )
        if db is not None and scores is not None:
            if split is not None:
                raise Error("`scores` and `split` both say what to evaluate. Leave one of them out.")
            return review_scores(self._fitted, db, scores, by)
        split = split or list(holdouts)[-1]
        if not isinstance(split, str) or split not in holdouts:
            fix = (
                "Pass a database as `db=`."
                if isinstance(split, Database)
                else f"Choose one of {list(holdouts)}."
            )
            raise Error(f"The fit held out no {split!r:.40} labels. {fix}")
        if db is not None:
            return review_split(self._fitted, db, split, by)
        return Evaluation(self.kind, split, holdouts[split], self.notes, self._pipeline.task.metric)

    def feeds(self, db: Database, *, at: Moment | None = None) -> pl.DataFrame:
        """Each feed's `table`, `last_row`, the `silence` since, what is `allowed`, and whether it has `stalled`."""
        snapshot = self._pipeline.snapshot(db)
        return self._fitted.feeds.at(self._pipeline.task, snapshot, self._inputs_end(snapshot, at))

    def missing_history(self, db: Database, *, at: Moment | None = None) -> str | None:
        """Whether a lone table has lost the earlier rows that the model reads beside each new one.

        Returns:
            What is missing, or None if nothing is.

        Examples:
            >>> model.missing_history(db) is None
            True
        """
        if self._pipeline.history is None:
            return None
        snapshot = self._pipeline.snapshot(db)
        latest = NEVER if at is None else to_instant(at, "cutoff `at`")
        cutoffs = own_cutoffs(snapshot, self._pipeline.task.entity)
        return self._pipeline.history.missing(snapshot, cutoffs[cutoffs <= latest])

    def drift(
        self, db: Database, scores: pl.DataFrame | None = None, *, at: Moment | None = None
    ) -> pl.DataFrame:
        """How each input's latest rows, and the scores, differ from the fit's; the most `drifted` first.

        Given `scores` from `predict`, it computes none again, and `at` defaults to their latest cutoff.
        """
        snapshot, fitted = self._pipeline.snapshot(db), self._fitted
        scores = self.predict(db, at=at) if scores is None else scores
        if isinstance(fitted, FittedRanking):
            before, now = fitted.leading_scores(scores)
        else:
            before = fitted.holdouts["val"].predictions["model"]
            now = predictions_in(scores, self._task_kind.score_columns(self._record.classes))
        end = self._inputs_end(snapshot, at or next(iter(scores["cutoff"].top_k(1)), None))
        return drift(fitted.profile, before, snapshot, now, end, self._pipeline.unit)

    def explain(self, db: Database, key: object, at: Moment | None = None) -> Explanation | pl.DataFrame:
        """The tables, columns and past rows that moved one entity's score.

        For a ranking, a frame of the listed items, each with its `score`, its `reason` and the counts behind it.
        """
        if isinstance(self._fitted, FittedRanking):
            return self._fitted.reasons(*self._request(db, [key], at))
        return explain(self._pipeline, self._ensemble, self._record.classes, *self._request(db, [key], at))

    def importance(self, by: str = "column") -> pl.DataFrame:
        """How much each "column" or "table" moved the validation scores, the most first."""
        if self._task_kind.has_target:
            raise Error("A ranking model measures no importance. `explain` says why an item was listed.")
        check_process()
        self._ensemble.check_explainable()
        return importance_frame(self._record.importance, by)

    def report(self, path: str | PathLike[str]) -> None:
        """Write one self-contained HTML page with the task, data, audit, metrics and importances."""
        importance = {}
        with suppress(Error):  # A ranking measures none, and nor does a member without attributions.
            importance = {by: self.importance(by) for by in ("table", "column")}
        evaluation = view_of_evaluation(self.evaluate())
        report = Report(
            self._pipeline.task, self.kind, self.schema, evaluation, importance, self.audit(), self.history
        )
        write_report(report, path)

    def _repr_html_(self) -> str:
        return model_view(self._pipeline.task, self.kind, self.notes, self.history)._repr_html_()

    def audit(self) -> pl.DataFrame:
        """Each `table` and `column`: whether the fit `used` it, whether it `assumed` that safe, and the `reason`."""
        check_process()
        return pl.DataFrame(self._record.audit, COLUMNS, orient="row")

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to one file, which `reldl.load` reads. It replaces no file but another model."""
        model_file.write(path, *self._fitted.stored())

    def __getstate__(self) -> dict[str, Any]:
        """The model's file, and beside it the user's own objects, which a file leaves out."""
        try:
            own = cloudpickle.dumps(dict(self._ensemble.own))  # Unlike pickle, it takes lambdas.
        except (pickle.PicklingError, TypeError) as error:
            raise Error(
                f"Your own `{'` or `'.join(self._ensemble.own)}` cannot be pickled: {error}. Use `model.save`, "
                "and pass it to `reldl.load` again."
            ) from error
        device = "auto" if self._ensemble.is_on_gpu else "cpu"
        return {"file": saved_bytes(self.save), "own": own, "device": device}

    def __setstate__(self, state: dict[str, Any]) -> None:
        own = pickle.loads(state["own"])
        loaded = load_bytes(partial(load, device=state["device"], **own), state["file"])
        vars(self).update(vars(loaded))

    def __repr__(self) -> str:
        return f"<{self.kind} model ({self._ensemble}) of {repr(self.task)[1:]}"

    def _batches(
        self,
        db: Database,
        entities: object,
        at: Moment | None,
        quantiles: Sequence[float],
        k: int | None,
        workers: int | None,
    ) -> Iterator[pl.DataFrame]:
        """No generator itself, so that errors and warnings come at the call."""
        if len(quantiles) and (
            not self._task_kind.is_quantity or not all(0 < level < 1 for level in quantiles)
        ):
            raise Error(
                f"`quantiles` needs a regression model and levels between 0 and 1, not {self.kind} and {quantiles}."
            )
        fitted = self._fitted
        if isinstance(fitted, FittedRanking):
            if k is not None:
                check_count("k", k, least=1)
            if workers is not None:
                raise Error("A ranking model scores in one process. Leave `workers` out.")
        elif k is not None:
            raise Error(f"`k` needs a ranking model, and this one is {self.kind}. Leave it out.")
        team = None if workers is None else Workers.available(workers, self._ensemble.is_on_gpu)
        snapshot, rows, cutoffs = self._request(db, entities, at)
        self._warn(snapshot, cutoffs, at)
        parts = chunks(rows, cutoffs)
        if isinstance(fitted, FittedRanking):
            return (
                self._frame(snapshot, *x, fitted.columns(snapshot, fitted.predict(snapshot, *x, k)))
                for x in parts
            )
        if team:
            from reldl.api.distributed_scoring import score_on

            predictions = score_on(team, self._fitted, db, parts)
        else:
            predictions = (self._fitted.predict(snapshot, *part) for part in parts)
        return (
            self._frame(snapshot, *part, self._prediction_columns(x) | self._quantile_columns(x, quantiles))
            for part, x in zip(parts, predictions, strict=True)
        )

    def _request(self, db: Database, entities: object, at: Moment | None) -> tuple[Snapshot, Array, Array]:
        """The rows and cutoffs asked for: in the order given, or else in that of their keys."""
        snapshot = self._pipeline.snapshot(db)
        rows, cutoffs = resolve_request(
            self._pipeline, snapshot, entities, None if at is None else to_instant(at, "cutoff `at`")
        )
        if entities is not None:
            return snapshot, rows, cutoffs
        keys = keys_at(snapshot, self._pipeline.task.entity, rows, ())
        order = keys.select(pl.struct(pl.all()).arg_sort()).to_series().to_numpy()
        return snapshot, rows[order], cutoffs[order]

    def _points(self, snapshot: Snapshot, rows: Array, cutoffs: Array) -> Array:
        if self._task_kind.has_target and not self._ensemble.tables:
            raise Error(
                'The trees of a ranking model place pairs, not entities. Fit with model="auto" to embed.'
            )
        return np.concatenate(
            [embeddings(self._pipeline, self._ensemble, snapshot, *part) for part in chunks(rows, cutoffs)]
        )

    def _inputs_end(self, snapshot: Snapshot, at: Moment | None) -> int:
        if not has_time(snapshot):
            return NEVER
        cutoff = (
            midnight(span_of(self._pipeline.task, snapshot).end)
            if at is None
            else to_instant(at, "cutoff `at`")
        )
        return int(self._pipeline.task.inputs_end(np.array([cutoff]))[0])

    def _frame(
        self, snapshot: Snapshot, rows: Array, cutoffs: Array, columns: dict[str, pl.Series]
    ) -> pl.DataFrame:
        columns = {"cutoff": time_column("cutoff", cutoffs), **columns}
        keys = keys_at(snapshot, self._pipeline.task.entity, rows, columns)
        return keys.hstack([column.alias(name) for name, column in columns.items()])

    def _prediction_columns(self, predicted: Array) -> dict[str, pl.Series]:
        return self._task_kind.prediction_columns(predicted, self._record.classes)

    def _quantile_columns(self, predicted: Array, levels: Sequence[float]) -> dict[str, pl.Series]:
        if not len(levels):
            return {}
        found = quantiles_given(predicted, levels, self._fitted.holdouts["val"])
        return {f"quantile_{level}": pl.Series(x) for level, x in zip(levels, found.T, strict=True)}

    def _warn(self, snapshot: Snapshot, cutoffs: Array, at: Moment | None) -> None:
        if message := self._record.in_sample(cutoffs):
            warnings.warn(message, InSampleWarning, stacklevel=4)
        # A stalled feed can empty the population, and then only `at` tells the cutoff.
        dated = cutoffs[cutoffs != NEVER]
        if len(dated) or at is not None:
            end = self._inputs_end(snapshot, to_datetime(dated.max()) if len(dated) else at)
            if message := stall_message(self._fitted.feeds.at(self._pipeline.task, snapshot, end)):
                warnings.warn(message, StalledFeedWarning, stacklevel=4)


def load(
    path: str | PathLike[str],
    *,
    device: str | torch.device = "auto",
    conv: object = None,
    encoder: object = None,
    text: object = None,
) -> Model:
    """Read a model that `Model.save` wrote, on whichever device it was fitted.

    The file holds no code. If the `GNN` had your own `conv`, `encoder` or `text`, pass them again.
    """
    own = {"conv": conv, "encoder": encoder, "text": text}
    where = choose_device(device)
    with model_file.reading(path) as (header, arrays):
        kind = FittedRanking if task_kind(header["record"]["kind"]).has_target else Fitted
        return Model(kind.restore(header, arrays, where, own))
