"""What macOS needs, as far as another system can show it."""

import os
import signal
import sys
import threading
from pathlib import Path

import pytest
import torch
from polars.testing import assert_frame_equal

import reldl
from reldl.models.training import boosters
from reldl.models.training.side_process import SideProcess
from reldl.utils import processes
from tests.stored import cases, databases

STORED = Path(__file__).parents[2] / "stored" / "format_1"
TORCHS = Path(torch.__file__).parent / "lib" / "libomp.dylib"
HOMEBREWS = Path("/opt/homebrew/opt/libomp/lib/libomp.dylib")

pytestmark = pytest.mark.filterwarnings("ignore::reldl.InSampleWarning")


@pytest.fixture
def side():
    process = SideProcess()
    yield process
    process._process.kill()
    process._process.communicate()


def test_trees_grown_in_a_second_process_are_the_same(monkeypatch):
    def answers():
        db = databases.people(["age", "region", "grade"])
        model = reldl.fit(
            db, reldl.Task.from_column("grade", kind="multiclass"), model=reldl.Trees(max_rounds=15)
        )
        return model.predict(db), model.embed(db), model.importance()

    here = answers()
    monkeypatch.setattr(boosters, "RUNS_APART", True)
    monkeypatch.setattr(boosters, "_side_processes", {})
    monkeypatch.setitem(sys.modules, "reldl.models.training.lightgbm_calls", None)
    for found, expected in zip(answers(), here, strict=True):
        assert_frame_equal(found, expected, check_exact=True)
    process, _ = boosters._side_processes[os.getpid()]
    for package in "torch", "sklearn":
        assert not process.import_module("builtins").eval(f"bool(__import__('sys').modules.get({package!r}))")
    process._process.communicate()
    assert process._process.returncode == 0


@pytest.fixture
def interruptible():
    """A job in the background of a script starts with interrupts ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.skipif(sys.platform == "win32", reason="It needs signals.")
def test_the_second_process_outlasts_errors_prints_and_interrupts(side, interruptible):
    clock = side.import_module("time")
    side.import_module("os").write(1, b"No reply.")
    with pytest.raises(ValueError, match="non-negative"):
        clock.sleep(-1)
    threading.Timer(0.05, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        clock.sleep(0.5)
    assert side.import_module("math").sqrt(4) == 2


def test_a_second_process_that_dies_gives_an_error(side):
    with pytest.raises(reldl.Error, match="second process ended"):
        side.import_module("os")._exit(3)
    assert not side.is_alive


@pytest.fixture
def no_openmp(monkeypatch):
    def fail():
        raise OSError("Library not loaded: @rpath/libomp.dylib")

    monkeypatch.setattr(boosters, "_calls", fail)


@pytest.mark.parametrize(("system", "fix"), [("darwin", "brew install libomp"), ("linux", "libgomp1")])
def test_trees_without_openmp_name_the_fix_before_any_row_is_read(no_openmp, system, fix, monkeypatch):
    db = reldl.connect(databases.DATA / "shop")
    monkeypatch.setattr(db, "snapshot", lambda *_, **__: pytest.fail("Rows were read."))
    monkeypatch.setattr(boosters, "sys", type("sys", (), {"platform": system}))
    for call in (
        lambda: reldl.fit(db, cases.CHURN),
        lambda: reldl.anomalies(db, "orders"),
        lambda: reldl.load(STORED / "blend.model"),
    ):
        with pytest.raises(reldl.Error, match=fix):
            call()


def test_a_network_alone_needs_no_lightgbm(no_openmp, tmp_path):
    db = databases.shop(databases.SIMPLE_SHOP)
    network = reldl.GNN(channels=8, neighbors=(2,), max_steps=3)
    reldl.fit(db, cases.CHURN, model=network).save(tmp_path / "model")
    model = reldl.load(tmp_path / "model")
    assert model.predict(db)["prediction"].is_finite().all()
    assert model.features(db).width > 10
    assert set(model.evaluate(db=db).others) == {"constant", "previous_label"}
    assert any("LightGBM could not load" in note for note in model.notes)
    assert "entity_trees" in reldl.load(STORED / "gin.model").evaluate().others


@pytest.mark.parametrize(
    ("loaded", "threads"),
    [([TORCHS], 2), ([HOMEBREWS], 2), ([TORCHS, HOMEBREWS], 2), ([HOMEBREWS, TORCHS], 1)],
)
def test_on_macos_torch_keeps_its_threads_only_if_its_runtime_came_first(loaded, threads, monkeypatch):
    monkeypatch.setattr(processes, "sys", type("sys", (), {"platform": "darwin", "modules": sys.modules}))
    monkeypatch.setattr(processes, "_loaded_libraries", lambda: [Path("/usr/lib/libc++.1.dylib"), *loaded])
    monkeypatch.setattr(processes, "_follows_other_openmp", processes._follows_other_openmp.__wrapped__)
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        processes.check_process()
        assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
