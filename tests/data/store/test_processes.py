"""Kills, a full disk, and several processes in one snapshot."""

import gc
import resource
import signal
import subprocess
import sys

import pytest

import reldl
from tests.data.store.support import assert_holds, generations, run, small_shop, stored

# Stops before the given call of a function of `os`, says so, and waits for a line.
WRITER = """
import os, sys, reldl
shop, folder, name, stop = sys.argv[1:]
calls, real = [], getattr(os, name)
def pausing(*arguments):
    calls.append(1)
    if len(calls) == int(stop):
        print("paused", flush=True)
        input()
    return real(*arguments)
setattr(os, name, pausing)
db = reldl.connect(shop, snapshot=folder, append_only=["orders"])
print(db._copy.folder, flush=True)
input()
(db._copy.folder / "derived").write_text("")
print(db.snapshot().frames["orders"].height)
"""
ORDER = "INSERT INTO orders (customer_id) VALUES (1)"


@pytest.fixture
def shop(tmp_path):
    return small_shop(tmp_path / "shop.db")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "snapshot"


@pytest.fixture
def writer(shop, folder):
    started = []

    def start(function="fsync", call=0):
        command = [sys.executable, "-c", WRITER, shop, folder, function, str(call)]
        started.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        assert not call or started[-1].stdout.readline() == "paused\n"
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def kill(process):
    process.kill()
    assert process.wait() == -signal.SIGKILL


@pytest.mark.parametrize("moment", [("fchmod", 3), ("replace", 2)], ids=["copying", "publishing"])
def test_a_kill_during_a_refresh_leaves_the_previous_rows(shop, folder, writer, moment):
    reldl.connect(shop, snapshot=folder)
    before = sorted(folder.rglob("*"))
    run(shop, ORDER)
    process = writer(*moment)
    assert stored(reldl.connect(folder))["orders"].height == 3  # A reader neither waits nor sweeps.
    assert len(generations(folder)) == 2
    kill(process)
    assert stored(reldl.connect(folder))["orders"].height == 3
    assert sorted(folder.rglob("*")) == before
    assert_holds(reldl.connect(shop, snapshot=folder), shop)


def test_a_kill_during_the_first_copy_is_explained_and_mended(shop, folder, writer):
    kill(writer("fsync", 1))
    with pytest.raises(reldl.Error, match="first copy has not finished"):
        reldl.connect(folder)
    assert_holds(reldl.connect(shop, snapshot=folder), shop)
    assert len(generations(folder)) == 1


@pytest.mark.parametrize("rows", [1, 5000], ids=["manifest", "segment"])
def test_a_failed_write_leaves_the_previous_rows(shop, folder, rows):
    db = reldl.connect(shop, snapshot=folder)
    before = sorted(folder.rglob("*"))
    run(
        shop,
        f"WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {rows}) {ORDER[:-10]} SELECT 1 FROM n",
    )
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, ((folder / "reldl-snapshot.json").stat().st_size - 1, usual[1]))
    try:
        with pytest.raises(reldl.Error, match=r"Cannot write the snapshot in .*too large"):
            db.refresh()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    gc.collect()
    assert stored(db)["orders"].height == stored(reldl.connect(folder))["orders"].height == 3
    assert sorted(folder.rglob("*")) == before
    assert db.refresh()["rows"].to_list() == [2, 3 + rows]


@pytest.mark.slow
def test_two_builders_share_one_generation_which_outlives_a_newer_one(shop, folder, writer):
    first = writer("fsync", 1)
    second = writer("fchmod", 1)  # It has opened the lock, which the first holds.
    for process in (second, first):
        print(file=process.stdin, flush=True)
    assert first.stdout.readline() == second.stdout.readline() != ""
    assert_holds(reldl.connect(folder), shop)
    run(shop, ORDER)
    assert stored(reldl.connect(shop, snapshot=folder))["orders"].height == 4
    kill(second)
    reldl.connect(folder)
    assert len(generations(folder)) == 2
    assert first.communicate("\n")[0] == "3\n"
    assert len(generations(folder)) == 1
