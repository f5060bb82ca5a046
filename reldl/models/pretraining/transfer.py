"""Copying weights between networks whose columns and features differ."""

from collections.abc import Hashable, Iterator, Sequence

import torch
from torch import Tensor, nn
from torch_frame import stype
from torch_frame.data.stats import StatType

from reldl.features.aggregates.features import Feature
from reldl.models.scoring.fitted_gnn import FittedGNN
from reldl.nn.rows import RowEncoder, TableStats

_Named = Iterator[tuple[Hashable, Tensor]]
_ENTRY = "entry"
"""Marks the weights by which a column or a feature enters the network."""


@torch.no_grad()
def transfer(
    source: FittedGNN,
    source_features: Sequence[Feature],
    target: FittedGNN,
    target_features: Sequence[Feature],
) -> None:
    """Copy all that has a counterpart. New inputs start silent, so that they disturb nothing that was learnt."""
    learnt = dict(_named(source, source_features))
    for name, weight in _named(target, target_features):
        if name in learnt and learnt[name].shape == weight.shape:
            weight.copy_(learnt[name])
        elif isinstance(name, tuple) and name[0] == _ENTRY:
            weight.zero_()


def _named(gnn: FittedGNN, features: Sequence[Feature]) -> _Named:
    """Views of the weights, named after what they read rather than its position."""
    network = gnn.network
    # `state_dict` has the stored names, in which the feature encoder is "summaries".
    for name, weight in network.state_dict().items():
        if not name.startswith(("rows.", "summaries.1.weight", "head.1.weight")):
            yield name, weight
    for i, weight in enumerate(network.get_parameter("head.1.weight").split(gnn.config.channels, 1)):
        yield (_ENTRY, "head", i), weight
    if network.feature_encoder:
        weights = network.get_parameter("feature_encoder.1.weight").T
        for feature, weight in zip(features, weights, strict=False):
            yield (_ENTRY, feature), weight
    for table, encoder in zip(network.tables, network.rows, strict=True):
        stats = gnn.encodings[table].stats
        if isinstance(encoder, RowEncoder):
            yield from _by_column(table, encoder, stats)
        else:
            # Deep encoders mix their columns, so they transfer only whole.
            columns = tuple(name for group in stats.values() for name in group)
            for name, weight in encoder.state_dict().items():
                yield (table, columns, name), weight


def _by_column(table: str, encoder: RowEncoder, stats: TableStats) -> _Named:
    yield (table,), encoder.bias
    columns = [(kind, name) for kind, group in stats.items() for name in group]
    for column, weight in zip(columns, encoder.weight, strict=True):
        yield (_ENTRY, table, column), weight
    for kind, group in stats.items():
        for role, weights in _split(kind, encoder.columns[kind.value], list(group.values())):
            for name, weight in zip(group, weights, strict=True):
                yield (table, kind, name, role), weight


def _split(
    kind: stype, encoder: nn.Module, stats: list[dict[StatType, Sequence[Sequence[object]]]]
) -> Iterator[tuple[str, Sequence[Tensor]]]:
    """Each parameter of one of pytorch-frame's column encoders, as one piece for each column."""
    if kind == stype.categorical:
        # The first embedding stands for a missing value, and is always zero.
        sizes = [len(column[StatType.COUNT][0]) for column in stats]
        yield "values", encoder.get_parameter("emb.weight")[1:].split(sizes)
        return
    for name, parameter in encoder.named_parameters(recurse=False):
        yield name, parameter.unbind()
    for name, child in encoder.named_children():
        if isinstance(child, nn.ModuleList | nn.ParameterList):
            yield name, list(child.parameters())
