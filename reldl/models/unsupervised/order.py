"""An order of rows that ignores their keys and storage, on which all random choices rest."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from reldl.data.schema import Schema
from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.graph.build import graph_of
from reldl.features.graph.fingerprints import fingerprints
from reldl.features.linking.candidates import contents
from reldl.utils.jit import Array, mix
from reldl.utils.times import Duration

_CHUNK = 2**15


def chunks(rows: Array) -> list[Array]:
    """The parts that are described at once, which bound the memory."""
    return [rows[i : i + _CHUNK] for i in range(0, len(rows), _CHUNK)]


def order_of(
    source: Snapshot,
    shown: Snapshot,
    table: str,
    describe: Callable[[Array], Iterable[Array]],
    use_later_rows: bool,
) -> tuple[Array, Array]:
    """The rows in order of content, and for each the first that cannot be told from it.

    Fingerprints leave out much. Ties are broken by the columns that are not shown, by all that `describe`
    says of the rows and, with `use_later_rows`, by later neighbours.
    """
    nodes = graph_of(shown).nodes[table]
    hashes = nodes.fingerprints[nodes.of_row]
    _, group_ids, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    tied = np.flatnonzero(counts[group_ids] > 1)
    if len(tied):
        more = fingerprints(_timeless(source))[table] if use_later_rows else contents(source, table)
        # Mixed on its own first, since it may be the fingerprint itself, which would cancel.
        hashes[tied] = mix(hashes[tied], mix(more[tied], np.uint64(0)))
    for rows in chunks(tied):
        missing_parents = [
            source.parents(link)[rows].clip(max=0) for link in sorted(source.schema[table].links)
        ]
        for column in (*missing_parents, *describe(rows)):
            # Adding zero turns -0.0 into 0.0, whose bits differ.
            numbers = np.nan_to_num(column.astype(np.float64) + 0.0, nan=np.finfo(np.float64).min)
            hashes[rows] = mix(hashes[rows], numbers.view(np.uint64))
    _, firsts, group_ids = np.unique(hashes, return_index=True, return_inverse=True)
    return np.argsort(hashes, kind="stable"), firsts[group_ids]


def _timeless(snapshot: Snapshot) -> Snapshot:
    tables = {
        table.name: replace(table, time=None, time_from=(), delay=Duration()) for table in snapshot.schema
    }
    return snapshot.under(Schema(tables))
