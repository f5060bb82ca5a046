"""A network's output, shared out among the cells, contexts and summaries of a batch."""

import copy
from collections.abc import Callable
from dataclasses import replace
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
    summaries: Array
    """`[seeds, summaries]`."""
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
    typical = {x: _typical_row(gnn.encodings[x], snapshot.frames[x]).to(gnn.frame.device) for x in encoders}
    rows = [_encoded(encoder, batch.tables[table]) for table, encoder in encoders.items()]
    contexts = [batch.tables[table].context for table in encoders]
    weights = batch.summaries.new_tensor(directions)

    def score(summaries: Tensor, *states: Tensor) -> Tensor:
        # The network adds to its encoded rows in place.
        tables = {
            table: replace(
                batch.tables[table], frame=states[i].clone(), places=None, context=states[len(rows) + i]
            )
            for i, table in enumerate(encoders)
        }
        outputs = probe(replace(batch, tables=tables, summaries=summaries))
        # Autograd refuses inputs that go unused, as do tables in which nothing was found.
        total: Tensor = (outputs * weights).sum() + 0 * sum(x.sum() for x in (summaries, *states))
        return total

    typical_rows = [
        encoders[table](typical[table]).expand_as(x) for table, x in zip(encoders, rows, strict=True)
    ]
    usual = [
        background.tables[table].context.mean(0).nan_to_num().expand_as(x)
        for table, x in zip(encoders, contexts, strict=True)
    ]
    baselines = (torch.zeros_like(batch.summaries), *typical_rows, *usual)
    of_summaries, *slopes = mean_gradients(score, (batch.summaries, *rows, *contexts), baselines, quadrature)
    effects = NetworkEffects(_array(of_summaries * batch.summaries), {}, {})
    for i, (table, encoder) in enumerate(encoders.items()):
        found = _cell_effects(encoder, batch.tables[table], typical[table], slopes[i])
        effects.contexts[table] = _array(slopes[len(rows) + i] * (contexts[i] - usual[i]))
        effects.cells[table] = {
            column: np.sum([found[name] for name in names], 0)
            for column, encoding in gnn.encodings[table].columns.items()
            if (names := encoding.stats(column)) and found
        }
    return effects


def _typical_row(encoding: TableEncoding, frame: pl.DataFrame) -> TensorFrame:
    """Numbers at their median and categories at their majority value, if they have one. The rest is missing."""
    row = encoding.encode(frame.clear(1), np.zeros(1, np.int64))
    if stype.numerical in row.feat_dict:
        row.feat_dict[stype.numerical].zero_()
    for i, name in enumerate(row.col_names_dict.get(stype.categorical, ())):
        column = encoding.columns[name]
        if isinstance(column, Category) and 2 * sum(column.counts[:1]) > sum(column.counts):
            row.feat_dict[stype.categorical][0, i] = 0
    return row


def _encoded(encoder: nn.Module, part: TableBatch) -> Tensor:
    """One row for each visit."""
    rows: Tensor = encoder(part.frame)
    return rows if part.places is None else rows[part.places]


def _cell_effects(
    encoder: nn.Module, part: TableBatch, typical: TensorFrame, slopes: Tensor
) -> dict[str, Array]:
    """Each encoded column's part in the visits' effects: what is lost if its cell alone is made typical."""
    if not len(slopes) or not part.frame.feat_dict:
        return {}
    is_linear = isinstance(encoder, RowEncoder) and encoder.is_linear
    if is_linear and part.places is not None:
        part = replace(part, frame=part.frame[part.places], places=None)
    frame = part.frame
    found: dict[str, Tensor] = {}

    def effects_with(changed: dict[stype, Any]) -> Tensor:
        rows = TensorFrame(frame.feat_dict | changed, frame.col_names_dict)
        return (_encoded(encoder, replace(part, frame=rows)) * slopes).sum(1)

    whole = effects_with({})
    for kind, names in frame.col_names_dict.items():
        cells = frame.feat_dict[kind]
        if kind == stype.numerical and is_linear:  # The same, for all columns in one pass.
            cells = cells.clone().requires_grad_()
            (gradient,) = torch.autograd.grad(effects_with({kind: cells}).sum(), cells)
            found |= dict(zip(names, (gradient * cells).T, strict=True))
            continue
        others = typical.feat_dict[kind][whole.new_zeros(len(frame), dtype=torch.long)]
        for i, name in enumerate(names):
            parts = [x for x in (cells[:, :i], others[:, i : i + 1], cells[:, i + 1 :]) if x.size(1)]
            found[name] = whole - effects_with({kind: torch_frame.cat(parts, 1)})
    effects = torch.stack(list(found.values()))
    # Where columns interact, their parts miss the whole. They share the rest by their sizes.
    sizes, rest = effects.abs() + 1e-12, whole - slopes @ encoder(typical)[0] - effects.sum(0)
    return dict(
        zip(found, _array(effects if is_linear else effects + rest * sizes / sizes.sum(0)), strict=True)
    )


def _array(tensor: Tensor) -> Array:
    return tensor.detach().float().cpu().numpy()
