"""The two uses of a pretrained encoder."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import torch

from reldl.features.pipeline import FeaturePipeline
from reldl.models.fitting.plan import Plan, PlanContext
from reldl.models.pretraining.encoder import Pretrained
from reldl.models.pretraining.probe import fit_probe
from reldl.models.scoring.fitted_gnn import FittedGNN
from reldl.models.training.devices import repeatable
from reldl.models.training.examples import Examples
from reldl.nn.config import GNN
from reldl.utils.errors import Error

if TYPE_CHECKING:
    from reldl.models.fitting.trainer import Trainer

_PROBED, _PLENTY = 4096, 20_000
_SLOWEST = 0.1
_ARCHITECTURE = ("conv", "encoder", "numbers", "text", "structure", "channels", "heads", "bases")


@dataclass(frozen=True)
class _WithEncoder(Plan):
    encoder: Pretrained

    def __post_init__(self) -> None:
        if not isinstance(self.encoder, Pretrained):
            raise Error(
                f"{self.name} needs what `reldl.pretrain` or `reldl.Pretrained.load` returns, "
                f"not {self.encoder!r:.80}."
            )

    def check(self, setting: PlanContext) -> None:
        task, labels = setting.pipeline.task, setting.labels
        first = int(task.inputs_end(np.delete(labels.cutoffs, labels.of("train"))).min())
        self.encoder.check_task(task, setting.declared, setting.pipeline.point_in_time_schema, first)


class FineTune(_WithEncoder):
    """The network starts from the encoder's weights, statistics and aggregates, and from a linear probe on them."""

    excludes = ("search", "across")

    def check(self, setting: PlanContext) -> None:
        super().check(setting)
        ours, theirs = setting.network, self.encoder.config
        assert ours
        # An older encoder may hold an option that had no effect, which no new network can match.
        compared = [option for option in _ARCHITECTURE if option not in theirs.idle_options]
        differing = [option for option in compared if getattr(ours, option) != getattr(theirs, option)]
        differing += ["neighbors"] * (len(ours.neighbors) != len(theirs.neighbors))
        differing += ["aggregates"] * (ours.aggregates < len(self.encoder.stage.reads))
        if differing:
            raise Error(
                f"The network differs from the encoder in its `{differing[0]}`. Pass model=encoder.config, "
                "or pretrain with this GNN as `model`."
            )

    def features(self, trainer: "Trainer") -> FeaturePipeline:
        self.encoder.check_links(trainer.frame.schema)
        features = [*self.encoder.readable(trainer.frame.schema), *trainer.pipeline.features]
        return trainer.pipeline.with_features(dict.fromkeys(features))

    def network(self, untrained: FittedGNN, trainer: "Trainer") -> FittedGNN:
        training, validation = (
            trainer.split(x).at_most(_PROBED, trainer.frame.seed) for x in ("train", "val")
        )
        # Few labels can spoil the weights sooner than they can improve them. But a column that the encoder
        # lacks starts silent, and at a slow pace training would stop before it had been learnt.
        known = self.encoder.stage.gnn.encodings
        is_familiar = all(
            x.columns.keys() <= known[table].columns.keys() for table, x in untrained.encodings.items()
        )
        pace = float(np.clip(len(trainer.split("train")) / _PLENTY, _SLOWEST, 1)) if is_familiar else 1.0
        config = replace(untrained.config, learning_rate=untrained.config.learning_rate * pace)
        gnn = self.encoder.adapt(replace(untrained, config=config), trainer.pipeline.features)
        last, learnt = gnn.network.head[-1], self.encoder.stage.gnn.network.head[-1]
        # The probe reads the coming links where there are any, since few directions of the state tell of them.
        reading = (
            learnt.get_parameter("weight").detach().cpu()
            if self.encoder.stage.foresees
            else torch.eye(config.channels)
        )
        gnn.network.head[-1] = torch.nn.Identity()

        def read(examples: Examples) -> Examples:
            states = gnn.outputs(trainer.point_in_time, examples.seeds, examples.summaries)
            return replace(examples, summaries=(states @ reading.T).numpy())

        weight, bias = fit_probe(trainer.objective, read(training), read(validation))
        last.load_state_dict({"weight": weight @ reading, "bias": bias})
        gnn.network.head[-1] = last
        return gnn


class Frozen(_WithEncoder):
    """The encoder, unchanged, is a first stage: its outputs join the aggregates that trees and networks read."""

    needs_network = False

    def check(self, setting: PlanContext) -> None:
        super().check(setting)
        if setting.network and not setting.network.aggregates:
            raise Error("A network reads a Frozen encoder among its `aggregates`. Set those above 0.")

    def features(self, trainer: "Trainer") -> FeaturePipeline:
        stage, schema = self.encoder.stage, trainer.frame.schema
        self.encoder.check_links(schema)
        frame = replace(stage.gnn.frame, schema=schema, device=torch.device("cpu"))
        reads, until = self.encoder.readable(schema), trainer.pipeline.task.trained_until(trainer.labels)
        with repeatable(frame.seed, frame.device):
            fresh = FittedGNN.untrained(
                frame, self.encoder.config, trainer.point_in_time, until, np.zeros((1, len(reads)))
            )
            stage = replace(stage, gnn=self.encoder.adapt(fresh, reads), reads=reads)
        # A network reads only the first so many, which must not all be the encoder's.
        ours, theirs, half = stage.features, trainer.pipeline.features, GNN.aggregates // 2
        features = [*ours[:half], *theirs[:half], *ours[half:], *theirs[half:]]
        return trainer.pipeline.with_features(features, blocks=[stage])
