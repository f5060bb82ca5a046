"""Corrupted and partial views of a batch."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor
from torch_frame import TensorFrame, stype

from reldl.nn.batch import Batch

Change = Callable[[Tensor, int], Tensor]
"""From `[rows, columns]` of cells, and the value that stands for a missing one, to other cells."""

_BLANKS = {stype.numerical: 0, stype.categorical: -1}


def swapped(batch: Batch, rate: float) -> Batch:
    """A share of the cells take the value of another row, so that each column keeps its distribution."""

    def swap(cells: Tensor, _: int) -> Tensor:
        others = torch.randint(max(len(cells), 1), cells.shape, device=cells.device)
        return cells.gather(0, others).where(torch.rand(cells.shape, device=cells.device) < rate, cells)

    return _changed(batch, swap)


def masked(batch: Batch, rate: float) -> Batch:
    """A share of the cells are blank."""

    def mask_cells(cells: Tensor, blank: int) -> Tensor:
        return cells.masked_fill(torch.rand(cells.shape, device=cells.device) < rate, blank)

    return _changed(batch, mask_cells)


def partial_view(batch: Batch, rate: float) -> Batch:
    """A share of the columns are blank in every row."""

    def mask_columns(cells: Tensor, blank: int) -> Tensor:
        return cells.masked_fill(torch.rand(cells.size(1), device=cells.device) < rate, blank)

    return _changed(batch, mask_columns)


def _changed(batch: Batch, change: Change) -> Batch:
    """The change, on the features and on every table's numbers and categories."""
    tables = {}
    for table, part in batch.tables.items():
        frame = part.frame
        cells = dict(frame.feat_dict)
        for kind in cells:
            if kind in _BLANKS:
                cells[kind] = change(cells[kind], _BLANKS[kind])
        tables[table] = replace(part, frame=TensorFrame(cells, frame.col_names_dict, num_rows=len(frame)))
    return replace(batch, tables=tables, features=change(batch.features, 0))
