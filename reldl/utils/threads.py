"""Running loops that release the GIL on every core."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

import polars as pl

_WORTH_THREADS = 512


def run_all(jobs: Iterable[Callable[[], None]], rows: int) -> None:
    """Run independent jobs of so many rows each. Few are made ahead, since each may hold large arrays."""
    if rows < _WORTH_THREADS:
        for job in jobs:
            job()
        return
    threads = pl.thread_pool_size()
    running: deque[Future[None]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for job in jobs:
            running.append(pool.submit(job))
            if len(running) > 4 * threads:
                running.popleft().result()
        for future in running:
            future.result()
