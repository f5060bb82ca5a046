"""When training stops: at a plateau, at a deadline, or on an interrupt."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

from tqdm import tqdm

from reldl.utils.progress import progress_bar


@dataclass
class Curve:
    """One entry for each check on the validation labels."""

    step: list[int] = field(default_factory=list)
    examples: list[int] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    """Spent on training steps so far, sampling included."""
    val_loss: list[float] = field(default_factory=list)

    def add(self, step: int, examples: int, seconds: float, val_loss: float) -> None:
        self.step.append(step)
        self.examples.append(examples)
        self.seconds.append(seconds)
        self.val_loss.append(val_loss)

    @property
    def best_step(self) -> int:
        return self.step[self.val_loss.index(min(self.val_loss))] if self.step else 0

    def stalled(self, checks: int) -> bool:
        """Whether the last checks brought no gain worth the time."""
        earlier = self.val_loss[:-checks]
        return bool(earlier) and min(self.val_loss[-checks:]) > min(earlier) - 2e-4 * abs(min(earlier))

    def to_dict(self) -> dict[str, list[Any]]:
        return {
            "step": self.step,
            "examples": self.examples,
            "seconds": self.seconds,
            "val_loss": self.val_loss,
        }

    @classmethod
    def from_dict(cls, stored: dict[str, list[Any]]) -> Self:
        return cls(stored["step"], stored["examples"], stored["seconds"], stored["val_loss"])


@dataclass
class Budget:
    """What all training within one fit shares."""

    seed: int
    progress: bool | None
    deadline: float = math.inf
    """On the clock of `time.monotonic`."""
    interrupted: bool = False
    interruptions: int = 0
    """How often the deadline or an interrupt has ended some work early."""

    @property
    def seconds_left(self) -> float:
        return 0 if self.interrupted else self.deadline - time.monotonic()

    def must_stop(self, reserve: float = 0) -> bool:
        """Whether no more than `reserve` seconds are left, which counts as an interruption."""
        is_late = self.seconds_left <= reserve
        if is_late:
            self.interruptions += 1
        return is_late

    @contextmanager
    def share(self, fraction: float) -> Iterator[None]:
        """Allow the work inside only a fraction of the time that is left."""
        whole = self.deadline
        self.deadline = time.monotonic() + fraction * self.seconds_left
        try:
            yield
        finally:
            self.deadline = whole

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Let Ctrl-C end the work inside rather than the program."""
        try:
            yield
        except KeyboardInterrupt:
            self.interrupted = True
            self.interruptions += 1

    @contextmanager
    def training(self, what: str, unit: str) -> Iterator["tqdm[Any]"]:
        """An interruptible stretch with a progress bar."""
        with progress_bar(what, unit, self.progress) as bar, self.interruptible():
            yield bar
