"""Where to compute, and how precisely, and how to do it the same way each time."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch

from reldl.nn.config import GNN
from reldl.utils.errors import Error
from reldl.utils.jit import Array
from reldl.utils.processes import AVOID_FORK, settle_torch_threads, thread_counts, torch_state

_WIDE = 128
"""From so many channels on, products are large enough to gain from bfloat16 and from more threads."""
_MOST_THREADS = 4


def choose_device(name: str | torch.device) -> torch.device:
    """The device that a user's `device` argument stands for."""
    settle_torch_threads()
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() and not torch.cuda._is_in_bad_fork() else "cpu"
    kind, _, index = str(name).partition(":")
    if kind not in ("cpu", "cuda") or not (index or "0").isdigit():
        raise Error(
            f'Unknown device {name!r}. Choose "auto", "cpu", "cuda" or a numbered one such as "cuda:1".'
        )
    check_reachable(kind)
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise Error(
            f"The device {name!r} does not exist: torch {torch.__version__} sees "
            f'{torch.cuda.device_count()} CUDA devices. Use device="cpu", or install a CUDA build of torch.'
        )
    # The sampling thread has a current device of its own, so "cuda" alone could mean two devices.
    return torch.device(kind, torch.cuda.current_device()) if str(name) == "cuda" else torch.device(name)


def check_reachable(kind: str) -> None:
    """Refuse CUDA in a fork of a process that has used it."""
    if kind == "cuda" and torch.cuda._is_in_bad_fork():
        raise Error(
            f"This process is a fork of one that had used CUDA, which cannot start again. {AVOID_FORK}"
        )


def on_device(array: Array, device: torch.device) -> torch.Tensor:
    return torch.from_numpy(array).to(device, non_blocking=True)


@contextmanager
def repeatable(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch and fix the order of sums on a GPU, and restore the caller's state afterwards.

    That state belongs to the whole process, so the networks of other threads wait meanwhile.
    """
    settle_torch_threads()
    on_gpu = device.type == "cuda"
    with torch_state.held(), torch.random.fork_rng([device] if on_gpu else []):
        before = torch.get_deterministic_debug_mode()
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            torch.cuda.default_generators[device.index].manual_seed(seed)
            torch.set_deterministic_debug_mode(max(before, 1))
        try:
            yield
        finally:
            if on_gpu:
                torch.set_deterministic_debug_mode(before)


@contextmanager
def bfloat16_products(config: GNN, device: torch.device) -> Iterator[None]:
    """Multiply matrices in bfloat16 on processors built for it, if they are wide enough to gain."""
    is_supported = device.type == "cpu" and (
        torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    )
    if not is_supported or config.precision != "auto" or config.channels < _WIDE:
        yield
        return
    settings: Any = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    with torch_state.held():
        before = settings.fp32_precision
        settings.fp32_precision = "bf16"
        try:
            yield
        finally:
            settings.fp32_precision = before


def mixed_precision(config: GNN, device: torch.device) -> torch.autocast:
    """For a forward pass in training: bfloat16 on the GPUs that have it. It needs no scaling of the loss."""
    is_supported = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.autocast(device.type, torch.bfloat16, enabled=is_supported and config.precision == "auto")


@contextmanager
def core_for_sampling(config: GNN) -> Iterator[None]:
    """Leave a core to the sampling thread, unless the network is heavy enough to use them all.

    A narrow network's operations are too small to split, and torch's idle threads spin.
    """
    before = torch.get_num_threads()
    if config.channels < _WIDE and not config.is_heavy:
        set_own_threads(min(max(before - 1, 1), _MOST_THREADS))
    try:
        yield
    finally:
        set_own_threads(before)


def set_own_threads(count: int) -> None:
    """Set torch's number of threads for this thread alone.

    `torch.set_num_threads` also sets the number that new threads start with. So a new thread reads that
    beforehand, and puts it back.
    """
    with thread_counts.held():
        if count == torch.get_num_threads():
            return
        with ThreadPoolExecutor(1) as new_thread:
            default = new_thread.submit(torch.get_num_threads).result()
            torch.set_num_threads(count)
            new_thread.submit(torch.set_num_threads, default).result()
