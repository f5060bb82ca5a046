"""From seeds to batches on a device."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_frame import TensorFrame, stype

from reldl.features.graph.context import Context
from reldl.features.graph.sampler import Block, Sampler
from reldl.features.graph.walk import CUTOFF, NODE, distinct
from reldl.models.training.devices import set_own_threads
from reldl.nn.memory import Stamps
from reldl.nn.network import Batch, TableBatch
from reldl.utils.jit import Array, kernel, mix


class Loader:
    """Samples seeds' neighbourhoods and gathers their rows.

    `frames` hold each table's nodes in order, and then its blank row. `unit` is the scale of ages.
    With `merge`, rows whose cells are equal are encoded once, which pays if the encoder is heavy.
    `contents`, for attention across rows, are hashes of the inputs of the entity's nodes and blank row.
    """

    def __init__(
        self,
        sampler: Sampler,
        frames: dict[str, TensorFrame],
        unit: int,
        device: torch.device,
        merge: bool = False,
        contents: Array | None = None,
    ) -> None:
        self.sampler, self.device, self._frames, self._merge = sampler, device, frames, merge
        self.unit, self._contents = unit, contents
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
            self._stamps(seeds),
        )

    def batches(
        self, seeds: Array, summaries: Array, parts: Iterable[Array]
    ) -> Iterator[tuple[Array, Batch]]:
        """Yield each array of positions in `seeds` with its batch, while a thread prepares the next."""
        parts = iter(parts)
        first_parts = list(islice(parts, 2))
        if len(first_parts) == 1:  # There is no next to prepare, and starting a thread takes time.
            part = first_parts[0]
            yield part, self.batch(seeds[part], summaries[part])
            return
        with ThreadPoolExecutor(1, initializer=set_own_threads, initargs=(torch.get_num_threads(),)) as pool:
            ahead = None
            for part in chain(first_parts, parts):
                ready, ahead = ahead, (part, pool.submit(self.batch, seeds[part], summaries[part]))
                if ready:
                    yield ready[0], ready[1].result()
            if ahead:
                yield ahead[0], ahead[1].result()

    def _stamps(self, seeds: Array) -> Stamps | None:
        if self._contents is None:
            return None
        contents = self._contents[seeds[:, NODE]].view(np.int64)
        return Stamps(self._tensor(seeds[:, CUTOFF].copy()), self._tensor(contents))

    def _table(self, table: str, visits: Array) -> TableBatch:
        every = visits[:, NODE].copy()
        nodes, places = distinct(every)
        # Encoding a row once for all of its cutoffs pays only if many are shared.
        shared = self._merge or len(nodes) < 0.75 * len(visits)
        frame = _select(self._frames[table], nodes if shared else every)
        if self._merge and _is_on_host(frame) and stype.multicategorical not in frame.feat_dict:
            kinds, kind_of = distinct(_hashes(frame))
            examples = np.empty_like(kinds)
            examples[kind_of] = np.arange(len(nodes))
            frame, places = _select(frame, examples), kind_of[places]
        frame.feat_dict = {kind: self._moved(cells) for kind, cells in frame.feat_dict.items()}
        context = self._tensor(self._contexts[table](visits))
        return TableBatch(frame, self._tensor(places) if shared else None, context)

    def _tensor(self, array: Array) -> Tensor:
        moved: Tensor = self._moved(torch.from_numpy(array))
        return moved

    def _moved(self, cells: Any) -> Any:
        if self.device.type == "cuda" and cells.device.type == "cpu":
            # Only from pinned memory does a copy run while the GPU computes.
            cells = cells.pin_memory().to(self.device, non_blocking=True)
        return cells.long() if cells.dtype == torch.int16 else cells


def resident(frames: dict[str, TensorFrame], device: torch.device) -> dict[str, TensorFrame]:
    """On a GPU, the smallest tables move there while they fit in half of its free memory. The rest stay put."""
    room, placed = torch.cuda.mem_get_info(device)[0] // 2 if device.type == "cuda" else -1, dict(frames)
    for size, table in sorted(
        (sum(x.nbytes for x in _tensors(frame)), name) for name, frame in frames.items()
    ):
        if (room := room - size) >= 0:
            placed[table] = frames[table].to(device)
    return placed


def _tensors(frame: TensorFrame) -> list[Tensor]:
    return [x if isinstance(x, Tensor) else x.values for x in frame.feat_dict.values()]


def _is_on_host(frame: TensorFrame) -> bool:
    return all(x.is_cpu for x in _tensors(frame))


def _select(frame: TensorFrame, rows: Array) -> TensorFrame:
    """`frame[rows]`, by the quicker `index_select`."""
    index = torch.from_numpy(rows)
    cells = {kind: x.index_select(index=index.to(x.device), dim=0) for kind, x in frame.feat_dict.items()}
    return TensorFrame(cells, frame.col_names_dict, num_rows=len(rows))


def _hashes(frame: TensorFrame) -> Array:
    hashes = np.zeros(len(frame), np.uint64)
    for cells in _tensors(frame) if len(frame) else ():
        _fold_rows(hashes, cells.flatten(1).numpy().view(np.uint16))
    return hashes.view(np.int64)


@kernel
def _fold_rows(hashes: Array, cells: Array) -> None:
    for i in range(len(cells)):
        for cell in cells[i]:
            hashes[i] = mix(hashes[i], np.uint64(cell))
