"""A fitted model."""

import warnings
from dataclasses import asdict, dataclass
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
from reldl.evaluation.evaluation import Evaluation, Holdout
from reldl.graph.kernel import Array
from reldl.inputs import Inputs
from reldl.labels import Task
from reldl.labels.entities import keys_at
from reldl.schema import Schema
from reldl.scorer import Scorer
from reldl.snapshot.cells import time_column
from reldl.times import show, to_instant
from reldl.training.devices import choose_device
from reldl.training.loop import History
from reldl.training.objectives import OBJECTIVES


@dataclass(frozen=True)
class Record:
    """What a fit found out."""

    kind: str
    classes: list[Any]
    learnt_until: int | None
    """The end of the last window that training or early stopping read."""
    notes: list[str]
    history: History
    audit: list[tuple[Any, ...]]


class Model:
    """What `fit` and `load` return. It holds no rows of the database and no connection to it."""

    def __init__(self, inputs: Inputs, scorer: Scorer, record: Record, holdouts: dict[str, Holdout]) -> None:
        self._inputs, self._scorer, self._record, self._holdouts = inputs, scorer, record, holdouts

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
    def history(self) -> pl.DataFrame:
        """The learning curve: one row for each check on the validation labels."""
        return pl.DataFrame(asdict(self._record.history))

    def predict(
        self, db: Database, entities: object = None, *, at: datetime | date | str | None = None
    ) -> pl.DataFrame:
        """Score entities: their key column(s), `cutoff` and `prediction`.

        Args:
            db: Any database with the model's schema, newer or older.
            entities: Keys, or a frame of key column(s) and perhaps `cutoff`; rows come back in that
                order. By default, the task's population.
            at: The cutoff, in UTC unless it has a zone. By default, the last midnight that the data covers.
        """
        inputs, snapshot = self._inputs, self._inputs.snapshot(db)
        rows, cutoffs = inputs.request(
            snapshot, entities, None if at is None else to_instant(at, "cutoff `at`")
        )
        self._flag_in_sample(cutoffs)
        predicted = self._scorer.predict(inputs.revealed(snapshot), inputs.seeds(snapshot, rows, cutoffs))
        columns = {"cutoff": time_column("cutoff", cutoffs), **self._prediction_columns(predicted)}
        keys = keys_at(snapshot, self.task.entity, rows, columns)
        scores = keys.with_columns(**columns)
        return scores.sort(pl.nth(range(keys.width))) if entities is None else scores

    def evaluate(self, split: str | None = None) -> Evaluation:
        """Metrics on the held-out labels of the fit: "test" where there are any, or "val"."""
        split = split or list(self._holdouts)[-1]
        if split not in self._holdouts:
            raise Error(f"The fit held out no {split!r} labels. Choose one of {list(self._holdouts)}.")
        holdout, objective = self._holdouts[split], self._scorer.objective
        constant = objective.predictions(torch.zeros(len(holdout.labels), objective.outputs)).numpy()
        return Evaluation(self.kind, split, holdout, {"constant": constant}, self._record.notes)

    def audit(self) -> pl.DataFrame:
        """Each `table` and `column`: whether the fit `used` it, whether it `assumed` that safe, and the `reason`."""
        return pl.DataFrame(self._record.audit, COLUMNS, orient="row")

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to one file, which `reldl.load` reads."""
        settings, weights = self._scorer.stored()
        header = {"inputs": self._inputs.to_dict(), "scorer": settings, "record": asdict(self._record)}
        arrays = {f"network/{name}": tensor for name, tensor in weights.items()}
        for split, holdout in self._holdouts.items():
            arrays |= {f"{split}/{name}": torch.tensor(array) for name, array in vars(holdout).items()}
        model_file.write(path, header, arrays)

    def __repr__(self) -> str:
        return f"<{self.kind} model ({self._scorer.config.conv}) of {repr(self.task)[1:]}"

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

    def under(prefix: str) -> dict[str, torch.Tensor]:
        return {name.removeprefix(prefix): x for name, x in arrays.items() if name.startswith(prefix)}

    inputs = Inputs.from_dict(header["inputs"])
    record = Record(**header["record"] | {"history": History(**header["record"]["history"])})
    schema = revealed_schema(inputs.schema, inputs.outcomes, inputs.task.horizon)
    scorer = Scorer.restore(
        header["scorer"],
        under("network/"),
        schema,
        inputs.task.entity,
        OBJECTIVES[record.kind],
        choose_device(device),
    )
    holdouts = {
        split: Holdout(**{name: x.numpy() for name, x in stored.items()})
        for split in ("val", "test")
        if (stored := under(f"{split}/"))
    }
    return Model(inputs, scorer, record, holdouts)
