"""Finding or starting a Ray cluster, and making sure that the workers fit on it."""

import logging
import os
import sys
from dataclasses import dataclass
from typing import Self
from unittest.mock import patch

from reldl.utils.errors import Error
from reldl.utils.processes import Lock, check_process
from reldl.utils.validation import check_count

_LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
_LOCAL_ONLY = {
    # Despite its name, this is what keeps Ray from finding its address by a route to a public one.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "GLOO_SOCKET_IFNAME": _LOOPBACK,
    "NCCL_SOCKET_IFNAME": _LOOPBACK,
}
_joining = Lock()


@dataclass(frozen=True)
class Workers:
    """So many processes, each with one core or one GPU."""

    count: int
    on_gpus: bool

    @classmethod
    def available(cls, count: object, on_gpus: bool) -> Self:
        """Ray would wait for ever for workers that do not fit, so that is found out here."""
        count = check_count("workers", count, least=1)
        check_process()
        join_cluster()
        if count > (most := _capacity("GPU" if on_gpus else "CPU")):
            fix = 'use device="cpu"' if on_gpus else "leave `workers` out"
            raise Error(
                f"`workers` is {count}, but the Ray cluster can hold only {most:.0f}, since each needs a "
                f"{'GPU' if on_gpus else 'core'}. Ask for fewer, add machines, or {fix}."
            )
        return cls(count, on_gpus)


@_joining.held()
def join_cluster() -> None:
    """Use the cluster that this process is on, or the one at RAY_ADDRESS, or else start one here."""
    try:
        import ray
        import ray.train
    except ImportError:
        raise Error("`workers` needs Ray. Run: pip install 'ray[train]'") from None
    if ray.is_initialized():
        return
    if (address := os.environ.get("RAY_ADDRESS") or "local") == "local":
        _start_local_cluster()
        return
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise Error(f"Cannot join the Ray cluster at RAY_ADDRESS: {error} Start it, or unset that.") from None


def _start_local_cluster() -> None:
    """It talks to loopback only, and ends with this process."""
    import ray

    with (
        patch.dict(os.environ, _LOCAL_ONLY),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),  # Read when Ray was imported.
        # Even with the dashboard and usage reports off, this server asks for the cloud's metadata.
        patch("ray._private.node.Node.start_api_server"),
    ):
        ray.init(
            "local",
            include_dashboard=False,
            resources={"TPU": 0},  # Describing one takes the cloud's metadata too.
            logging_level=logging.ERROR,
            log_to_driver=False,
        )


def _capacity(resource: str) -> float:
    """What the cluster has, or what its autoscaler may grow it to."""
    import ray
    from ray._private.state import state

    limits = state.get_max_resources_from_cluster_config() or {}
    return float(max(ray.cluster_resources().get(resource, 0), limits.get(resource, 0)))
