"""The two uses of a pretrained encoder."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from reldl.features.pipeline import FeaturePipeline
from reldl.models.fitting.plan import FitSetup, Plan, PlanContext
from reldl.models.pretraining.encoder import Pretrained
from reldl.models.pretraining.probe import fit_probe
from reldl.models.scoring.fitted_gnn import FittedGNN
from reldl.models.training.devices import repeatable
from reldl.models.training.examples import Examples
from reldl.nn.config import GNN
from reldl.utils.errors import Error

_MOST_PROBED = 4096
_PLENTY = 20_000
"""So many labels are fine-tuned on at the full learning rate."""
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

    def check(self, setup: FitSetup) -> None:
        task = setup.pipeline.task
        held_out_cutoffs = np.delete(setup.labels.cutoffs, setup.labels.of("train"))
        first_held_out = int(task.inputs_end(held_out_cutoffs).min())
        self.encoder.check_task(task, setup.declared, setup.pipeline.point_in_time_schema, first_held_out)


class FineTune(_WithEncoder):
    """Start the network from a pretrained encoder's weights, statistics and aggregates.

    Its last layer starts as a linear probe on those. The network must have the encoder's architecture.

    Args:
        encoder: What `pretrain` or `Pretrained.load` returned.

    Examples:
        >>> gnn = reldl.GNN(channels=8, max_steps=5)
        >>> encoder = reldl.pretrain(db, task, model=gnn)
        >>> model = reldl.fit(db, task, model=encoder.config, plans=[reldl.plans.FineTune(encoder)])
    """

    excludes = ("search", "across")

    def check(self, setup: FitSetup) -> None:
        super().check(setup)
        ours = setup.network
        theirs = self.encoder.config
        assert ours
        # An older encoder may hold an option that had no effect, which no new network can match.
        compared = [option for option in _ARCHITECTURE if option not in theirs.idle_options]
        differing = [option for option in compared if getattr(ours, option) != getattr(theirs, option)]
        if len(ours.neighbors) != len(theirs.neighbors):
            differing.append("neighbors")
        if ours.aggregates < len(self.encoder.block.reads):
            differing.append("aggregates")
        if differing:
            raise Error(
                f"The network differs from the encoder in its `{differing[0]}`. Pass model=encoder.config, "
                "or pretrain with this GNN as `model`."
            )

    def features(self, context: PlanContext) -> FeaturePipeline:
        self.encoder.check_links(context.network_context.schema)
        features = [*self.encoder.readable(context.network_context.schema), *context.pipeline.features]
        return context.pipeline.with_features(dict.fromkeys(features))

    def network(self, untrained: FittedGNN, context: PlanContext) -> FittedGNN:
        learning_rate = untrained.config.learning_rate * self._pace(untrained, context)
        config = replace(untrained.config, learning_rate=learning_rate)
        gnn = self.encoder.adapt(replace(untrained, config=config), context.pipeline.features)
        self._start_from_probe(gnn, context)
        return gnn

    def _pace(self, untrained: FittedGNN, context: PlanContext) -> float:
        """The share of the learning rate to use. Few labels can spoil the weights sooner than improve them."""
        known = self.encoder.block.gnn.encodings
        for table, encoding in untrained.encodings.items():
            # A column that the encoder lacks starts silent, and slow training would stop before learning it.
            if not encoding.columns.keys() <= known[table].columns.keys():
                return 1.0
        return float(np.clip(len(context.split("train")) / _PLENTY, _SLOWEST, 1))

    def _start_from_probe(self, gnn: FittedGNN, context: PlanContext) -> None:
        """Set the last layer to a linear model that is fitted on what that layer reads."""
        block = self.encoder.block
        projection = torch.eye(gnn.config.channels)
        if block.foresees:
            # The probe reads the coming links where there are any, since few directions of the state tell of them.
            projection = block.gnn.network.head[-1].get_parameter("weight").detach().cpu()

        def projected(split: str) -> Examples:
            examples = context.split(split).at_most(_MOST_PROBED, context.seed)
            states = gnn.outputs(context.point_in_time, examples.seeds, examples.features)
            return replace(examples, features=(states @ projection.T).numpy())

        last_layer = gnn.network.head[-1]
        gnn.network.head[-1] = torch.nn.Identity()
        weight, bias = fit_probe(context.objective, projected("train"), projected("val"))
        last_layer.load_state_dict({"weight": weight @ projection, "bias": bias})
        gnn.network.head[-1] = last_layer


class Frozen(_WithEncoder):
    """Add the outputs of a pretrained encoder, unchanged, to the features that trees and networks read.

    Args:
        encoder: What `pretrain` or `Pretrained.load` returned.

    Examples:
        >>> gnn = reldl.GNN(channels=8, max_steps=5)
        >>> encoder = reldl.pretrain(db, task, model=gnn)
        >>> model = reldl.fit(db, task, model="trees", plans=[reldl.plans.Frozen(encoder)])
        >>> any("(pretrained)" in name for name in model.features(db).columns)
        True
    """

    needs_network = False

    def check(self, setup: FitSetup) -> None:
        super().check(setup)
        if setup.network and not setup.network.aggregates:
            raise Error("A network reads a Frozen encoder among its `aggregates`. Set those above 0.")

    def features(self, context: PlanContext) -> FeaturePipeline:
        block = self.encoder.block
        schema = context.network_context.schema
        self.encoder.check_links(schema)
        on_cpu = replace(block.gnn.context, schema=schema, device=torch.device("cpu"))
        reads = self.encoder.readable(schema)
        until = context.pipeline.task.trained_until(context.labels)
        with repeatable(on_cpu.seed, on_cpu.device):
            untrained = FittedGNN.untrained(
                on_cpu, self.encoder.config, context.point_in_time, until, np.zeros((1, len(reads)))
            )
            block = replace(block, gnn=self.encoder.adapt(untrained, reads), reads=reads)
        # A network reads only the first so many, which must not all be the encoder's.
        half = GNN.aggregates // 2
        pretrained = block.features
        selected = context.pipeline.features
        features = [*pretrained[:half], *selected[:half], *pretrained[half:], *selected[half:]]
        return context.pipeline.with_features(features, blocks=[block])
