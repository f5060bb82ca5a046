"""What Ray Train's own processes unpickle. They start seconds sooner because this imports no torch."""

from typing import Any

from ray.train import BackendConfig, UserCallback
from ray.train.backend import Backend

from reldl.utils.errors import Error


class NoRestartAfterError(UserCallback):  # type: ignore[misc]
    """What the user must put right would only happen again."""

    def after_exception(self, run_context: Any, worker_exceptions: dict[int, Exception]) -> None:
        for error in worker_exceptions.values():
            if isinstance(error, Error):
                raise error


class MeetThroughFile(BackendConfig):  # type: ignore[misc]
    """Leaves the process group to the workers. Ray's would listen on every interface, and query DNS."""

    backend = None

    @property
    def backend_cls(self) -> type[Backend]:
        return _SharedGpus


class _SharedGpus(Backend):  # type: ignore[misc]
    share_cuda_visible_devices = True
