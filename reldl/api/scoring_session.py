"""Scoring a whole population on a schedule, with the checks that nobody is there to make."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime

import polars as pl

from reldl.api.database import Database
from reldl.api.model import Model
from reldl.inspection.monitoring.feeds import stall_message
from reldl.inspection.monitoring.score_sample import ScoreSample
from reldl.utils.errors import Error, StalledFeedError, check_database, unknown
from reldl.utils.times import show, to_datetime, to_instant


@dataclass(frozen=True)
class ScoringResult:
    """What one run of a `ScoringSession` found.

    Attributes:
        cutoff: The moment that was scored.
        count: The number of scores.
        scores: As from `Model.predict`, or None if they went to a `sink`.
        feeds: As from `Model.feeds`.
        drift: As from `Model.drift`, on at most 200,000 evenly spaced scores.
    """

    cutoff: datetime
    count: int
    scores: pl.DataFrame | None
    feeds: pl.DataFrame
    drift: pl.DataFrame


class ScoringSession:
    """A model and a database, for a job that scores everyone again and again. `reldl predict` runs one.

    Unlike `Model.predict`, it scores today unless told otherwise, and it stops at a stalled feed instead of warning.

    Args:
        model: What `fit` or `load` returned.
        db: What `connect` returned.
        allow_stalled: Tables whose silence, or loss of rows, links or values, is expected.

    Examples:
        >>> session = reldl.ScoringSession(model, db)
        >>> result = session.score(at="2023-12-31")
        >>> result.scores.columns
        ['customer_id', 'cutoff', 'prediction']
    """

    def __init__(self, model: Model, db: Database, *, allow_stalled: Collection[str] = ()) -> None:
        if not isinstance(model, Model):
            raise Error(
                f"Expected a model, not a {type(model).__name__}. Fit one, or open one with reldl.load(...)."
            )
        check_database(db)
        if isinstance(allow_stalled, str):
            allow_stalled = [allow_stalled]
        for table in allow_stalled:
            if table not in model.schema.tables:
                raise unknown("table", table, model.schema.tables, "the tables that may stall")
        self._model = model
        self._db = db
        self._allow_stalled = list(allow_stalled)

    def refresh(self) -> pl.DataFrame:
        """Catch up with the source, so that the next scores see its new rows.

        Returns:
            The frame of `Database.refresh`.

        Examples:
            >>> session = reldl.ScoringSession(model, reldl.connect(reldl.synthetic.shop(50)))
            >>> session.refresh().columns
            ['table', 'rows', 'copied']
        """
        return self._db.refresh()

    def score(
        self,
        at: datetime | date | str | None = None,
        *,
        k: int | None = None,
        workers: int | None = None,
        sink: Callable[[Iterator[pl.DataFrame]], object] | None = None,
    ) -> ScoringResult:
        """Check the feeds, score the task's population, and measure the drift.

        Args:
            at: The cutoff, in UTC unless it has a zone. By default, today's midnight in UTC.
            k: For a ranking, how many items to list.
            workers: How many Ray workers score. By default, this process.
            sink: A function that takes all the scores as an iterator of frames, so that they are never all
                in memory. Any error comes before the iterator ends, so `reldl.write` then writes nothing.

        Returns:
            The scores, the feeds and the drift.

        Raises:
            StalledFeedError: A feed has stalled, has lost rows, links, values or history, or was loaded twice.

        Examples:
            >>> def store(batches):
            ...     reldl.write(batches, "scores.parquet", replace="cutoffs")
            >>> result = reldl.ScoringSession(model, db).score("2023-12-31", sink=store)
            >>> pl.read_parquet("scores.parquet").height == result.count
            True
        """
        cutoff = to_datetime(to_instant(at or datetime.now(UTC).date(), "cutoff `at`"))
        model_cutoff = cutoff if self._needs_cutoff(is_given=bool(at)) else None
        feeds = self._model.feeds(self._db, at=cutoff)
        self._refuse_stalls(feeds, model_cutoff)
        batches = self._model.predict_batches(self._db, at=model_cutoff, k=k, workers=workers)
        stream = _CheckedStream(
            batches, cutoff, lambda sample: self._model.drift(self._db, sample, at=cutoff)
        )
        scores = None
        if sink is None:
            scores = pl.concat(iter(stream))
        else:
            sink(iter(stream))
        if stream.drift is None:
            raise Error("The `sink` returned before it had taken all the scores. Let it read every frame.")
        return ScoringResult(cutoff, stream.sample.count, scores, feeds, stream.drift)

    def _needs_cutoff(self, is_given: bool) -> bool:
        schema = self._model.schema
        if not any(table.is_timed for table in schema):
            return False
        # Rows that are scored by their own table need no other feed to have caught up, whatever their date.
        is_lone_table = self._model.task.per_row and len(schema.stored_tables) == 1
        return is_given or not is_lone_table

    def _refuse_stalls(self, feeds: pl.DataFrame, cutoff: datetime | None) -> None:
        watched = feeds.filter(~pl.col("table").is_in(self._allow_stalled))
        if cause := stall_message(watched):
            raise StalledFeedError(cause, watched.filter("stalled")["table"].to_list())
        entity = self._model.task.entity
        if entity not in self._allow_stalled and (cause := self._model.missing_history(self._db, at=cutoff)):
            raise StalledFeedError(cause, [entity])


class _CheckedStream:
    """Batches of scores that are sampled as they pass. The last checks come before the stream ends."""

    def __init__(
        self,
        batches: Iterator[pl.DataFrame],
        cutoff: datetime,
        measure_drift: Callable[[pl.DataFrame], pl.DataFrame],
    ) -> None:
        self._batches = batches
        self._cutoff = cutoff
        self._measure_drift = measure_drift
        self.sample = ScoreSample()
        self.drift: pl.DataFrame | None = None

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for batch in self._batches:
            # Rows without a time have no cutoff, so the day of scoring stands in for it.
            dated = batch.with_columns(pl.col("cutoff").fill_null(self._cutoff))
            self.sample.add(dated)
            yield dated
        if not self.sample.count:
            moment = show(to_instant(self._cutoff, "cutoff"))
            raise Error(
                f"There is no entity to score at {moment}. Check the cutoff and the task's population."
            )
        self.drift = self._measure_drift(self.sample.rows)
