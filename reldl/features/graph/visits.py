"""The columns of an array of visits, by name."""

from typing import NamedTuple, Self

from reldl.features.graph.walk import CUTOFF, NODE, REACH
from reldl.utils.jit import Array


class Visits(NamedTuple):
    """Views of the three columns of `[visits, 3]`, which is the form that the kernels in `walk.py` take.

    A visit is a node as seen from one cutoff, and a seed is the visit that is to be scored.
    """

    nodes: Array
    cutoffs: Array
    """Only rows from strictly before these instants are visible. The task's gap is already taken off."""
    reaches: Array
    """`ALONE`, `LINKED` or `OWN`."""

    @classmethod
    def of(cls, visits: Array) -> Self:
        """Nothing is copied."""
        return cls(visits[:, NODE], visits[:, CUTOFF], visits[:, REACH])
