"""The limits that Linux's control groups, of either version, set on this process, as in a container."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

_SYSTEM_ROOT = Path("/")
_UNIFIED = ""
"""Version 2 has one tree for all controllers, which /proc/self/cgroup lists under no name."""
_NO_LIMIT = 2**62
"""Version 1 writes a number above this where version 2 writes "max"."""


@dataclass(frozen=True)
class _Mount:
    group: PurePosixPath
    """The group that is seen at `folder`. In a container it may be the container's own."""
    folder: Path


def memory_limit() -> int | None:
    """The lowest limit in bytes on this process's group and on those above it, if there is any."""
    limits: list[str] = []
    for group in _groups(_UNIFIED):
        limits += _read(group / "memory.max").split()
        limits += _read(group / "memory.high").split()  # Beyond this a process is slowed to a crawl.
    for group in _groups("memory"):
        limits += _read(group / "memory.limit_in_bytes").split()
        # This one also covers the groups above a container, which it cannot see.
        limits += re.findall(r"hierarchical_memory_limit (\d+)", _read(group / "memory.stat"))
    sizes = [int(limit) for limit in limits if limit.isdecimal()]
    return min((size for size in sizes if 0 < size < _NO_LIMIT), default=None)


def cpu_limit() -> int | None:
    """The lowest quota of processor time on those groups, in cores and rounded up, if there is any."""
    quotas = [_read(group / "cpu.max") for group in _groups(_UNIFIED)]
    for group in _groups("cpu"):
        quotas.append(f"{_read(group / 'cpu.cfs_quota_us')} {_read(group / 'cpu.cfs_period_us')}")
    cores = []
    for quota in quotas:
        if match := re.fullmatch(r"([1-9]\d*)\s+([1-9]\d*)\s*", quota):
            cores.append(math.ceil(int(match[1]) / int(match[2])))
    return min(cores, default=None)


def _groups(controller: str) -> set[Path]:
    """The folders of this process's group and of all visible groups above it."""
    own = _own_group(controller)
    folders: set[Path] = set()
    for mount in _mounts(controller):
        # A process that was moved out of its namespace has ".." in its path, and no visible group.
        if own.is_relative_to(mount.group) and ".." not in own.parts:
            below = own.relative_to(mount.group)
            folders.update(mount.folder / step for step in (below, *below.parents))
    return folders


def _own_group(controller: str) -> PurePosixPath:
    listing = _read(_SYSTEM_ROOT / "proc/self/cgroup")
    for controllers, group in re.findall(r"(?m)^\d+:([^:\n]*):(.*)$", listing):
        if controller in controllers.split(","):
            return PurePosixPath(group)
    return PurePosixPath("/")


def _mounts(controller: str) -> Iterator[_Mount]:
    """The usual place of the controller's tree, which some sandboxes do not list, and those that are listed."""
    yield _Mount(PurePosixPath("/"), _SYSTEM_ROOT / "sys/fs/cgroup" / controller)
    listing = _read(_SYSTEM_ROOT / "proc/self/mountinfo")
    for group, folder, kind, options in re.findall(
        r"(?m)^(?:\S+ ){3}(\S+) /(\S*) .* - (cgroup2?) \S* (\S+)$", listing
    ):
        controllers = [_UNIFIED] if kind == "cgroup2" else options.split(",")
        if controller in controllers:
            yield _Mount(PurePosixPath(_unescaped(group)), _SYSTEM_ROOT / _unescaped(folder))


def _unescaped(path: str) -> str:
    """The list of mounts writes spaces and backslashes in octal."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)


def _read(file: Path) -> str:
    """Empty where there is no such file, as on every other system."""
    with suppress(OSError):
        return file.read_text(encoding="utf-8", errors="surrogateescape")
    return ""
