"""Scoring chunks of entities on Ray actors."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np
import ray
from ray.exceptions import RayActorError, RayTaskError

from reldl.api.database import Database
from reldl.api.fitted import Fitted
from reldl.api.request import Request
from reldl.models.distributed.cluster import Workers
from reldl.models.training.devices import choose_device
from reldl.models.training.tensor_files import Stored
from reldl.nn.own import Own
from reldl.utils.errors import Error
from reldl.utils.jit import Array

_RESTARTS = 3
_AHEAD = 2
"""Chunks a worker: one to score, and one to start on at once."""


def score_on(
    workers: Workers, fitted: Fitted, db: Database, chunks: list[tuple[Array, Array]]
) -> Iterator[Array]:
    """What the predictor gives for each chunk of rows and cutoffs, in order, with few held at a time."""
    # Now rather than on the first `next`: the chunks name rows by position, which a refresh would change.
    job = ray.put((fitted.stored(), fitted.ensemble.own, db, "cuda" if workers.on_gpus else "cpu"))
    return _scores(workers, job, chunks)


def _scores(workers: Workers, job: object, chunks: list[tuple[Array, Array]]) -> Iterator[Array]:
    resources = {"num_cpus": 0, "num_gpus": 1} if workers.on_gpus else {"num_cpus": 1}
    scorer: Any = ray.remote(max_restarts=_RESTARTS, max_task_retries=_RESTARTS, **resources)(_Scorer)
    actors = [scorer.remote() for _ in chunks[: workers.count]]
    pending: deque[ray.ObjectRef[Array]] = deque()
    try:
        for i, chunk in enumerate(chunks):
            # In a list, or Ray would unpickle it for every chunk.
            pending.append(actors[i % len(actors)].predict.remote([job], *chunk))
            if len(pending) == _AHEAD * len(actors):
                yield _result(pending.popleft())
        yield from map(_result, pending)
    finally:
        # At exit Ray may be gone already, and calling it would start another cluster.
        for actor in actors if ray.is_initialized() else ():
            ray.kill(actor)


def _result(reference: "ray.ObjectRef[Array]") -> Array:
    try:
        return np.array(ray.get(reference))
    except RayTaskError as failure:
        if isinstance(failure.cause, Error):
            raise Error(str(failure.cause)) from None
        raise
    except RayActorError as failure:
        raise Error(f"Ray gave up on a worker. Check that it has enough memory. {failure}") from failure


class _Scorer:
    """It opens the job on its first chunk, since an error in a constructor would count as a death."""

    _opened: tuple[Fitted, Database] | None = None

    def predict(
        self, job: "list[ray.ObjectRef[tuple[Stored, Own, Database, str]]]", rows: Array, cutoffs: Array
    ) -> Array:
        if not self._opened:
            (header, arrays), own, db, device = ray.get(job[0])
            self._opened = Fitted.restore(header, arrays, choose_device(device), own), db
        fitted, db = self._opened
        # Ray's arrays are read-only, for which Numba would compile its kernels again.
        return fitted.predictor.predict(Request(fitted.pipeline.snapshot(db), rows.copy(), cutoffs.copy()))
