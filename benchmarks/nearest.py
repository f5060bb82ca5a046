"""Nearest-neighbour edges for a large table: time, peak memory, and recall against exact search.

The columns are independent and normal, which is the hardest case for an index. `--factors` correlates them.

    python -m benchmarks.nearest --rows 1000000
"""

import argparse
import resource
import time

import numpy as np
import polars as pl

import reldl
from reldl.features.linking.candidates import OWNER
from reldl.features.linking.linker import Linker
from reldl.features.linking.nearest import NEIGHBOUR
from reldl.features.linking.space import points
from reldl.utils.times import NEVER

_SAMPLE = 500


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=16)
    parser.add_argument("--factors", type=int, help="how many hidden factors the columns follow")
    parser.add_argument("-k", type=int, default=8)
    given, random = parser.parse_args(), np.random.default_rng(0)
    cells = random.normal(size=(given.rows, given.columns))
    if given.factors:
        loadings = random.normal(size=(given.factors, given.columns))
        cells = 0.3 * cells + random.normal(size=(given.rows, given.factors)) @ loadings
    snapshot = reldl.connect(pl.DataFrame(cells), schema={"data": {"nearest": {"k": given.k}}}).snapshot()

    started, used = time.perf_counter(), time.process_time()
    linker = Linker.fit(snapshot, NEVER)
    fitted = time.process_time()
    edges = linker.link(snapshot, snapshot, None).frames["nearest data"]
    print(f"{edges.height:,} edges in {time.perf_counter() - started:.0f} s")
    print(f"CPU: {fitted - used:.0f} s to fit the index, {time.process_time() - fitted:.0f} s to search")
    print(f"Peak memory of the process: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB")

    located = points(snapshot, "data", linker.nearest[0].scales, np.arange(given.rows))
    sample = random.choice(given.rows, _SAMPLE, replace=False)
    exact = [_nearest_others(located, row, given.k) for row in sample]
    found = set(edges.filter(pl.col(OWNER).is_in(sample.tolist()))[OWNER, NEIGHBOUR].rows())
    recall = np.mean(
        [(row, other) in found for row, others in zip(sample, exact, strict=True) for other in others]
    )
    print(f"Recall of the exact {given.k} nearest, for {_SAMPLE} rows: {recall:.3f}")


def _nearest_others(located: np.ndarray, row: int, k: int) -> np.ndarray:
    distances = np.square(located - located[row]).sum(1)
    distances[row] = np.inf
    return np.argpartition(distances, k)[:k]


if __name__ == "__main__":
    main()
