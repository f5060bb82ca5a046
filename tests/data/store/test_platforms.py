"""Snapshots under the rules of Windows, without the system's locks, read-only, and among a user's own files."""

import errno
import gc
import mmap
import os
import shutil
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest

import reldl
from reldl.data.snapshot.array_cache import ArrayCache
from reldl.data.store import folder as sweeping
from reldl.data.store import locks
from reldl.data.store.generation import Generation
from reldl.data.store.scratch import Scratch
from tests.data.store.support import generations, run, small_shop, stored

ORDER = "INSERT INTO orders (customer_id) VALUES (1)"

WITHOUT_POSIX = """
import gc, os, pwd, sqlite3, sys, warnings
sys.modules["fcntl"] = None
pwd.getpwuid = {}.__getitem__
del os.fchmod
warnings.simplefilter("ignore")
import reldl
shop, folder = sys.argv[1:]
def count_generations():
    gc.collect()
    return sum(name.startswith("generation") for name in os.listdir(folder))
old = reldl.connect(shop, snapshot=folder)
sqlite3.connect(shop, isolation_level=None).execute("DELETE FROM orders WHERE id = 1")
new = reldl.connect(shop, snapshot=folder)
print(count_generations(), old.snapshot().frames["orders"].height)
del old
print(count_generations(), reldl.connect(shop, memory_limit="4GB").snapshot().frames["orders"].height)
"""


@pytest.fixture
def shop(tmp_path):
    return small_shop(tmp_path / "shop.db")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "snapshot"


def refuse(*_, **__):
    raise PermissionError(errno.EACCES, "Permission denied")


def test_snapshots_work_without_fcntl_fchmod_or_a_home(shop, folder, tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    command = [sys.executable, "-c", WITHOUT_POSIX, shop, folder]
    ended = subprocess.run(command, env={"TMPDIR": str(temporary)}, capture_output=True, text=True)
    assert (ended.stdout, ended.stderr) == ("2 3\n1 2\n", "")
    assert not list(temporary.iterdir())


@pytest.fixture
def windows_mappings(monkeypatch):
    """A mapped file cannot be removed, nor a folder above it renamed."""
    mapped = weakref.WeakKeyDictionary()

    class Mapping(mmap.mmap):
        def __init__(self, descriptor, *_, **__):
            mapped[self] = os.fstat(descriptor).st_ino

    def unlink(name, *, dir_fd=None, real=os.unlink):
        if os.stat(name, dir_fd=dir_fd).st_ino in mapped.values():
            refuse()
        real(name, dir_fd=dir_fd)

    def rename(path, target, real=Path.rename):
        if any(file.stat().st_ino in mapped.values() for file in path.rglob("*")):
            refuse()
        return real(path, target)

    monkeypatch.setattr(mmap, "mmap", Mapping)
    monkeypatch.setattr(os, "unlink", unlink)
    monkeypatch.setattr(Path, "rename", rename)


def test_windows_keeps_derived_arrays_and_evicts_around_a_mapped_one(tmp_path, windows_mappings):
    array_cache = ArrayCache(tmp_path)
    (first,) = array_cache.cached_arrays("name", lambda: 0, lambda: [[np.arange(3)]])
    for version in range(1, 6):
        array_cache.cached_arrays("name", lambda version=version: version, lambda: [[np.arange(4)]])
    assert len(list(tmp_path.glob("*/*"))) == 4
    assert (
        array_cache.cached_arrays("name", lambda: 0, pytest.fail)[0].tolist() == first.tolist() == [0, 1, 2]
    )


def test_windows_sweeps_a_spilled_matrix_once_it_is_unmapped(tmp_path, windows_mappings):
    matrix = ArrayCache(tmp_path).spill([np.ones((2, 2), np.float32)], (2, 2))
    assert matrix.sum() == 4
    del matrix
    (slot,) = tmp_path.glob("*/in use")
    os.utime(slot, (0, 0))
    Scratch.create(tmp_path).release()
    assert not list(tmp_path.iterdir())


def test_a_folder_that_only_seems_writable_is_done_without(tmp_path, monkeypatch):
    def mkdir(path, *options, real=Path.mkdir, **named):
        (refuse if path.parent == tmp_path else real)(path, *options, **named)

    monkeypatch.setattr(Path, "mkdir", mkdir)
    assert ArrayCache(tmp_path).cached_arrays("name", tuple, lambda: [[np.arange(2)]])[0].tolist() == [0, 1]


def open_read_only(folder, monkeypatch):
    def only_reading(path, mode="r", real=Path.open, **named):
        return (real if mode in ("r", "rb") else refuse)(path, mode, **named)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", only_reading)
        patch.setattr(locks, "open_private", refuse)
        return reldl.connect(folder)


@pytest.mark.slow
def test_readers_who_cannot_write_hold_their_generation(shop, folder, monkeypatch):
    owner = reldl.connect(shop, snapshot=folder)
    readers = [open_read_only(folder, monkeypatch) for _ in range(3)]
    run(shop, ORDER)
    owner.refresh()
    while readers:
        assert len(generations(folder)) == 2
        readers.pop(0)
        gc.collect()
    assert len(generations(folder)) == 1


def test_a_reader_who_finds_no_slot_outlives_its_generation(shop, folder, monkeypatch):
    owner = reldl.connect(shop, snapshot=folder)
    shutil.rmtree(generations(folder)[0] / "holds")  # As in the first snapshots of format 1.
    reader = open_read_only(folder, monkeypatch)
    run(shop, ORDER)
    owner.refresh()
    assert reader.snapshot().parents(*reader.schema.links).tolist() == [0, 1, 0]
    assert len(generations(folder)) == 1


def test_a_reader_who_comes_during_a_sweep_keeps_the_generation(shop, folder, monkeypatch):
    db = reldl.connect(shop, snapshot=folder)
    (old,) = generations(folder)
    readers = []

    def overtaken(holds):
        held = locks.is_held(holds)
        if not held and not readers:
            readers.append(Generation(old))
        return held

    run(shop, ORDER)
    monkeypatch.setattr(sweeping, "is_held", overtaken)
    db.refresh()
    assert readers and Generation(old).frames["orders"].height == 3


def test_a_sweep_takes_old_leftovers_and_none_of_a_users_files(shop, folder, tmp_path):
    db = reldl.connect(shop, snapshot=folder)
    (old,) = generations(folder)
    unfinished = folder / f"generation-{'0' * 32}"
    unfinished.mkdir()
    (unfinished / "tables.draft").touch()
    shutil.copy(folder / "reldl-snapshot.json", folder / "reldl-snapshot.draft")
    (tmp_path / "elsewhere").mkdir()
    (folder / f"generation-{'1' * 32}").symlink_to(tmp_path / "elsewhere")
    theirs = [folder / "notes.txt", folder / ".reldl-model.draft", old / "mine.arrow"]
    theirs.append(tmp_path / "elsewhere" / "tables.json")
    for file in theirs:
        file.write_text("mine")
    run(shop, ORDER)
    db.refresh()
    assert stored(db)["orders"].height == 4
    assert [file.read_text() for file in theirs] == ["mine"] * 4
    assert list(old.iterdir()) == [old / "mine.arrow"]
    assert not unfinished.exists() and not (folder / "reldl-snapshot.draft").exists()


@pytest.mark.parametrize("name", ["notes.txt", "in use"])
def test_a_users_folder_with_the_name_of_a_scratch_stays(tmp_path, name):
    file = tmp_path / "reldl-scratch-mine" / name
    file.parent.mkdir()
    file.write_text("mine")
    os.utime(file, (0, 0))
    Scratch.create(tmp_path).release()
    assert list(tmp_path.glob("*/*")) == [file]
