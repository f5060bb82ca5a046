"""Limits read from made-up /proc and /sys folders, laid out as hosts and containers have them."""

import pytest
import torch

from reldl.data.snapshot.memory import machine_limit
from reldl.utils import cgroups, processes

UNLIMITED = 9223372036854771712
V2 = "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"
V1 = "40 36 0:36 {} /sys/fs/cgroup/memory ro,relatime master:9 - cgroup cgroup rw,memory"
CPU_V1 = "41 36 0:37 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct"


@pytest.fixture
def system(tmp_path, monkeypatch):
    def lay_out(own_groups, mounts, files):
        files = {f"sys/fs/cgroup/{name}": content for name, content in files.items()}
        files |= {"proc/self/cgroup": own_groups, "proc/self/mountinfo": mounts}
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    monkeypatch.setattr(cgroups, "_SYSTEM_ROOT", tmp_path)
    return lay_out


MEMORY = {
    "2, in a namespace": ("0::/", V2, {"memory.max": 500}, 500),
    "2, unlimited": ("0::/a", V2, {"a/memory.max": "max", "a/memory.high": "max"}, None),
    "2, nested": ("0::/a/b:c", V2, {"a/b:c/memory.max": 500, "a/memory.max": 900}, 500),
    "2, an ancestor": ("0::/a/b", V2, {"a/b/memory.max": "max", "a/memory.max": 500, "c/memory.max": 1}, 500),
    "2, throttled": ("0::/a", V2, {"a/memory.max": 900, "a/memory.high": 500}, 500),
    "2, no namespace": ("0::/docker/a", V2.replace(" / ", " /docker/a "), {"memory.max": 500}, 500),
    "2, outside its namespace": ("0::/../b", V2, {"memory.max": 500}, None),
    "2, mounted elsewhere": (
        "0::/a",
        V2.replace("fs/cgroup", r"fs/cgroup/v\0402"),
        {"v 2/a/memory.max": 500},
        500,
    ),
    "1, unlimited": ("4:memory:/", V1.format("/"), {"memory/memory.limit_in_bytes": UNLIMITED}, None),
    "1, an ancestor, beside 2": (
        "5:cpu:/c\n4:memory:/a/b\n0::/c",
        V1.format("/"),
        {
            "memory/a/b/memory.limit_in_bytes": UNLIMITED,
            "memory/a/memory.limit_in_bytes": 500,
            "memory/c/memory.limit_in_bytes": 1,
        },
        500,
    ),
    "1, nested with no namespace": (
        "4:memory:/docker/a/job",
        V1.format("/docker/a"),
        {"memory/memory.limit_in_bytes": 900, "memory/job/memory.limit_in_bytes": 500},
        500,
    ),
    "1, an unseen ancestor": (
        "4:memory:/pod/a",
        V1.format("/pod/a"),
        {
            "memory/memory.limit_in_bytes": UNLIMITED,
            "memory/memory.stat": "rss 1\nhierarchical_memory_limit 500",
        },
        500,
    ),
    "1, mounts not listed": ("4:memory:/docker/a", "", {"memory/memory.limit_in_bytes": 500}, 500),
}


@pytest.mark.parametrize("case", MEMORY)
def test_the_memory_limit_is_the_lowest_that_binds_the_process(system, case):
    *layout, limit = MEMORY[case]
    system(*layout)
    assert cgroups.memory_limit() == limit
    assert machine_limit() == limit if limit else machine_limit() > 10**8


@pytest.mark.parametrize(
    ("own_groups", "mounts", "files", "cores"),
    [
        ("0::/a/b", V2, {"a/b/cpu.max": "max 100000", "a/cpu.max": "150000 100000"}, 2),
        ("0::/", V2, {"cpu.max": "max 100000"}, None),
        (
            "2:cpu,cpuacct:/a",
            CPU_V1,
            {"cpu,cpuacct/a/cpu.cfs_quota_us": 5, "cpu,cpuacct/a/cpu.cfs_period_us": 10},
            1,
        ),
        (
            "2:cpu,cpuacct:/",
            CPU_V1,
            {"cpu,cpuacct/cpu.cfs_quota_us": -1, "cpu,cpuacct/cpu.cfs_period_us": 10},
            None,
        ),
    ],
)
def test_the_processor_quota_is_counted_in_cores(system, own_groups, mounts, files, cores):
    system(own_groups, mounts, files)
    assert cgroups.cpu_limit() == cores


def test_torch_takes_no_more_threads_than_the_quota(system, request):
    system("0::/", V2, {"cpu.max": "200000 100000"})
    usual = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(usual))
    request.addfinalizer(processes._cpu_quota.cache_clear)
    processes._cpu_quota.cache_clear()
    for asked, taken in ((1, 1), (8, 2)):
        torch.set_num_threads(asked)
        processes.check_process()
        assert torch.get_num_threads() == taken


def test_a_system_without_groups_has_no_limits(system):
    assert (cgroups.memory_limit(), cgroups.cpu_limit()) == (None, None)
