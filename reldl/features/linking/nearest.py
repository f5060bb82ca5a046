"""Edges from each row to the rows most like it."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import polars as pl

from reldl.data.schema import Link, Nearest, Schema, Table
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.linking.candidates import NEIGHBOUR, Candidates, contents, edge_table
from reldl.features.linking.search import fit_centroids, search
from reldl.features.linking.space import Scales, fit_scales, points
from reldl.task.audit.point_in_time import ROW
from reldl.utils.jit import Array
from reldl.utils.times import NEVER

SIMILARITY = "(similarity)"
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Neighbours:
    """A table with one row for each edge, which puts a neighbour's columns two hops from the row."""

    table: str
    k: int
    threshold: float | None
    scales: Scales
    centroids: list[list[float]] = field(repr=False)

    @classmethod
    def fit(cls, snapshot: Snapshot, table: str, wanted: Nearest, rows: Array) -> Self:
        scales = fit_scales(snapshot, table, wanted.columns, rows)
        rows = rows[np.argsort(contents(snapshot, table)[rows])]
        centroids = fit_centroids(points(snapshot, table, scales, rows))
        return cls(table, wanted.k, wanted.threshold, scales, centroids.tolist())

    @property
    def name(self) -> str:
        return f"nearest {self.table}"

    @property
    def names(self) -> list[str]:
        return [self.name]

    def extend(self, schema: Schema, tables: dict[str, Table]) -> None:
        link = Link(self.name, (NEIGHBOUR,), self.table, (ROW,))
        tables[self.name] = edge_table(schema, self.name, self.table, [SIMILARITY], link)

    def build(self, pool: Candidates, frames: dict[str, pl.DataFrame]) -> None:
        array_cache = pool.snapshot.array_cache
        frames[self.name] = array_cache.keep_frame(self.name, lambda: 0, lambda: [self._edges(pool)])

    def to_dict(self) -> dict[str, Any]:
        return {
            "table": self.table,
            "k": self.k,
            "threshold": self.threshold,
            "scales": self.scales,
            "centroids": self.centroids,
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        return cls(
            table=stored["table"],
            k=stored["k"],
            threshold=stored["threshold"],
            scales=stored["scales"],
            centroids=stored["centroids"],
        )

    def _edges(self, pool: Candidates) -> pl.DataFrame:
        rows = np.lexsort([pool.contents, pool.born])[: np.count_nonzero(pool.born != NEVER)]
        born, hashes, itself = pool.born[rows], pool.contents[rows], np.arange(len(rows))
        if pool.stored:
            itself = np.append(np.argsort(rows), -1)[pool.own_copies[rows]]
        located = points(pool.snapshot, self.table, self.scales, rows)
        ends = np.searchsorted(born, pool.limits[rows])
        found, distances = search(located, np.array(self.centroids, np.float32), ends, itself, self.k + 1)
        found, beyond, similarity = found[:, :-1], found[:, -1:], 1 - distances[:, :-1]
        # Of rows alike in time and content, only storage order decides which make the first k, and their
        # later links may differ. Such an edge keeps its similarity, but leads nowhere. Copies have no links.
        twins = np.cumsum((born != np.roll(born, 1)) | (hashes != np.roll(hashes, 1)), dtype=np.int32)
        arbitrary = (twins[found] == twins[beyond]) & (beyond >= 0) & (not pool.stored)
        kept = (found >= 0) & (
            similarity >= (-np.inf if self.threshold is None else self.threshold - _ROUNDING)
        )
        neighbours = pl.Series(rows[found[kept]], dtype=pl.Int32).set(pl.Series(arbitrary[kept]), None)
        columns = {NEIGHBOUR: neighbours, SIMILARITY: pl.Series(similarity[kept])}
        return pool.edges(rows.repeat(kept.sum(1)), columns)
