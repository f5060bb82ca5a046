"""A fitted model."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import date, datetime
from os import PathLike
from typing import Any

import numpy as np
import polars as pl
import torch

from reldl import model_file
from reldl.audit.report import COLUMNS
from reldl.audit.reveal import revealed_schema
from reldl.database import Database
from reldl.errors import Error, InSampleWarning
from reldl.evaluation.evaluation import Evaluation
from reldl.evaluation.holdout import Holdout
from reldl.evaluation.quantiles import quantiles_given
from reldl.explaining import Explanation, explain, importance_frame
from reldl.graph.kernel import Array
from reldl.inputs import Inputs
from reldl.labels import Task
from reldl.labels.entities import keys_at
from reldl.schema import Schema
from reldl.scoring.neural import Frame
from reldl.scoring.scorer import Scorer
from reldl.scoring.summaries import Summaries
from reldl.snapshot.cells import time_column
from reldl.snapshot.snapshot import Snapshot
from reldl.times import show, to_instant
from reldl.training.control import Curve
from reldl.training.devices import choose_device
from reldl.training.objectives import OBJECTIVES

Moment = datetime | date | str

_CHUNK = 2**17


@dataclass(frozen=True)
class Record:
    """What a fit found out."""

    kind: str
    classes: list[Any]
    seed: int
    learnt_until: int | None
    """The end of the last window that training or early stopping read."""
    notes: list[str]
    curves: dict[str, Curve]
    importance: list[tuple[Any, ...]]
    audit: list[tuple[Any, ...]]


class Model:
    """What `fit` and `load` return. It needs no connection to the database that it was fitted on."""

    def __init__(
        self, summaries: Summaries, scorer: Scorer, record: Record, holdouts: dict[str, Holdout]
    ) -> None:
        self._inputs, self._summaries, self._scorer = summaries.inputs, summaries, scorer
        self._record, self._holdouts = record, holdouts

    @property
    def task(self) -> Task:
        return self._inputs.task

    @property
    def kind(self) -> str:
        return self._record.kind

    @property
    def schema(self) -> Schema:
        """The schema under which the model reads every database."""
        return self._inputs.schema

    @property
    def notes(self) -> list[str]:
        """What to know about the fit."""
        return list(self._record.notes)

    @property
    def history(self) -> pl.DataFrame:
        """The learning curves: one row for each check of each `part` on the validation labels."""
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
    ) -> pl.DataFrame:
        """Score entities: their key column(s), `cutoff` and `prediction`.

        Args:
            db: Any database with the model's schema, newer or older.
            entities: Keys, or a frame of key column(s) and perhaps `cutoff`; rows come back in that
                order. By default, the task's population.
            at: The cutoff, in UTC unless it has a zone. By default, the last midnight that the data covers.
            quantiles: For regression, levels such as `[0.1, 0.9]`, which add `quantile_0.1` and so on.
        """
        if len(quantiles) and (self.kind != "regression" or not all(0 < level < 1 for level in quantiles)):
            raise Error(
                f"`quantiles` needs a regression model and levels between 0 and 1, not {self.kind} and {quantiles}."
            )
        snapshot, rows, cutoffs = self._request(db, entities, at)
        self._flag_in_sample(cutoffs)
        predicted = np.concatenate([self._constant(0), *self._predictions(snapshot, rows, cutoffs)])
        columns = self._prediction_columns(predicted)
        if len(quantiles):
            found = quantiles_given(predicted, quantiles, self._holdouts["val"])
            columns |= {
                f"quantile_{level}": pl.Series(x) for level, x in zip(quantiles, found.T, strict=True)
            }
        return self._frame(snapshot, rows, cutoffs, columns, sort=entities is None)

    def features(self, db: Database, entities: object = None, *, at: Moment | None = None) -> pl.DataFrame:
        """The exact aggregates that the model reads, the most useful first. Arguments are those of `predict`."""
        snapshot, rows, cutoffs = self._request(db, entities, at)
        table = self._summaries(snapshot, rows, cutoffs)
        columns = {
            name: pl.Series(x, nan_to_null=True)
            for name, x in zip(self._summaries.names, table.T, strict=True)
        }
        return self._frame(snapshot, rows, cutoffs, columns, sort=entities is None)

    def evaluate(self, split: str | None = None) -> Evaluation:
        """Metrics on the held-out labels of the fit: "test" where there are any, or "val"."""
        split = split or list(self._holdouts)[-1]
        if split not in self._holdouts:
            raise Error(f"The fit held out no {split!r} labels. Choose one of {list(self._holdouts)}.")
        holdout = self._holdouts[split]
        predictions = holdout.predictions | {"constant": self._constant(len(holdout.labels))}
        return Evaluation(
            self.kind, split, replace(holdout, predictions=predictions), self.notes, self.task.metric
        )

    def explain(self, db: Database, key: object, at: Moment | None = None) -> Explanation:
        """The tables, columns and past rows that moved one entity's score."""
        return explain(self._summaries, self._scorer, self._record.classes, *self._request(db, [key], at))

    def importance(self, by: str = "column") -> pl.DataFrame:
        """How much each "column" or "table" moved the validation scores, the most first."""
        return importance_frame(self._record.importance, by)

    def report(self, path: str | PathLike[str]) -> None:
        """Write one self-contained HTML page with the task, data, audit, metrics and importances."""
        from reldl.display import write_report

        write_report(self, path)

    def _repr_html_(self) -> str:
        from reldl.display import model_html

        return model_html(self)

    def audit(self) -> pl.DataFrame:
        """Each `table` and `column`: whether the fit `used` it, whether it `assumed` that safe, and the `reason`."""
        return pl.DataFrame(self._record.audit, COLUMNS, orient="row")

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to one file, which `reldl.load` reads."""
        objective, (settings, weights) = self._scorer.objective, self._scorer.stored()
        header = {
            "inputs": self._inputs.to_dict(),
            "summaries": self._summaries.to_dict(),
            "objective": [type(objective).__name__, vars(objective)],
            "scorer": settings,
            "record": asdict(self._record),
            "holdouts": {split: list(holdout.predictions) for split, holdout in self._holdouts.items()},
        }
        arrays = {f"network/{name}": tensor for name, tensor in weights.items()}
        for split, holdout in self._holdouts.items():
            columns = {
                "entities": holdout.entities,
                "cutoffs": holdout.cutoffs,
                "labels": holdout.labels,
                "weights": holdout.weights,
            }
            arrays |= {
                f"{split}/{name}": torch.tensor(x) for name, x in (columns | holdout.predictions).items()
            }
        model_file.write(path, header, arrays)

    def __repr__(self) -> str:
        return f"<{self.kind} model ({self._scorer.parts}) of {repr(self.task)[1:]}"

    def _request(self, db: Database, entities: object, at: Moment | None) -> tuple[Snapshot, Array, Array]:
        snapshot = self._inputs.snapshot(db)
        return snapshot, *self._inputs.request(
            snapshot, entities, None if at is None else to_instant(at, "cutoff `at`")
        )

    def _predictions(self, snapshot: Snapshot, rows: Array, cutoffs: Array) -> Iterator[Array]:
        for start in range(0, len(rows), _CHUNK):
            chunk = snapshot, rows[start : start + _CHUNK], cutoffs[start : start + _CHUNK]
            yield self._scorer.predict(
                self._inputs.revealed(snapshot), self._inputs.seeds(*chunk), self._summaries(*chunk)
            )

    def _constant(self, count: int) -> Array:
        objective = self._scorer.objective
        return objective.predictions(torch.zeros(count, objective.outputs)).numpy()

    def _frame(
        self, snapshot: Snapshot, rows: Array, cutoffs: Array, columns: dict[str, pl.Series], sort: bool
    ) -> pl.DataFrame:
        columns = {"cutoff": time_column("cutoff", cutoffs), **columns}
        keys = keys_at(snapshot, self.task.entity, rows, columns)
        frame = keys.hstack([column.alias(name) for name, column in columns.items()])
        return frame.sort(pl.nth(range(keys.width))) if sort else frame

    def _prediction_columns(self, predicted: Array) -> dict[str, pl.Series]:
        if predicted.ndim == 1:
            return {"prediction": pl.Series(predicted)}
        classes, order = pl.Series(self._record.classes), np.argsort(-predicted, axis=1, kind="stable")
        if self.kind == "multiclass":
            prediction = classes.gather(order[:, 0])
        else:
            ranked = classes.gather(order.ravel()).reshape((-1, len(classes))).arr.to_list()
            prediction = ranked.list.head(pl.lit(pl.Series((predicted >= 0.5).sum(1))))
        chances = {f"probability_{name}": pl.Series(x) for name, x in zip(classes, predicted.T, strict=True)}
        return {"prediction": prediction, **chances}

    def _flag_in_sample(self, cutoffs: Array) -> None:
        until = self._record.learnt_until
        if until is not None and (count := int((cutoffs < until).sum())):
            message = (
                f"{count:,} of {len(cutoffs):,} scores are in-sample: the model learnt from outcomes up to "
                f"{show(until)}, so earlier cutoffs may flatter it."
            )
            warnings.warn(message, InSampleWarning, stacklevel=3)


def load(path: str | PathLike[str], *, device: str | torch.device = "auto") -> Model:
    """Read a model that `Model.save` wrote, on whichever device it was fitted."""
    header, arrays = model_file.read(path)
    inputs = Inputs.from_dict(header["inputs"])
    summaries = Summaries.from_dict(header["summaries"], inputs)
    curves = {part: Curve(**curve) for part, curve in header["record"]["curves"].items()}
    record = Record(**header["record"] | {"curves": curves})
    objective = OBJECTIVES[header["objective"][0]](**header["objective"][1])
    schema = revealed_schema(inputs.schema, inputs.outcomes, inputs.task.horizon)
    frame = Frame(
        schema, inputs.task.entity, objective.outputs, summaries.unit, record.seed, choose_device(device)
    )
    weights = {name.removeprefix("network/"): x for name, x in arrays.items() if name.startswith("network/")}
    holdouts = {}
    for split, names in header["holdouts"].items():
        entities, cutoffs, labels, sizes, *predicted = (
            arrays[f"{split}/{x}"].numpy() for x in ("entities", "cutoffs", "labels", "weights", *names)
        )
        holdouts[split] = Holdout(entities, cutoffs, labels, sizes, dict(zip(names, predicted, strict=True)))
    return Model(summaries, Scorer.restore(header["scorer"], weights, objective, frame), record, holdouts)
