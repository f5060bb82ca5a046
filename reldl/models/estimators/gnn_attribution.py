"""A network's output, shared out among the cells, contexts and features of a batch."""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import torch
import torch_frame
from torch import Tensor, nn
from torch_frame import TensorFrame, stype

from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.encoding.columns import Category
from reldl.features.encoding.tables import TableEncoding
from reldl.models.scoring.fitted_gnn import FittedGNN
from reldl.nn.batch import Batch, TableBatch
from reldl.nn.rows import RowEncoder
from reldl.utils.jit import Array
from reldl.utils.processes import torch_state

Tensors = tuple[Tensor, ...]


class Quadrature(NamedTuple):
    """A rule for the mean of a function between 0 and 1."""

    points: Array
    weights: Array


def _gauss_legendre(steps: int) -> Quadrature:
    points, weights = np.polynomial.legendre.leggauss(steps)
    return Quadrature((1 + points) / 2, weights / 2)


def _midpoints(steps: int) -> Quadrature:
    return Quadrature((np.arange(steps) + 0.5) / steps, np.full(steps, 1 / steps))


FINE = _gauss_legendre(24)
"""For the explanation of one score."""
COARSE = _midpoints(4)
"""Enough for an average over many seeds."""


class NetworkEffects(NamedTuple):
    features: Array
    """`[seeds, features]`."""
    cells: dict[str, dict[str, Array]]
    """`[visits]` for each table and column."""
    contexts: dict[str, Array]
    """`[visits, context width]` for each table."""


def mean_gradients(
    function: Callable[..., Tensor], inputs: Tensors, baselines: Tensors, quadrature: Quadrature
) -> Tensors:
    """A scalar function's mean gradient along the straight path from the baselines to the inputs.

    Times `inputs - baselines`, these are the integrated gradients of Sundararajan et al. (2017).
    """
    means = tuple(torch.zeros_like(end) for end in inputs)
    for share, weight in zip(quadrature.points.tolist(), quadrature.weights.tolist(), strict=True):
        point = [
            start.lerp(end, share).requires_grad_() for start, end in zip(baselines, inputs, strict=True)
        ]
        gradients = torch.autograd.grad(function(*point), point)
        for mean, gradient in zip(means, gradients, strict=True):
            mean.add_(gradient, alpha=weight)
    return means


@torch_state.held()
@torch.enable_grad()
def network_effects(
    gnn: FittedGNN,
    snapshot: Snapshot,
    batch: Batch,
    background: Batch,
    directions: Array,
    quadrature: Quadrature,
) -> NetworkEffects:
    """How much each input adds to `outputs . directions`, compared with a typical value of it.

    A typical context is the mean in `background`. Far from real contexts, the gradients mean little.

    Categories have no gradient, so the path runs between encoded rows, in a copy of the network
    that takes those as its inputs.
    """
    probe = copy.deepcopy(gnn.network).eval().requires_grad_(False)
    encoders = dict(zip(probe.tables, probe.rows, strict=True))
    probe.rows = nn.ModuleList(nn.Identity() for _ in encoders)
    typical_cells = {}
    actual = {}
    typical = {}
    for table, encoder in encoders.items():
        visits = batch.tables[table]
        typical_cells[table] = _typical_row(gnn.encodings[table], snapshot.frames[table]).to(
            gnn.context.device
        )
        actual[table] = _TableInputs(_encoded(encoder, visits), visits.context)
        typical[table] = _TableInputs(
            encoder(typical_cells[table]).expand_as(actual[table].rows),
            background.tables[table].context.mean(0).nan_to_num().expand_as(visits.context),
        )
    weights = batch.features.new_tensor(directions)

    def score(features: Tensor, *flat: Tensor) -> Tensor:
        tables = {}
        for table, inputs in _by_table(encoders, flat).items():
            # The network adds to its encoded rows in place.
            tables[table] = TableBatch(inputs.rows.clone(), None, inputs.context)
        outputs = probe(replace(batch, tables=tables, features=features))
        # Autograd refuses inputs that go unused, as do tables in which nothing was found.
        total: Tensor = (outputs * weights).sum() + 0 * sum(tensor.sum() for tensor in (features, *flat))
        return total

    ends = (batch.features, *chain.from_iterable(actual.values()))
    starts = (torch.zeros_like(batch.features), *chain.from_iterable(typical.values()))
    feature_slopes, *table_slopes = mean_gradients(score, ends, starts, quadrature)

    effects = NetworkEffects(_array(feature_slopes * batch.features), {}, {})
    for table, slopes in _by_table(encoders, table_slopes).items():
        effects.contexts[table] = _array(slopes.context * (actual[table].context - typical[table].context))
        encoded_effects = _cell_effects(
            encoders[table], batch.tables[table], typical_cells[table], slopes.rows
        )
        effects.cells[table] = _by_column(gnn.encodings[table], encoded_effects)
    return effects


class _TableInputs(NamedTuple):
    """What the probe reads of one table, or the gradients for that."""

    rows: Tensor
    context: Tensor


def _by_table(tables: Iterable[str], flat: Sequence[Tensor]) -> dict[str, _TableInputs]:
    return dict(zip(tables, map(_TableInputs, flat[::2], flat[1::2]), strict=True))


def _by_column(encoding: TableEncoding, encoded_effects: dict[str, Array]) -> dict[str, Array]:
    """A column may be encoded as several, such as a number and whether it is missing."""
    effects = {}
    for column, column_encoding in encoding.columns.items():
        names = column_encoding.stats(column)
        if names and encoded_effects:
            effects[column] = np.sum([encoded_effects[name] for name in names], 0)
    return effects


def _typical_row(encoding: TableEncoding, frame: pl.DataFrame) -> TensorFrame:
    """Numbers at their median and categories at their majority value, if they have one. The rest is missing."""
    row = encoding.encode(frame.clear(1), np.zeros(1, np.int64))
    if stype.numerical in row.feat_dict:
        row.feat_dict[stype.numerical].zero_()
    for position, name in enumerate(row.col_names_dict.get(stype.categorical, ())):
        column = encoding.columns[name]
        if isinstance(column, Category) and 2 * sum(column.counts[:1]) > sum(column.counts):
            row.feat_dict[stype.categorical][0, position] = 0
    return row


def _encoded(encoder: nn.Module, visits: TableBatch) -> Tensor:
    """One row for each visit."""
    rows: Tensor = encoder(visits.frame)
    return rows if visits.places is None else rows[visits.places]


def _cell_effects(
    encoder: nn.Module, visits: TableBatch, typical: TensorFrame, slopes: Tensor
) -> dict[str, Array]:
    """Each encoded column's part in the visits' effects: what is lost if its cell alone is made typical."""
    if not len(slopes) or not visits.frame.feat_dict:
        return {}
    is_linear = isinstance(encoder, RowEncoder) and encoder.is_linear
    if is_linear and visits.places is not None:
        visits = replace(visits, frame=visits.frame[visits.places], places=None)
    frame = visits.frame
    by_name: dict[str, Tensor] = {}

    def effects_with(changed: dict[stype, Any]) -> Tensor:
        rows = TensorFrame(frame.feat_dict | changed, frame.col_names_dict)
        return (_encoded(encoder, replace(visits, frame=rows)) * slopes).sum(1)

    whole = effects_with({})
    for kind, names in frame.col_names_dict.items():
        cells = frame.feat_dict[kind]
        if kind == stype.numerical and is_linear:  # The same, for all columns in one pass.
            cells = cells.clone().requires_grad_()
            (gradient,) = torch.autograd.grad(effects_with({kind: cells}).sum(), cells)
            by_name |= dict(zip(names, (gradient * cells).T, strict=True))
            continue
        typical_cells = typical.feat_dict[kind][whole.new_zeros(len(frame), dtype=torch.long)]
        for position, name in enumerate(names):
            pieces = cells[:, :position], typical_cells[:, position : position + 1], cells[:, position + 1 :]
            replaced = torch_frame.cat([piece for piece in pieces if piece.size(1)], 1)
            by_name[name] = whole - effects_with({kind: replaced})
    effects = torch.stack(list(by_name.values()))
    if not is_linear:
        # Where columns interact, their parts miss the whole. They share the rest by their sizes.
        rest = whole - slopes @ encoder(typical)[0] - effects.sum(0)
        sizes = effects.abs() + 1e-12
        effects = effects + rest * sizes / sizes.sum(0)
    return dict(zip(by_name, _array(effects), strict=True))


def _array(tensor: Tensor) -> Array:
    return tensor.detach().float().cpu().numpy()
