"""Whole tables as TensorFrames."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import polars as pl
import torch
from torch_frame import TensorFrame, stype
from torch_frame.data import MultiEmbeddingTensor, MultiNestedTensor

from reldl.encoding.columns import ENCODINGS, Encoding, Stats
from reldl.graph.kernel import Array
from reldl.schema import ColumnType
from reldl.snapshot.snapshot import Snapshot


@dataclass(frozen=True)
class TableEncoding:
    """The fitted encodings of one table's inputs."""

    columns: dict[str, Encoding]

    @classmethod
    def fit(cls, snapshot: Snapshot, table: str, until: int) -> Self:
        """Learn from the rows that exist strictly before `until`."""
        inputs, frame = snapshot.schema.inputs(table), snapshot.frames[table]
        past = pl.Series(snapshot.exists_from(table) < until)
        return cls({name: ENCODINGS[x.kind].fit(frame[name].filter(past)) for name, x in inputs.items()})

    @classmethod
    def from_dict(cls, stored: dict[str, Any], inputs: dict[str, ColumnType]) -> Self:
        return cls({name: ENCODINGS[x.kind](**stored[name]) for name, x in inputs.items()})

    def to_dict(self) -> dict[str, Any]:
        return {name: asdict(encoding) for name, encoding in self.columns.items()}  # type: ignore[call-overload]

    @property
    def stats(self) -> dict[stype, dict[str, Stats]]:
        """pytorch-frame's statistics for each encoded column, grouped by its type."""
        grouped: dict[stype, dict[str, Stats]] = defaultdict(dict)
        for name, encoding in self.columns.items():
            grouped[encoding.stype] |= encoding.stats(name)
        return {kind: grouped[kind] for kind in stype if grouped[kind]}

    def encode(self, frame: pl.DataFrame, rows: Array) -> TensorFrame:
        """Encode `rows` of the frame in that order. A row number past the last gives a row of missing values."""
        index = pl.Series(rows).set(pl.Series(rows >= frame.height), None)
        parts: dict[stype, list[Any]] = defaultdict(list)
        for name, encoding in self.columns.items():
            parts[encoding.stype] += encoding.encode(frame[name].gather(index))
        names = {kind: list(columns) for kind, columns in self.stats.items()}
        return TensorFrame(
            {kind: _join(kind, parts[kind], len(rows)) for kind in names}, names, num_rows=len(rows)
        )


def _join(kind: stype, parts: list[Any], height: int) -> Any:
    if kind == stype.embedding:
        offsets = torch.tensor([0, *(part.shape[1] for part in parts)]).cumsum(0)
        return MultiEmbeddingTensor(height, len(parts), torch.from_numpy(np.hstack(parts)), offsets)
    if kind == stype.multicategorical:
        cells = np.concatenate([rows * len(parts) + i for i, (_, rows) in enumerate(parts)])
        values = np.concatenate([codes for codes, _ in parts])[np.argsort(cells, kind="stable")]
        bounds = np.append(0, np.bincount(cells, minlength=height * len(parts)).cumsum())
        return MultiNestedTensor(height, len(parts), torch.from_numpy(values), torch.from_numpy(bounds))
    return torch.from_numpy(np.stack(parts, axis=1))
