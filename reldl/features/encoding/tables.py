"""Whole tables as TensorFrames."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
import torch
from torch.utils.dlpack import from_dlpack
from torch_frame import TensorFrame, stype
from torch_frame.data import MultiEmbeddingTensor, MultiNestedTensor
from torch_frame.data.stats import StatType

from reldl.data.schema import ColumnType, Kind
from reldl.data.snapshot.arrays import Chunks, joined, slices
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.encoding.columns import ENCODINGS, Encoding, Stats
from reldl.features.encoding.embedded import Embedded
from reldl.features.encoding.embedders import embedder_for
from reldl.utils.jit import Array


@dataclass(frozen=True)
class TableEncoding:
    """The fitted encodings of one table's inputs."""

    columns: dict[str, Encoding]

    @classmethod
    def fit(cls, snapshot: Snapshot, table: str, until: int, text: object = "hashed") -> Self:
        """Learn from the rows that exist strictly before `until`. `text` is that of a `GNN`."""
        inputs = snapshot.schema.inputs(table)
        frame = snapshot.frames[table]
        past = snapshot.past_rows(table, until)

        def fitted(kind: Kind, cells: pl.Series) -> Encoding:
            if kind == "text" and text != "hashed":
                return Embedded.fit_with(cells, embedder_for(text))
            return ENCODINGS[kind].fit(cells)

        return cls(
            {name: fitted(declared.kind, frame[name].gather(past)) for name, declared in inputs.items()}
        )

    @classmethod
    def from_dict(cls, stored: dict[str, Any], inputs: dict[str, ColumnType], text: object) -> Self:
        def restored(kind: Kind, stats: dict[str, Any]) -> Encoding:
            if kind == "text" and text != "hashed":
                return Embedded.restore(stats, embedder_for(text))
            return ENCODINGS[kind].from_dict(stats)

        return cls({name: restored(declared.kind, stored[name]) for name, declared in inputs.items()})

    def to_dict(self) -> dict[str, Any]:
        return {name: encoding.to_dict() for name, encoding in self.columns.items()}

    @property
    def stats(self) -> dict[stype, dict[str, Stats]]:
        """pytorch-frame's statistics for each encoded column, grouped by its type."""
        grouped: dict[stype, dict[str, Stats]] = defaultdict(dict)
        for name, encoding in self.columns.items():
            grouped[encoding.stype] |= encoding.stats(name)
        return {kind: grouped[kind] for kind in stype if grouped[kind]}

    def encode(self, frame: pl.DataFrame, rows: Array) -> TensorFrame:
        """Encode `rows` of the frame in that order. A row number past the last gives a row of missing values."""
        compact = self.assemble(joined(self.parts(frame, rows)), len(rows))
        for kind, cells in compact.feat_dict.items():
            if cells.dtype == torch.int16:
                compact.feat_dict[kind] = cells.long()
        return compact

    def parts(self, frame: pl.DataFrame, rows: Array) -> Chunks:
        """The same cells as plain arrays of few bytes, a slice at a time, for `assemble`."""
        kinds = list(self.stats)
        width = sum(
            stats.get(StatType.EMB_DIM, 1) for group in self.stats.values() for stats in group.values()
        )
        for part in slices(len(rows), width):
            index = pl.Series(rows[part]).set(pl.Series(rows[part] >= frame.height), None)
            columns: dict[stype, list[Any]] = defaultdict(list)
            for name, encoding in self.columns.items():
                columns[encoding.stype] += encoding.encode(frame[name].gather(index))
            yield [array for kind in kinds for array in _stacked(kind, columns[kind], len(index))]

    def assemble(self, arrays: Sequence[Array], height: int) -> TensorFrame:
        """A frame on the arrays' own memory. Its codes have 16 bits, where encoders take 64."""
        # `from_numpy` warns of arrays that are read-only.
        tensors = map(from_dlpack, arrays)
        stats = self.stats
        cells = {}
        for kind, columns in stats.items():
            cells[kind] = next(tensors)
            if kind == stype.embedding:
                widths = [column[StatType.EMB_DIM] for column in columns.values()]
                bounds = torch.tensor([0, *widths]).cumsum(0)
                cells[kind] = MultiEmbeddingTensor(height, len(columns), cells[kind], bounds)
            if kind == stype.multicategorical:
                bounds = torch.cat([torch.zeros(1, dtype=torch.int64), next(tensors).cumsum(0)])
                cells[kind] = MultiNestedTensor(height, len(columns), cells[kind], bounds)
        return TensorFrame(cells, {kind: list(columns) for kind, columns in stats.items()}, num_rows=height)


def _stacked(kind: stype, columns: list[Any], height: int) -> list[Array]:
    if kind == stype.multicategorical:
        cells = np.concatenate([rows * len(columns) + i for i, (_, rows) in enumerate(columns)])
        codes = np.concatenate([codes for codes, _ in columns])[np.argsort(cells, kind="stable")]
        return [codes, np.bincount(cells, minlength=height * len(columns))]
    if kind == stype.embedding:
        return [np.hstack(columns)]
    return [np.stack(columns, 1, dtype=np.float32 if kind == stype.numerical else np.int16, casting="unsafe")]
