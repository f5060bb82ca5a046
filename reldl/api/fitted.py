"""Everything that a fit leaves behind, and the document that holds it in a model file."""

from dataclasses import dataclass
from typing import Any, Self

import torch

from reldl.api.predictors.base import Predictor
from reldl.api.predictors.entities import EntityPredictor
from reldl.api.predictors.rankings import RankingPredictor
from reldl.api.record import Record
from reldl.features.pipeline import FeaturePipeline
from reldl.inspection.evaluation.baselines import Baselines
from reldl.inspection.evaluation.holdout import Holdout
from reldl.inspection.monitoring.drift import Profile, profile_from_dict, profile_to_dict
from reldl.inspection.monitoring.feeds import Feeds
from reldl.models.estimators.context import LoadContext
from reldl.models.estimators.ensemble import Ensemble
from reldl.models.ranking.history import RankingSpec
from reldl.models.ranking.towers import RankingContext
from reldl.models.scoring.fitted_gnn import NetworkContext
from reldl.models.training.objectives import restore_objective, store_objective
from reldl.models.training.tensor_files import Stored
from reldl.nn.own import Own
from reldl.task.kinds import task_kind
from reldl.task.labels.spec import TaskSpec


@dataclass(frozen=True)
class Fitted:
    """The state behind a `Model`. It holds no key of any row, and no connection to a database."""

    predictor: Predictor
    """What scores."""
    record: Record
    holdouts: dict[str, Holdout]
    """For "val" and any "test": the labels, and what the model, its members and the baselines predicted."""
    feeds: Feeds
    """The tables that should keep receiving rows."""
    profile: Profile
    """How the inputs were distributed, against which drift is measured."""

    @property
    def task(self) -> TaskSpec:
        return self.pipeline.task

    @property
    def pipeline(self) -> FeaturePipeline:
        return self.predictor.pipeline

    @property
    def ensemble(self) -> Ensemble:
        return self.predictor.ensemble

    def stored(self) -> Stored:
        """The document and the tensors of a model file. A change to their keys needs a step in `migration`."""
        ensemble, weights = self.ensemble.state()
        tensors = {name: tensor.cpu() for name, tensor in weights.items()}
        holdouts = {}
        for split, holdout in self.holdouts.items():
            columns = holdout.to_arrays()
            holdouts[split] = list(columns)
            tensors |= {f"holdouts/{split}/{name}": torch.tensor(values) for name, values in columns.items()}
        document = {
            **self.pipeline.to_dict(),
            "objective": store_objective(self.ensemble.objective),
            "ensemble": ensemble,
            "predictor": self.predictor.to_dict(),
            "record": self.record.to_dict(),
            "holdouts": holdouts,
            "feeds": self.feeds.to_dict(),
            "profile": profile_to_dict(self.profile),
        }
        return document, tensors

    @classmethod
    def restore(
        cls, document: dict[str, Any], tensors: dict[str, torch.Tensor], device: torch.device, own: Own
    ) -> Self:
        """The reverse of `stored`, given the user's `own` objects again."""
        record = Record.from_dict(document["record"])
        holdouts = {}
        for split, names in document["holdouts"].items():
            columns = {name: tensors[f"holdouts/{split}/{name}"].numpy() for name in names}
            holdouts[split] = Holdout.from_arrays(columns)
        return cls(
            predictor=_restore_predictor((document, tensors), record, device, own),
            record=record,
            holdouts=holdouts,
            feeds=Feeds.from_dict(document["feeds"]),
            profile=profile_from_dict(document["profile"]),
        )


def _restore_predictor(stored: Stored, record: Record, device: torch.device, own: Own) -> Predictor:
    document, tensors = stored
    pipeline = FeaturePipeline.from_dict(document)
    objective = restore_objective(document["objective"])
    task = pipeline.task
    schema = pipeline.point_in_time_schema
    network_context = NetworkContext(
        schema, task.entity, objective.outputs, pipeline.unit, record.seed, device
    )

    def ensemble_in(network_context: NetworkContext) -> Ensemble:
        return Ensemble.restore((document["ensemble"], tensors), LoadContext(objective, network_context, own))

    if document["predictor"]["predicts"] == "rankings":
        spec = RankingSpec.from_dict(document["predictor"]["ranking"], schema)
        return RankingPredictor(pipeline, ensemble_in(RankingContext.of(network_context, spec)), spec, task.k)
    baselines = Baselines.from_dict(document["predictor"]["baselines"], task.entity)
    pipeline.check_features(baselines.features)
    return EntityPredictor(
        pipeline, ensemble_in(network_context), task_kind(record.kind), record.classes, baselines
    )
