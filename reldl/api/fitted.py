"""Everything that a fit leaves behind, and its form in the model file."""

from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any, Self

import numpy as np
import torch

from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.pipeline import FeaturePipeline
from reldl.inspection.evaluation.baselines import Baselines, Summarise, previous_labels
from reldl.inspection.evaluation.holdout import Holdout
from reldl.inspection.monitoring.drift import Profile, profile_from_dict, profile_to_dict
from reldl.inspection.monitoring.feeds import Feeds
from reldl.models.estimators.context import LoadContext
from reldl.models.estimators.ensemble import Ensemble
from reldl.models.ranking.history import Scope
from reldl.models.ranking.towers import RankingFrame
from reldl.models.scoring.fitted_gnn import NetworkContext
from reldl.models.training.budget import Curve
from reldl.models.training.objectives import restore_objective, store_objective
from reldl.models.training.tensor_files import Stored, reldl_version
from reldl.nn.own import Own
from reldl.task.labels.examples import Labels
from reldl.utils.jit import Array
from reldl.utils.times import show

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
    refitted: bool
    fitted_at: str | None = field(default_factory=lambda: datetime.now(UTC).isoformat())
    """When the fit ended, in ISO 8601 and UTC. Format 1 has neither this nor the next."""
    fitted_by: str | None = field(default_factory=reldl_version)
    """The version of reldl."""

    def in_sample(self, cutoffs: Array) -> str | None:
        """A warning, if the model has learnt from outcomes after any of the cutoffs."""
        if self.learnt_until is None or not (count := int((cutoffs < self.learnt_until).sum())):
            return None
        return (
            f"{count:,} of {len(cutoffs):,} scores are in-sample: the model learnt from outcomes up to "
            f"{show(self.learnt_until)}, so earlier cutoffs may flatter it."
        )


@dataclass(frozen=True)
class Fitted:
    pipeline: FeaturePipeline
    ensemble: Ensemble
    record: Record
    baselines: Baselines | None
    """Those of a ranking need no fitting."""
    feeds: Feeds
    profile: Profile
    holdouts: dict[str, Holdout]
    scope: Scope | None
    """What a ranking ranks."""

    def predict(self, snapshot: Snapshot, rows: Array, cutoffs: Array) -> Array:
        objective = self.ensemble.objective
        parts = [objective.predictions(torch.zeros(0, objective.outputs)).numpy()]
        for part in chunks(rows, cutoffs) if len(rows) else ():
            parts.append(self.ensemble.predict(self.pipeline.transform(snapshot, *part)))
        return np.concatenate(parts)

    def beside_baselines(
        self, snapshot: Snapshot, labels: Labels, places: Array, predictions: dict[str, Array]
    ) -> Holdout:
        """The labels at `places`, with what was predicted for them and what the baselines predict."""
        assert self.baselines
        rows, cutoffs, classes = labels.rows[places], labels.cutoffs[places], self.record.classes
        summarise = summariser(self.pipeline, snapshot, rows, cutoffs)
        previous = previous_labels(self.pipeline.task, classes, summarise, labels, places)
        return Holdout.of(
            rows,
            cutoffs,
            labels.task_kind.encode(labels.values.gather(places), classes),
            np.ones(len(places)) if labels.weights is None else labels.weights[places],
            predictions | self.baselines.predict(self.ensemble.objective, summarise, previous),
        )

    def stored(self) -> Stored:
        objective = self.ensemble.objective
        ensemble, weights = self.ensemble.state()
        holdouts = {split: holdout.to_arrays() for split, holdout in self.holdouts.items()}
        header = {
            **self.pipeline.to_dict(),
            "objective": store_objective(objective),
            "ensemble": ensemble,
            "ranking": self.scope and self.scope.to_dict(),
            "record": asdict(self.record),
            "baselines": self.baselines and self.baselines.to_dict(),
            "feeds": self.feeds.to_dict(),
            "profile": profile_to_dict(self.profile),
            "holdouts": {split: list(columns) for split, columns in holdouts.items()},
        }
        arrays = {name: tensor.cpu() for name, tensor in weights.items()}
        for split, columns in holdouts.items():
            arrays |= {f"holdouts/{split}/{name}": torch.tensor(x) for name, x in columns.items()}
        return header, arrays

    @classmethod
    def restore(
        cls, header: dict[str, Any], arrays: dict[str, torch.Tensor], device: torch.device, own: Own
    ) -> Self:
        pipeline = FeaturePipeline.from_dict(header)
        curves = {part: Curve(**curve) for part, curve in header["record"]["curves"].items()}
        record = Record(**header["record"] | {"curves": curves})
        objective = restore_objective(header["objective"])
        schema = pipeline.point_in_time_schema
        frame = NetworkContext(
            schema, pipeline.task.entity, objective.outputs, pipeline.unit, record.seed, device
        )
        scope = header["ranking"] and Scope.from_dict(header["ranking"], schema)
        if scope:
            frame = RankingFrame(**vars(frame), scope=scope)
        fitted = cls(
            pipeline,
            Ensemble.restore((header["ensemble"], arrays), LoadContext(objective, frame, own)),
            record,
            header["baselines"] and Baselines.from_dict(header["baselines"], pipeline.task.entity),
            Feeds.from_dict(header["feeds"]),
            profile_from_dict(header["profile"]),
            {
                split: Holdout.from_arrays({x: arrays[f"holdouts/{split}/{x}"].numpy() for x in names})
                for split, names in header["holdouts"].items()
            },
            scope,
        )
        if fitted.baselines:
            pipeline.check_features(fitted.baselines.features)
        return fitted


def chunks(rows: Array, cutoffs: Array) -> list[tuple[Array, Array]]:
    """The parts that are scored at once, which bound the memory. There is always one."""
    return [(rows[i : i + _CHUNK], cutoffs[i : i + _CHUNK]) for i in range(0, max(len(rows), 1), _CHUNK)]


def summariser(pipeline: FeaturePipeline, snapshot: Snapshot, rows: Array, cutoffs: Array) -> Summarise:
    """Any features of these entities, sharing what the model's own have already computed."""
    return lambda features: pipeline.with_features(features).transform(snapshot, rows, cutoffs).features
