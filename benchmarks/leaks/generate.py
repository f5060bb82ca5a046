"""From a seed to a database and a question."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from benchmarks.leaks.business import draw_business, draw_world
from benchmarks.leaks.innocents import INNOCENTS
from benchmarks.leaks.leaks import LEAKS
from benchmarks.leaks.planter import Planter
from benchmarks.leaks.questions import QUESTIONS, Question
from benchmarks.leaks.world import World

Function = TypeVar("Function", bound=Callable[..., object])

_SHARE_WITHOUT_LEAKS = 0.12
_FEWEST_PLANTED, _MOST_PLANTED = 2, 5


@dataclass(frozen=True)
class Case:
    world: World
    task: str
    """The kind of question."""
    question: Question


def generate(seed: int, *, leaks: bool = True) -> Case:
    """A seed's case. Without `leaks`, all else is the same."""
    rng = np.random.default_rng(seed)
    world = draw_world(seed, rng)
    base = Planter(world, rng, "base", "base")
    business = draw_business(base)
    ask = _draw(rng, QUESTIONS)
    question = ask(base, business)

    count = rng.integers(_FEWEST_PLANTED, _MOST_PLANTED + 1)
    has_leaks = rng.random() >= _SHARE_WITHOUT_LEAKS and leaks
    for number in range(1, count + 1):
        for_innocent, for_leak = rng.spawn(2)
        innocent = _draw(for_innocent, INNOCENTS)
        innocent(Planter(world, for_innocent, "innocent", _kind(innocent), number), business, question)
        if has_leaks:
            leak = _draw(for_leak, LEAKS)
            leak(Planter(world, for_leak, "leak", _kind(leak), number), business, question)
    return Case(world, _kind(ask), question)


def _draw(rng: np.random.Generator, weights: dict[Function, float]) -> Function:
    shares = np.array(list(weights.values())) / sum(weights.values())
    return list(weights)[rng.choice(len(shares), p=shares)]


def _kind(function: Callable[..., object]) -> str:
    return function.__name__.replace("_", " ")
