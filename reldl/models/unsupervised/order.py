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
    hindsight: bool,
) -> tuple[Array, Array]:
    """The rows in order of content, and for each the first that cannot be told from it.

    Fingerprints leave out much. Ties are broken by the columns that are not shown, by all that `describe`
    says of the rows and, with `hindsight`, by later neighbours.
    """
    nodes = graph_of(shown).nodes[table]
    prints = nodes.fingerprints[nodes.of_row]
    _, kinds, counts = np.unique(prints, return_inverse=True, return_counts=True)
    if len(tied := np.flatnonzero(counts[kinds] > 1)):
        more = fingerprints(_timeless(source))[table] if hindsight else contents(source, table)
        # Mixed on its own first, since it may be the fingerprint itself, which would cancel.
        prints[tied] = mix(prints[tied], mix(more[tied], np.uint64(0)))
    for rows in chunks(tied):
        gaps = (source.parents(link)[rows].clip(max=0) for link in sorted(source.schema[table].links))
        for column in (*gaps, *describe(rows)):
            numbers = np.nan_to_num(column.astype(np.float64) + 0.0, nan=np.finfo(np.float64).min)
            prints[rows] = mix(prints[rows], numbers.view(np.uint64))
    _, firsts, kinds = np.unique(prints, return_index=True, return_inverse=True)
    return np.argsort(prints, kind="stable"), firsts[kinds]


def _timeless(snapshot: Snapshot) -> Snapshot:
    tables = {x.name: replace(x, time=None, time_from=(), delay=Duration()) for x in snapshot.schema}
    return snapshot.under(Schema(tables))
