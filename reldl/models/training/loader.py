"""From seeds to batches on a device."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_frame import TensorFrame, stype

from reldl.features.graph.context import Context
from reldl.features.graph.sampler import Block, Sampler
from reldl.features.graph.walk import NODE, distinct
from reldl.models.training.devices import set_own_threads
from reldl.nn.batch import Batch, TableBatch
from reldl.utils.jit import Array, kernel, mix

LoaderHook = Callable[[Batch, Array], Batch]
"""Changes every batch, in training and in scoring. It is also given the batch's seeds."""


class Loader:
    """Samples seeds' neighbourhoods and gathers their rows.

    `frames` hold each table's nodes in order, and then its blank row. `unit` is the scale of ages.
    With `merge`, rows whose cells are equal are encoded once, which pays if the encoder is heavy.
    """

    def __init__(
        self,
        sampler: Sampler,
        frames: dict[str, TensorFrame],
        unit: int,
        device: torch.device,
        merge: bool = False,
        hooks: Sequence[LoaderHook] = (),
    ) -> None:
        self.sampler = sampler
        self.unit = unit
        self.device = device
        self._frames = frames
        self._merge = merge
        self._hooks = hooks
        self._contexts = {table: Context(sampler.graph, table, unit) for table in frames}

    def batch(self, seeds: Array, features: Array) -> Batch:
        sample = self.sampler.sample(seeds)
        tables = {table: self._table(table, visits) for table, visits in sample.visits.items()}
        blocks = [self._block(block) for block in sample.blocks]
        batch = Batch(tables, blocks, self._tensor(sample.seeds), self._tensor(features))
        for hook in self._hooks:
            batch = hook(batch, seeds)
        return batch

    def batches(
        self, seeds: Array, features: Array, batch_indices: Iterable[Array]
    ) -> Iterator[tuple[Array, Batch]]:
        """Yield each array of positions in `seeds` with its batch, while a thread prepares the next."""

        def prepare(indices: Array) -> tuple[Array, Batch]:
            return indices, self.batch(seeds[indices], features[indices])

        batch_indices = iter(batch_indices)
        first_two = list(islice(batch_indices, 2))
        if len(first_two) == 1:  # There is no next to prepare, and starting a thread takes time.
            yield prepare(first_two[0])
            return
        with ThreadPoolExecutor(1, initializer=set_own_threads, initargs=(torch.get_num_threads(),)) as pool:
            previous: Future[tuple[Array, Batch]] | None = None
            for indices in chain(first_two, batch_indices):
                upcoming = pool.submit(prepare, indices)
                if previous:
                    yield previous.result()
                previous = upcoming
            if previous:
                yield previous.result()

    def _block(self, block: Block[Array]) -> Block[Tensor]:
        edges = {
            relation: (self._tensor(offsets), self._tensor(sources))
            for relation, (offsets, sources) in block.edges.items()
        }
        return Block(block.targets, edges)

    def _table(self, table: str, visits: Array) -> TableBatch:
        visited = visits[:, NODE].copy()
        nodes, rows_of_visits = distinct(visited)
        # Encoding a row once for all of its cutoffs pays only if many are shared.
        is_shared = self._merge or len(nodes) < 0.75 * len(visits)
        frame = _select(self._frames[table], nodes if is_shared else visited)
        if self._merge and _is_on_host(frame) and stype.multicategorical not in frame.feat_dict:
            frame, merged_rows = _without_duplicates(frame)
            rows_of_visits = merged_rows[rows_of_visits]
        frame.feat_dict = {kind: self._moved(cells) for kind, cells in frame.feat_dict.items()}
        context = self._tensor(self._contexts[table](visits))
        return TableBatch(frame, self._tensor(rows_of_visits) if is_shared else None, context)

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
    placed = dict(frames)
    if device.type != "cuda":
        return placed
    room = torch.cuda.mem_get_info(device)[0] // 2
    for size, table in sorted((_size(frame), table) for table, frame in frames.items()):
        room -= size
        if room >= 0:
            placed[table] = frames[table].to(device)
    return placed


def _tensors(frame: TensorFrame) -> list[Tensor]:
    return [cells if isinstance(cells, Tensor) else cells.values for cells in frame.feat_dict.values()]


def _size(frame: TensorFrame) -> int:
    return sum(tensor.nbytes for tensor in _tensors(frame))


def _is_on_host(frame: TensorFrame) -> bool:
    return all(tensor.is_cpu for tensor in _tensors(frame))


def _select(frame: TensorFrame, rows: Array) -> TensorFrame:
    """`frame[rows]`, by the quicker `index_select`."""
    index = torch.from_numpy(rows)
    selected = {
        kind: cells.index_select(index=index.to(cells.device), dim=0)
        for kind, cells in frame.feat_dict.items()
    }
    return TensorFrame(selected, frame.col_names_dict, num_rows=len(rows))


def _without_duplicates(frame: TensorFrame) -> tuple[TensorFrame, Array]:
    """One row for each set of equal rows, and where each of the frame's rows is among those."""
    hashes, group_ids = distinct(_hashes(frame))
    representatives = np.empty_like(hashes)
    representatives[group_ids] = np.arange(len(frame))
    return _select(frame, representatives), group_ids


def _hashes(frame: TensorFrame) -> Array:
    hashes = np.zeros(len(frame), np.uint64)
    if len(frame):
        for cells in _tensors(frame):
            _fold_rows(hashes, cells.flatten(1).numpy().view(np.uint16))
    return hashes.view(np.int64)


@kernel
def _fold_rows(hashes: Array, cells: Array) -> None:
    for i in range(len(cells)):
        for cell in cells[i]:
            hashes[i] = mix(hashes[i], np.uint64(cell))
