"""The training loop, run by Ray Train on several workers."""

import time
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from uuid import uuid4

import ray
import torch
from ray.train import FailureConfig, RunConfig, ScalingConfig, TrainingFailedError
from ray.train.collective import broadcast_from_rank_zero
from ray.train.torch import TorchTrainer, get_device
from torch import Tensor

from reldl.data.reader import Reader
from reldl.features.pipeline import FeaturePipeline
from reldl.models.distributed.cluster import Workers
from reldl.models.distributed.hooks import MeetThroughFile, NoRestartAfterError
from reldl.models.scoring.fitted_gnn import FittedGNN, NetworkContext
from reldl.models.training.budget import Budget, Curve
from reldl.models.training.checkpoints import Checkpoint, CheckpointFile
from reldl.models.training.drawing import batch_size
from reldl.models.training.hooks import TrainingData
from reldl.models.training.loop import train_network
from reldl.models.training.process_group import ProcessGroup
from reldl.models.training.tensor_files import Stored
from reldl.nn.own import Own
from reldl.utils.errors import Error
from reldl.utils.jit import Array
from reldl.utils.progress import progress_bar

_RESTARTS = 3


def train_on(
    workers: Workers,
    db: Reader,
    pipeline: FeaturePipeline,
    gnn: FittedGNN,
    training_data: TrainingData,
    budget: Budget,
    checkpoint_file: CheckpointFile,
) -> Curve:
    """Do what `train_network` does. Ray restarts workers that die, and they resume from `checkpoint_file`."""
    size = batch_size(gnn.config, len(training_data.examples))
    if size < workers.count:
        raise Error(
            f"A batch of {size} examples cannot be shared by {workers.count} `workers`. "
            "Ask for fewer, or raise the `batch_size` of the GNN."
        )
    shared_folder = checkpoint_file.path.parent if checkpoint_file.path else None
    with TemporaryDirectory(prefix="reldl-ray-", dir=shared_folder) as scratch:
        if not checkpoint_file.path:
            checkpoint_file = Checkpoint(scratch).file_for("running", None)
        job = _Job(
            db,
            pipeline.with_features([]).to_dict(),
            replace(gnn.context, device=torch.device("cpu")),
            (gnn.to_dict(), _weights(gnn)),
            gnn.config.own,
            training_data,
            checkpoint_file,
            ends=time.time() + budget.seconds_left,
            stop_file=Path(scratch, "stop"),
        )
        trainer = _Trainer(
            _work,
            train_loop_config={"job": ray.put(job)},
            torch_config=MeetThroughFile(),
            scaling_config=ScalingConfig(num_workers=workers.count, use_gpu=workers.on_gpus),
            run_config=RunConfig(
                storage_path=scratch,
                failure_config=FailureConfig(max_failures=_RESTARTS),
                callbacks=[NoRestartAfterError()],
            ),
        )
        outcome = _wait_for(trainer, job, budget)
    gnn.network.load_state_dict({name: torch.tensor(array) for name, array in outcome.weights.items()})
    budget.interruptions += outcome.interruptions
    return outcome.curve


@dataclass(frozen=True)
class _Job:
    """All that a worker needs. It reads the snapshot for itself."""

    db: Reader
    pipeline: dict[str, Any]
    network_context: NetworkContext
    gnn: Stored
    own: Own
    training_data: TrainingData
    checkpoint_file: CheckpointFile
    ends: float
    """On the clock of `time.time`, which machines share, and which runs on through a restart."""
    stop_file: Path
    """Appears when the user interrupts."""


class _Outcome(NamedTuple):
    weights: dict[str, Array]
    """As arrays, since Ray Train returns no tensors."""
    curve: Curve
    interruptions: int


def _wait_for(trainer: TorchTrainer, job: _Job, budget: Budget) -> _Outcome:
    # On the main thread, Ray would take Ctrl-C to end the program and drop the best weights.
    with (
        ThreadPoolExecutor(1) as pool,
        progress_bar("Training on Ray", "", budget.progress, bar_format="{desc}: {elapsed}") as bar,
    ):
        running = pool.submit(trainer.fit)
        try:
            with budget.interruptible():
                while wait([running], timeout=1).not_done:
                    bar.refresh()
        finally:
            job.stop_file.touch()
        try:
            outcome: _Outcome = running.result().return_value
        except TrainingFailedError as failure:
            if isinstance(cause := getattr(failure, "controller_failure", None), Error):
                raise Error(str(cause)) from None
            raise Error(
                "Ray gave up on the workers. Check that each has enough memory, and that the snapshot and "
                f"`checkpoint` are folders that every machine shares. {failure}"
            ) from failure
    return outcome


class _Trainer(TorchTrainer):  # type: ignore[misc]
    def _create_default_callbacks(self) -> list[Any]:
        # That one polls the dashboard, and without a dashboard holds up the end of each run by 20 seconds.
        callbacks = super()._create_default_callbacks()
        return [
            callback for callback in callbacks if type(callback).__name__ != "PlacementGroupCleanerCallback"
        ]


class _WorkerBudget(Budget):
    """The driver's deadline and interrupts, as a worker sees them."""

    def __init__(self, job: _Job) -> None:
        super().__init__(job.network_context.seed, progress=False)
        self._job = job

    @property
    def seconds_left(self) -> float:
        return 0 if self._job.stop_file.exists() else self._job.ends - time.time()


def _work(config: dict[str, "ray.ObjectRef[_Job]"]) -> _Outcome:
    """What each worker runs."""
    job: _Job = ray.get(config["job"])
    device = get_device()
    group = _meet(job.stop_file.parent, device)
    pipeline = FeaturePipeline.from_dict(job.pipeline)
    budget = _WorkerBudget(job)
    gnn = FittedGNN.from_dict(*job.gnn, replace(job.network_context, device=device), job.own)
    loader = gnn.loader(pipeline.point_in_time(pipeline.snapshot(job.db)))
    curve = train_network(gnn.network, loader, job.training_data, budget, job.checkpoint_file, group)
    weights = {name: tensor.numpy() for name, tensor in _weights(gnn).items()}
    return _Outcome(weights, curve, int(group.total(budget.interruptions, device)))


def _meet(folder: Path, device: torch.device) -> ProcessGroup:
    """Join the other workers in torch's process group."""
    context = ray.train.get_context()
    group = ProcessGroup(context.get_world_rank(), context.get_world_size())
    if device.type == "cuda":
        torch.cuda.set_device(device)
    meeting_file = folder / broadcast_from_rank_zero(uuid4().hex)  # A new file after each restart.
    store = torch.distributed.FileStore(str(meeting_file), group.size)  # type: ignore[attr-defined]
    backend = "nccl" if device.type == "cuda" else "gloo"
    torch.distributed.init_process_group(backend, store=store, world_size=group.size, rank=group.rank)
    return group


def _weights(gnn: FittedGNN) -> dict[str, Tensor]:
    return {name: tensor.cpu() for name, tensor in gnn.network.state_dict().items()}
