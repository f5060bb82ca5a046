"""A fitted model, as users hold it. `predictors/` does the scoring."""

import pickle
from collections.abc import Iterable, Iterator, Sequence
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
from reldl.api.evaluating import evaluate_holdout, evaluate_scores, evaluate_split
from reldl.api.fitted import Fitted
from reldl.api.request import Request, read_request
from reldl.api.views.models import model_view
from reldl.api.views.report import Report, write_report
from reldl.data.schema import Schema
from reldl.data.snapshot.snapshot import Snapshot
from reldl.inspection.active_learning import uncertain_and_diverse
from reldl.inspection.embeddings import cluster, nearest
from reldl.inspection.evaluation import Evaluation
from reldl.inspection.evaluation.quantiles import quantiles_given
from reldl.inspection.explaining import Explanation, importance_frame
from reldl.inspection.monitoring.drift import drift
from reldl.inspection.monitoring.feeds import stall_message
from reldl.models.distributed import Workers
from reldl.models.scoring.pickling import load_bytes, saved_bytes
from reldl.models.training.devices import choose_device
from reldl.task.audit.report import COLUMNS
from reldl.task.kinds import task_kind
from reldl.task.labelers.column import labels_in
from reldl.task.labels.clocks import has_time, own_cutoffs
from reldl.task.labels.labelling import span_of
from reldl.task.task import Task, task_from_spec
from reldl.utils.caller import warn
from reldl.utils.errors import Error, InSampleWarning, StalledFeedWarning
from reldl.utils.jit import Array
from reldl.utils.processes import check_process
from reldl.utils.times import NEVER, Moment, to_datetime, to_instant
from reldl.utils.validation import check_count


class Model:
    """What `fit` and `load` return. It needs no connection to the database that it was fitted on.

    The methods that take a `db` read it under the model's own schema, so any database with those tables will do,
    newer or older. None of them changes the model.

    Examples:
        >>> model.kind
        'binary'
        >>> model.predict(db).columns
        ['customer_id', 'cutoff', 'prediction']
    """

    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted

    # What was fitted

    @property
    def task(self) -> Task:
        """The task that it was fitted on."""
        return task_from_spec(self._fitted.task)

    @property
    def kind(self) -> str:
        """The kind of its task: "binary", "multiclass", "multilabel", "regression" or "ranking"."""
        return self._fitted.record.kind

    @property
    def schema(self) -> Schema:
        """The schema under which the model reads every database."""
        return self._fitted.pipeline.schema

    @property
    def fitted_at(self) -> datetime | None:
        """When the fit ended, with the zone UTC. None for a model from an old file, which does not say."""
        moment = self._fitted.record.fitted_at
        return None if moment is None else datetime.fromisoformat(moment)

    @property
    def fitted_by(self) -> str | None:
        """The version of reldl that fitted it. None for a model from an old file, which does not say."""
        return self._fitted.record.fitted_by

    @property
    def notes(self) -> list[str]:
        """What to know about the fit."""
        notes = list(self._fitted.record.notes)
        if self._fitted.record.refitted:
            notes.append("These metrics are those of the model before it was refitted on all labels.")
        return notes

    @property
    def history(self) -> pl.DataFrame:
        """The learning curves: one row for each check of a member, its `part`, on the validation labels.

        Examples:
            >>> model.history.columns
            ['part', 'step', 'examples', 'seconds', 'val_loss']
        """
        check_process()
        rows = []
        for member, curve in self._fitted.record.curves.items():
            columns = curve.to_dict()
            for values in zip(*columns.values(), strict=True):
                rows.append({"part": member, **dict(zip(columns, values, strict=True))})
        return pl.DataFrame(rows)

    # Scoring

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
        """Score entities, from what the database held before a cutoff.

        Warns with `InSampleWarning` inside the training period, and with `StalledFeedWarning` if a
        table has been silent too long before the latest cutoff, or is badly loaded.

        Args:
            db: Any database with the model's schema, newer or older.
            entities: Keys, or a frame of key column(s) and perhaps `cutoff`; rows come back in that
                order. By default, the task's population.
            at: The cutoff, in UTC unless it has a zone. By default, the last midnight that the data covers,
                which for weekly, monthly or yearly rows follows their latest period.
            quantiles: For regression, levels such as `[0.1, 0.9]`, which add `quantile_0.1` and so on.
            k: For a ranking, how many items to list. By default, the task's `k`.
            workers: How many Ray workers score, each on a core or a GPU. By default, this process.

        Returns:
            The key column(s), `cutoff` and `prediction`. With several classes there is also a column such as
            `probability_red` for each. A ranking's `prediction` is a list of keys, and `scores` has their scores.

        Examples:
            >>> model.predict(db).columns
            ['customer_id', 'cutoff', 'prediction']
            >>> model.predict(db, scores["customer_id"].head(2)).height
            2
        """
        return pl.concat(self.predict_batches(db, entities, at=at, quantiles=quantiles, k=k, workers=workers))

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
        """Like `predict`, and with its arguments, but without holding all the scores in memory.

        Returns:
            The rows of `predict` in frames of bounded size, each scored as it is taken. `reldl.write` takes them.

        Examples:
            >>> sum(batch.height for batch in model.predict_batches(db)) == scores.height
            True
        """
        # This is no generator itself, so that errors and warnings come at the call.
        self._check_quantiles(quantiles)
        predictor = self._fitted.predictor.with_options(k, workers)
        ray_workers = None if workers is None else Workers.available(workers, predictor.ensemble.is_on_gpu)
        request = self._request(db, entities, at)
        self._warn_of_doubtful_scores(request, at)

        chunks = request.chunks()
        predictions: Iterable[Array]
        if ray_workers:
            from reldl.api.distributed_scoring import score_on

            predictions = score_on(
                ray_workers, self._fitted, db, [(chunk.rows, chunk.cutoffs) for chunk in chunks]
            )
        else:
            predictions = map(predictor.predict, chunks)

        def as_frame(chunk: Request, predicted: Array) -> pl.DataFrame:
            columns = predictor.columns(chunk.snapshot, predicted)
            return self._frame(chunk, columns | self._quantile_columns(predicted, quantiles))

        return (as_frame(chunk, predicted) for chunk, predicted in zip(chunks, predictions, strict=True))

    def features(self, db: Database, entities: object = None, *, at: Moment | None = None) -> pl.DataFrame:
        """The exact aggregates that the model reads. The arguments are those of `predict`.

        Returns:
            The key column(s), `cutoff`, and a column for each aggregate, the most useful first.

        Examples:
            >>> features = model.features(db)
            >>> features.columns[:2], features.width > 10
            (['customer_id', 'cutoff'], True)
        """
        request = self._request(db, entities, at)
        return self._frame(request, self._fitted.predictor.features(request))

    # Embeddings

    def embed(self, db: Database, entities: object = None, *, at: Moment | None = None) -> pl.DataFrame:
        """Entities as points, near each other where the model finds them alike. Arguments are those of `predict`.

        Returns:
            The key column(s), `cutoff` and `embedding`, a float32 array of fixed size.

        Examples:
            >>> model.embed(db).columns
            ['customer_id', 'cutoff', 'embedding']
        """
        request = self._request(db, entities, at)
        return self._frame(request, {"embedding": pl.Series(self._fitted.predictor.embed(request))})

    def similar(
        self, db: Database, key: object, k: int = 10, at: Moment | None = None, *, among: object = None
    ) -> pl.DataFrame:
        """The other entities whose embeddings are nearest to one's.

        Args:
            db: As for `predict`.
            key: The key of the one entity.
            k: How many to find.
            at: The cutoff, as for `predict`.
            among: Where to look, like the `entities` of `predict`. By default, the task's population.

        Returns:
            The key column(s), `cutoff` and `distance`, the nearest first.

        Examples:
            >>> alike = model.similar(db, scores["customer_id"][0], k=3)
            >>> alike.columns, alike.height
            (['customer_id', 'cutoff', 'distance'], 3)
        """
        k = check_count("k", k, least=1)
        predictor = self._fitted.predictor
        one = self._request(db, [key], at)
        everyone = self._request(db, among, at)
        others = everyone.take(everyone.rows != one.rows)
        indices, distances = nearest(predictor.embed(others), predictor.embed(one), k)
        return self._frame(others.take(indices), {"distance": pl.Series(distances)})

    def clusters(
        self, db: Database, count: int, at: Moment | None = None, *, among: object = None
    ) -> pl.DataFrame:
        """Group entities by their embeddings.

        Args:
            db: As for `predict`.
            count: The most clusters to form.
            at: The cutoff, as for `predict`.
            among: Whom to group, like the `entities` of `predict`. By default, the task's population.

        Returns:
            The key column(s), `cutoff`, the `cluster`, of which 0 is the largest, and the `distance` from its
            centre.

        Examples:
            >>> model.clusters(db, 3).columns
            ['customer_id', 'cutoff', 'cluster', 'distance']
        """
        count = check_count("count", count, least=1)
        request = self._request(db, among, at)
        clusters, distances = cluster(self._fitted.predictor.embed(request), count)
        return self._frame(request, {"cluster": pl.Series(clusters), "distance": pl.Series(distances)})

    def to_label(
        self, db: Database, count: int, at: Moment | None = None, *, among: object = None
    ) -> pl.DataFrame:
        """The entities to label next: the model is unsure of each, and each is unlike those before it.

        Args:
            db: As for `predict`.
            count: How many to choose.
            at: The cutoff, as for `predict`.
            among: Whom to choose from, like the `entities` of `predict`. By default it is the task's population
                or, for a column, the rows in which it is NULL.

        Returns:
            The key column(s), `cutoff` and `uncertainty`, the best first.

        Examples:
            >>> model.to_label(db, 5).columns
            ['customer_id', 'cutoff', 'uncertainty']
        """
        count = check_count("count", count, least=1)
        task = self._fitted.task
        predictor = self._fitted.predictor
        request = self._request(db, among, at)
        entity_table = request.snapshot.frames[task.entity]
        if among is None and task.column is not None and task.column in entity_table.columns:
            is_unlabelled = labels_in(entity_table[task.column]).is_null().to_numpy()
            request = request.take(is_unlabelled[request.rows])
        uncertainty = predictor.uncertainty(request, self._fitted.holdouts["val"].scored)
        best = uncertain_and_diverse(predictor.embed(request), uncertainty, count)
        return self._frame(request.take(best), {"uncertainty": pl.Series(uncertainty[best])})

    # Evaluating and explaining

    def evaluate(
        self,
        split: str | None = None,
        *,
        db: Database | None = None,
        by: str | None = None,
        scores: object = None,
    ) -> Evaluation:
        """Measure the model beside simple baselines: by default, on the labels that the fit held out.

        Args:
            split: "val" or "test"; by default "test", where there are any.
            db: A database from which to label and score the split again. `by` and `scores` need one.
            by: A column of the entity table, for `Evaluation.by_segment`.
            scores: A frame that `predict` returned earlier, to compare with what then happened.

        Returns:
            The metrics by name, with their intervals, and those of the members and the baselines.

        Examples:
            >>> evaluation = model.evaluate()
            >>> evaluation["auroc"] > evaluation.others["constant"]["auroc"]
            True
        """
        check_process()
        fitted = self._fitted
        if db is None and (by is not None or scores is not None):
            raise Error(
                "`by` and `scores` need rows, which a model does not hold. Pass the database as `db`."
            )
        if db is not None and scores is not None:
            if split is not None:
                raise Error("`scores` and `split` both say what to evaluate. Leave one of them out.")
            return evaluate_scores(fitted, db, scores, by)
        split = self._held_out_split(split)
        if db is not None:
            return evaluate_split(fitted, db, split, by)
        return evaluate_holdout(fitted, split, self.notes)

    def explain(self, db: Database, key: object, at: Moment | None = None) -> Explanation | pl.DataFrame:
        """The tables, columns and past rows that moved one entity's score.

        Args:
            db: As for `predict`.
            key: The key of the entity.
            at: The cutoff, as for `predict`.

        Returns:
            An `Explanation`. For a ranking, a frame of the listed items, each with its `score`, its `reason` and
            the counts behind it.

        Examples:
            >>> explanation = model.explain(db, scores["customer_id"][0])
            >>> explanation.columns.columns
            ['table', 'column', 'effect', 'detail']
        """
        return self._fitted.predictor.explain(self._request(db, [key], at))

    def importance(self, by: str = "column") -> pl.DataFrame:
        """How much each input moved the scores of the validation labels.

        Args:
            by: "column" or "table".

        Returns:
            Each one's `importance`, the largest first. They add up to 1.

        Examples:
            >>> model.importance("table").columns
            ['table', 'importance']
        """
        self._fitted.predictor.check_importance()
        check_process()
        return importance_frame(self._fitted.record.importance, by)

    def audit(self) -> pl.DataFrame:
        """What the fit read, and what it left out because it might give the label away.

        Returns:
            Each `table` and `column`: whether the fit `used` it, whether it `assumed` that safe, and the `reason`.

        Examples:
            >>> {"table", "column", "used", "assumed", "reason"} <= set(model.audit().columns)
            True
        """
        check_process()
        return pl.DataFrame(self._fitted.record.audit, COLUMNS, orient="row")

    def report(self, path: str | PathLike[str]) -> None:
        """Write one self-contained HTML page with the task, data, audit, metrics and importances.

        Args:
            path: Where to write it. It replaces no file but another report.

        Examples:
            >>> model.report("churn.html")
        """
        importance = {}
        with suppress(Error):  # A ranking measures none, and nor does a member without attributions.
            importance = {by: self.importance(by) for by in ("table", "column")}
        report = Report(
            self._fitted.task, self.kind, self.schema, self.evaluate(), importance, self.audit(), self.history
        )
        write_report(report, path)

    # Monitoring

    def feeds(self, db: Database, *, at: Moment | None = None) -> pl.DataFrame:
        """Whether the tables that the model reads still receive and keep their rows. Arguments are those of `predict`.

        Returns:
            Each feed's `table`, its `last_row`, the `silence` since, what is `allowed`, and whether it has
            `stalled`. So has one that lost rows, links, values or history, or was loaded twice. `fault` says which.

        Examples:
            >>> model.feeds(db).columns
            ['table', 'last_row', 'silence', 'allowed', 'stalled', 'fault']
        """
        return self._feeds(self._fitted.pipeline.snapshot(db), at)

    def missing_history(self, db: Database, *, at: Moment | None = None) -> str | None:
        """Whether a lone table has lost the earlier rows that the model reads beside each new one.

        Returns:
            What is missing, or None if nothing is.

        Examples:
            >>> model.missing_history(db) is None
            True
        """
        pipeline = self._fitted.pipeline
        if pipeline.history is None:
            return None
        snapshot = pipeline.snapshot(db)
        latest = NEVER if at is None else to_instant(at, "cutoff `at`")
        cutoffs = own_cutoffs(snapshot, pipeline.task.entity)
        return pipeline.history.missing(snapshot, cutoffs[cutoffs <= latest])

    def drift(
        self, db: Database, scores: pl.DataFrame | None = None, *, at: Moment | None = None
    ) -> pl.DataFrame:
        """How each input's latest rows, and the scores, differ from those of the fit.

        Args:
            db: As for `predict`.
            scores: What `predict` returned, so that it need not be computed again.
            at: The cutoff. By default, the latest among the scores.

        Returns:
            For each `table` and `column`, its population stability index `psi`, its shares of missing values, its
            count of `unseen` values, and whether it has `drifted`. The most drifted come first.

        Examples:
            >>> model.drift(db, scores).columns
            ['table', 'column', 'rows', 'psi', 'missing_before', 'missing', 'unseen', 'drifted']
        """
        fitted = self._fitted
        snapshot = fitted.pipeline.snapshot(db)
        if scores is None:
            scores = self.predict(db, at=at)
        before, now = fitted.predictor.scores_to_monitor(fitted.holdouts["val"].scored, scores)
        cutoff = at or next(iter(scores["cutoff"].top_k(1)), None)
        return drift(
            fitted.profile, before, snapshot, now, self._inputs_end(snapshot, cutoff), fitted.pipeline.unit
        )

    # Storing

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to one file, which `reldl.load` reads.

        Args:
            path: Where to write it. It replaces no file but another model.

        Examples:
            >>> model.save("churn.reldl")
            >>> reldl.load("churn.reldl").kind
            'binary'
        """
        model_file.write(path, *self._fitted.stored())

    def __getstate__(self) -> dict[str, Any]:
        """The model's file, and beside it the user's own objects, which a file leaves out."""
        ensemble = self._fitted.ensemble
        try:
            own = cloudpickle.dumps(dict(ensemble.own))  # Unlike pickle, it takes lambdas.
        except (pickle.PicklingError, TypeError) as error:
            raise Error(
                f"Your own `{'` or `'.join(ensemble.own)}` cannot be pickled: {error}. Use `model.save`, "
                "and pass it to `reldl.load` again."
            ) from error
        device = "auto" if ensemble.is_on_gpu else "cpu"
        return {"file": saved_bytes(self.save), "own": own, "device": device}

    def __setstate__(self, state: dict[str, Any]) -> None:
        own = pickle.loads(state["own"])
        self._fitted = load_bytes(partial(load, device=state["device"], **own), state["file"])._fitted

    def __repr__(self) -> str:
        return f"<{self.kind} model ({self._fitted.ensemble}) of {repr(self.task)[1:]}"

    def _repr_html_(self) -> str:
        return model_view(self._fitted.task, self.kind, self.notes, self.history)._repr_html_()

    def _request(self, db: Database, entities: object, at: Moment | None) -> Request:
        pipeline = self._fitted.pipeline
        return read_request(pipeline, pipeline.snapshot(db), entities, at)

    def _frame(self, request: Request, columns: dict[str, pl.Series]) -> pl.DataFrame:
        return request.frame(self._fitted.task.entity, columns)

    def _held_out_split(self, split: object) -> str:
        splits = list(self._fitted.holdouts)
        split = split or splits[-1]
        if isinstance(split, str) and split in splits:
            return split
        fix = "Pass a database as `db=`." if isinstance(split, Database) else f"Choose one of {splits}."
        raise Error(f"The fit held out no {split!r:.40} labels. {fix}")

    def _check_quantiles(self, levels: Sequence[float]) -> None:
        if len(levels) and not (task_kind(self.kind).is_quantity and all(0 < level < 1 for level in levels)):
            raise Error(
                f"`quantiles` needs a regression model and levels between 0 and 1, not {self.kind} and {levels}."
            )

    def _quantile_columns(self, predictions: Array, levels: Sequence[float]) -> dict[str, pl.Series]:
        if not len(levels):
            return {}
        quantiles = quantiles_given(predictions, levels, self._fitted.holdouts["val"].scored)
        return {
            f"quantile_{level}": pl.Series(values) for level, values in zip(levels, quantiles.T, strict=True)
        }

    def _warn_of_doubtful_scores(self, request: Request, at: Moment | None) -> None:
        if message := self._fitted.record.in_sample(request.cutoffs):
            warn(message, InSampleWarning)
        # A stalled feed can empty the population, and then only `at` tells the cutoff.
        dated = request.cutoffs[request.cutoffs != NEVER]
        latest = to_datetime(dated.max()) if len(dated) else at
        if message := stall_message(self._feeds(request.snapshot, latest)):
            warn(message, StalledFeedWarning)

    def _feeds(self, snapshot: Snapshot, at: Moment | None) -> pl.DataFrame:
        return self._fitted.feeds.at(self._fitted.task, snapshot, self._inputs_end(snapshot, at))

    def _inputs_end(self, snapshot: Snapshot, at: Moment | None) -> int:
        """The instant at which the inputs for a cutoff stop. The cutoff's default is that of `predict`."""
        if not has_time(snapshot):
            return NEVER
        task = self._fitted.task
        cutoff = span_of(task, snapshot).latest_cutoff if at is None else to_instant(at, "cutoff `at`")
        return int(task.inputs_end(np.array([cutoff]))[0])


def load(
    path: str | PathLike[str],
    *,
    device: str | torch.device = "auto",
    conv: object = None,
    encoder: object = None,
    text: object = None,
) -> Model:
    """Read a model that `Model.save` wrote, on whichever device it was fitted.

    The file holds no code. If a `GNN` had your own `conv`, `encoder` or `text`, pass them again. If a member is an
    estimator of your own, first import the module that registers it.

    Args:
        path: The model file.
        device: Where to score: "cpu", "cuda", or "auto" for a GPU where there is one.
        conv: Your own layer, as it was given to `GNN`.
        encoder: Your own row encoder, likewise.
        text: Your own text embedder, or the new folder of a text model that has moved.

    Returns:
        The model, which gives the scores that it gave before it was saved.

    Examples:
        >>> model.save("churn.reldl")
        >>> reldl.load("churn.reldl").predict(db).equals(scores)
        True
    """
    own = {"conv": conv, "encoder": encoder, "text": text}
    chosen_device = choose_device(device)
    with model_file.reading(path) as (document, tensors):
        return Model(Fitted.restore(document, tensors, chosen_device, own))
