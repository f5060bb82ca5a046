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

    def build(self, candidates: Candidates, frames: dict[str, pl.DataFrame]) -> None:
        array_cache = candidates.snapshot.array_cache
        frames[self.name] = array_cache.cached_frame(self.name, lambda: 0, lambda: [self._edges(candidates)])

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

    def _edges(self, candidates: Candidates) -> pl.DataFrame:
        # In order of time, so that those which a row may have as neighbours are the first so many.
        rows = np.lexsort([candidates.contents, candidates.born])[
            : np.count_nonzero(candidates.born != NEVER)
        ]
        born = candidates.born[rows]
        ends = np.searchsorted(born, candidates.limits[rows])
        itself = np.arange(len(rows))
        if candidates.stored:
            itself = np.append(np.argsort(rows), -1)[candidates.own_copies[rows]]
        located = points(candidates.snapshot, self.table, self.scales, rows)
        found, distances = search(located, np.array(self.centroids, np.float32), ends, itself, self.k + 1)
        nearest = found[:, :-1]
        runner_up = found[:, -1:]
        similarity = 1 - distances[:, :-1]

        # Of rows alike in time and content, only storage order decides which make the first k, and their
        # later links may differ. Such an edge keeps its similarity, but leads nowhere. Copies have no links.
        hashes = candidates.contents[rows]
        duplicate_ids = np.cumsum((born != np.roll(born, 1)) | (hashes != np.roll(hashes, 1)), dtype=np.int32)
        is_tied = (duplicate_ids[nearest] == duplicate_ids[runner_up]) & (runner_up >= 0)
        is_arbitrary = is_tied & (not candidates.stored)

        least_similarity = -np.inf if self.threshold is None else self.threshold - _ROUNDING
        is_kept = (nearest >= 0) & (similarity >= least_similarity)
        neighbours = pl.Series(rows[nearest[is_kept]], dtype=pl.Int32).set(
            pl.Series(is_arbitrary[is_kept]), None
        )
        columns = {NEIGHBOUR: neighbours, SIMILARITY: pl.Series(similarity[is_kept])}
        return candidates.edges(rows.repeat(is_kept.sum(1)), columns)
