"""From seeds to batches on a device."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor
from torch_frame import TensorFrame

from reldl.graph.context import Context
from reldl.graph.kernel import Array
from reldl.graph.sampler import Block, Sampler
from reldl.graph.walk import NODE, distinct
from reldl.nn.network import Batch, TableBatch


class Loader:
    """Samples seeds' neighbourhoods and gathers their rows.

    `frames` hold each table's nodes in order, and then its blank row. `unit` is the scale of ages.
    """

    def __init__(
        self, sampler: Sampler, frames: dict[str, TensorFrame], unit: int, device: torch.device
    ) -> None:
        self.sampler, self.device = sampler, device
        self._frames = {table: frame.to(device) for table, frame in frames.items()}
        self._contexts = {table: Context(sampler.graph, table, unit) for table in frames}

    def batch(self, seeds: Array, summaries: Array) -> Batch:
        sample, tensor = self.sampler.sample(seeds), self._tensor
        blocks = [
            Block(block.targets, {r: (tensor(x), tensor(y)) for r, (x, y) in block.edges.items()})
            for block in sample.blocks
        ]
        return Batch(
            {t: self._table(t, visits) for t, visits in sample.visits.items()},
            blocks,
            tensor(sample.seeds),
            tensor(summaries),
        )

    def batches(
        self, seeds: Array, summaries: Array, parts: Iterable[Array]
    ) -> Iterator[tuple[Array, Batch]]:
        """Yield each array of positions in `seeds` with its batch, while a thread prepares the next."""
        with ThreadPoolExecutor(1) as pool:
            ahead = None
            for part in parts:
                ready, ahead = ahead, (part, pool.submit(self.batch, seeds[part], summaries[part]))
                if ready:
                    yield ready[0], ready[1].result()
            if ahead:
                yield ahead[0], ahead[1].result()

    def _table(self, table: str, visits: Array) -> TableBatch:
        nodes, places = distinct(visits[:, NODE : NODE + 1].copy())
        # Encoding a row once for all of its cutoffs pays only if many are shared.
        shared = len(nodes) < 0.75 * len(visits)
        frame = _select(self._frames[table], self._tensor(nodes[:, 0] if shared else visits[:, NODE].copy()))
        context = self._tensor(self._contexts[table](visits))
        return TableBatch(frame, self._tensor(places) if shared else None, context)

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)


def _select(frame: TensorFrame, rows: Tensor) -> TensorFrame:
    """`frame[rows]`, by the quicker `index_select`."""
    cells = {kind: x.index_select(index=rows, dim=0) for kind, x in frame.feat_dict.items()}
    return TensorFrame(cells, frame.col_names_dict, num_rows=len(rows))
