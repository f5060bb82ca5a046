"""Copying weights between networks whose columns and summaries differ."""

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
"""Marks the weights by which a column or a summary enters the network."""


@torch.no_grad()
def transfer(
    source: FittedGNN, theirs: Sequence[Feature], target: FittedGNN, ours: Sequence[Feature]
) -> None:
    """Copy all that has a counterpart. New inputs start silent, so that they disturb nothing that was learnt."""
    learnt = dict(_named(source, theirs))
    for name, weight in _named(target, ours):
        if name in learnt and learnt[name].shape == weight.shape:
            weight.copy_(learnt[name])
        elif isinstance(name, tuple) and name[0] == _ENTRY:
            weight.zero_()


def _named(gnn: FittedGNN, features: Sequence[Feature]) -> _Named:
    """Views of the weights, named after what they read rather than its position."""
    network = gnn.network
    for name, weight in network.state_dict().items():
        if not name.startswith(("rows.", "summaries.1.weight", "head.1.weight")):
            yield name, weight
    for i, weight in enumerate(network.get_parameter("head.1.weight").split(gnn.config.channels, 1)):
        yield (_ENTRY, "head", i), weight
    if network.summaries:
        weights = network.get_parameter("summaries.1.weight").T
        yield from (((_ENTRY, x), weight) for x, weight in zip(features, weights, strict=False))
    for table, encoder in zip(network.tables, network.rows, strict=True):
        stats = gnn.encodings[table].stats
        if isinstance(encoder, RowEncoder):
            yield from _by_column(table, encoder, stats)
        else:
            # Deep encoders mix their columns, so they transfer only whole.
            columns = tuple(name for group in stats.values() for name in group)
            yield from (((table, columns, name), x) for name, x in encoder.state_dict().items())


def _by_column(table: str, encoder: RowEncoder, stats: TableStats) -> _Named:
    yield (table,), encoder.bias
    columns = [(kind, name) for kind, group in stats.items() for name in group]
    yield from (((_ENTRY, table, x), weight) for x, weight in zip(columns, encoder.weight, strict=True))
    for kind, group in stats.items():
        for role, weights in _split(kind, encoder.columns[kind.value], list(group.values())):
            yield from (((table, kind, x, role), y) for x, y in zip(group, weights, strict=True))


def _split(
    kind: stype, encoder: nn.Module, stats: list[dict[StatType, Sequence[Sequence[object]]]]
) -> Iterator[tuple[str, Sequence[Tensor]]]:
    """Each parameter of one of pytorch-frame's column encoders, as one piece for each column."""
    if kind == stype.categorical:
        yield (
            "values",
            encoder.get_parameter("emb.weight")[1:].split([len(x[StatType.COUNT][0]) for x in stats]),
        )
        return
    yield from ((name, x.unbind()) for name, x in encoder.named_parameters(recurse=False))
    for name, child in encoder.named_children():
        if isinstance(child, nn.ModuleList | nn.ParameterList):
            yield name, list(child.parameters())
