"""How much memory a database needs, and how much there is."""

import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import psutil

from reldl.utils import cgroups
from reldl.utils.errors import Error

_UNITS = {"mb": 10**6, "gb": 10**9, "tb": 10**12, "mib": 2**20, "gib": 2**30, "tib": 2**40}
_MOST_ROWS = 2**31 - 2
_LIBRARIES = 900 * 10**6
_TRAINING = 300 * 10**6
# Bytes, measured on the synthetic shop and rounded up.
_DISK_A_ROW = 70
_DISK_A_CELL = 14
_WORK_A_ROW = 20
_WORK_A_ROW_OF_THE_LONGEST = 50
_A_LABEL = 3000


@dataclass(frozen=True)
class Estimate:
    """About how many bytes a default fit needs, as `Database.estimate` returns it.

    Long text adds to `disk` and `in_memory`.

    Attributes:
        rows: The number of rows in all tables.
        disk: The space for a snapshot, with its graph and encodings.
        on_disk: The least private memory, with a snapshot.
        in_memory: The least private memory without one.

    Examples:
        >>> estimate = db.estimate()
        >>> estimate.in_memory == estimate.on_disk + estimate.disk
        True
    """

    rows: int
    disk: int
    on_disk: int
    in_memory: int

    @classmethod
    def of(cls, shapes: Mapping[str, tuple[int, int]]) -> Self:
        """From each table's numbers of rows and columns."""
        heights = [height for height, _ in shapes.values()]
        disk = sum(height * (_DISK_A_ROW + _DISK_A_CELL * width) for height, width in shapes.values())
        work = _WORK_A_ROW * sum(heights) + _WORK_A_ROW_OF_THE_LONGEST * max(heights, default=0)
        least = _LIBRARIES + max(work, _TRAINING)
        return cls(rows=sum(heights), disk=disk, on_disk=least, in_memory=least + disk)

    def check(self, limit: int) -> None:
        """Refuse a job that cannot fit in so many bytes, even with its rows on disk."""
        if self.on_disk > limit:
            raise Error(
                f"These {self.rows:,} rows need about {_shown(self.on_disk)} of memory, even from a snapshot on "
                f"disk, and `memory_limit` is {_shown(limit)}. Raise it, or give tables= fewer tables, "
                "or views of their recent rows."
            )

    def __repr__(self) -> str:
        return (
            f"<{self.rows:,} rows: about {_shown(self.in_memory)} of memory, or {_shown(self.on_disk)} "
            f"with a snapshot of {_shown(self.disk)}>"
        )


def check_heights(heights: Mapping[str, int]) -> None:
    """Nodes are numbered in 32 bits, with one to spare for a blank row."""
    for table, height in heights.items():
        if height > _MOST_ROWS:
            raise Error(
                f"Table {table!r} has {height:,} rows, and the limit is {_MOST_ROWS:,}. "
                "Give tables= a view of its recent rows."
            )


def affordable_labels(limit: int) -> int:
    """How many labels a fit can hold with their aggregates."""
    return max(limit - _LIBRARIES, _TRAINING) // _A_LABEL


def read_limit(given: object) -> int:
    """Bytes, from a number of them or from text such as "6GB"."""
    match = re.fullmatch(r"\s*(\d+\.?\d*)\s*([a-z]+)\s*", given.lower()) if isinstance(given, str) else None
    if match and match[2] in _UNITS:
        return int(float(match[1]) * _UNITS[match[2]])
    if isinstance(given, int | float) and 10**6 <= given < 2**63:
        return int(given)
    raise Error(
        f'`memory_limit` is {given!r:.40}. Give a size such as "6GB" or "1500MB", or a number of bytes.'
    )


def machine_limit() -> int:
    """The machine's memory, or the lower limit of this container or process."""
    limits = [psutil.virtual_memory().total]
    if (of_group := cgroups.memory_limit()) is not None:
        limits.append(of_group)
    if sys.platform == "linux":
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_DATA)[0])
    return min(limit for limit in limits if limit > 0)


def _shown(size: int) -> str:
    return f"{size / 1e9:,.1f} GB"
