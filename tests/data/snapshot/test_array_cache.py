"""What is worked out from the rows, when it is kept on disk."""

import errno
import gc
import os
import shutil
import stat
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import reldl
import reldl_connectors
from reldl import synthetic
from reldl.data.snapshot import arrays, keys
from reldl.data.snapshot.array_cache import ArrayCache, code_digest
from reldl.features.graph.build import graph_of
from tests import shops

pytestmark = pytest.mark.filterwarnings("ignore::reldl.InSampleWarning")

DELIVERY = reldl.Task(
    "SELECT order_id, epoch(d.delivered_at - placed_at) FROM orders JOIN deliveries d USING (order_id)",
    entity="orders",
    horizon="14d",
)


def awkward_shop():
    """Text keys, times as text, lists, and columns that become known late."""
    tables = synthetic.live_shop(150, days=365)
    tables = {
        x: y.with_columns(("c" + pl.col("^customer_id$").cast(pl.String)).name.keep())
        for x, y in tables.items()
    }
    tables["visits"] = tables["visits"].with_columns(
        pl.col("visited_at").dt.to_string("iso"),
        tags=pl.concat_list("source", pl.col("pages").cast(pl.String)),
    )
    return {name: frame.sample(fraction=1, shuffle=True, seed=0) for name, frame in tables.items()}


def not_again(monkeypatch, *works):
    for work in works:
        monkeypatch.setattr(f"reldl.{work}", lambda *_, work=work: pytest.fail(f"{work} ran again"))


@pytest.mark.parametrize(
    ("task", "options"),
    [(shops.CHURN, {"timezone": "Asia/Tokyo"}), (shops.CHURN, {"since": "2023-03-01"}), (DELIVERY, {})],
)
@pytest.mark.slow
def test_a_fit_from_disk_in_small_slices_equals_one_in_memory(task, options, tmp_path, monkeypatch):
    tables, options = awkward_shop(), options | {"schema": synthetic.LIVE_SCHEMA}
    db = reldl.connect(tables, **options)
    expected = reldl.fit(db, task, model=shops.QUICK).predict(db)
    monkeypatch.setattr(arrays, "_ROWS", 500)
    monkeypatch.setattr("reldl.features.pipeline._CHUNK", 100)
    monkeypatch.setattr(keys, "_MOST_IN_MEMORY", 0)
    db = reldl.connect(tables, snapshot=tmp_path / "snapshot", **options)
    model = reldl.fit(db, task, model=shops.QUICK)
    assert_frame_equal(model.predict(db), expected)

    not_again(
        monkeypatch,
        "data.discovery.resolve._infer",
        "data.snapshot.snapshot.find_rows" if "since" not in options else "features.graph.build.time_order",
        "features.graph.build.fingerprints",
        "features.aggregates.compute.events_along",
        "models.scoring.fitted_gnn._encode",
    )
    reopened = reldl.connect(tmp_path / "snapshot")
    assert (reopened.schema, repr(reopened.schema)) == (db.schema, repr(db.schema))
    assert_frame_equal(model.predict(reopened), expected)
    modes = {stat.S_IMODE(x.stat().st_mode) for x in (tmp_path / "snapshot").rglob("*")}
    assert modes == {0o600, 0o700}


def graph_arrays(db):
    graph = graph_of(db.snapshot())
    parts = [*graph.nodes.values(), *graph.edges.values()]
    return [array.tolist() for part in parts for array in vars(part).values()]


@pytest.mark.parametrize(
    "other",
    [
        {"timezone": "Asia/Tokyo"},
        {"since": "2023-06-01"},
        {"schema": shops.SCHEMA | {"orders": shops.SCHEMA["orders"] | {"delay": "1d"}}},
        {"schema": shops.SCHEMA | {"orders": shops.SCHEMA["orders"] | {"ignore": ["channel"]}}},
    ],
)
def test_one_reading_of_a_snapshot_is_never_used_for_another(other, tmp_path):
    first = graph_arrays(reldl.connect(shops.frames(50), schema=shops.SCHEMA, snapshot=tmp_path / "s"))
    expected = graph_arrays(reldl.connect(shops.frames(50), **{"schema": shops.SCHEMA} | other))
    assert graph_arrays(reldl.connect(tmp_path / "s", **other)) == expected != first


def test_changed_rows_get_a_new_graph_while_the_old_one_stays_usable(tmp_path):
    tables = dict(shops.frames(50))
    old = reldl.connect(tables, schema=shops.SCHEMA, snapshot=tmp_path / "s").snapshot()
    tables["orders"] = tables["orders"].with_columns(pl.col("placed_at").reverse())
    new = reldl.connect(tables, schema=shops.SCHEMA, snapshot=tmp_path / "s")
    gc.collect()
    assert graph_arrays(new) == graph_arrays(reldl.connect(tables, schema=shops.SCHEMA))
    assert np.array_equal(graph_of(old).nodes["orders"].rows, np.arange(tables["orders"].height))


def test_a_doubt_about_the_schema_is_raised_again_on_reopening(tmp_path):
    tables = {"events": pl.DataFrame({"event_id": [1, 2], "kind": ["a", "b"]})}
    for source, options in ((tables, {"snapshot": tmp_path / "s"}), (tmp_path / "s", {})):
        with pytest.warns(UserWarning, match="nothing says when"):
            reldl.connect(source, **options).snapshot()


def counting(count):
    return lambda: (
        (np.arange(count)[part], np.ones((count, 2))[part]) for part in (slice(2), slice(2, None))
    )


def test_only_the_versions_last_used_stay(tmp_path):
    kept = ArrayCache(tmp_path)
    first = kept.cached_arrays("name", lambda: 0, counting(0))
    for version in (1, 2, 3, 4):
        kept.cached_arrays("name", lambda version=version: version, counting(version))
    assert len(list(tmp_path.glob("*/*"))) == 3
    assert [x.shape for x in first] == [(0,), (0, 2)]
    assert kept.cached_arrays("name", lambda: 4, pytest.fail)[0].tolist() == [0, 1, 2, 3]


def source_folders():
    roots = [Path(package.__file__).parent for package in (reldl, reldl_connectors)]
    return sorted({file.parent for root in roots for file in root.rglob("*.py")})


def test_a_change_to_any_package_changes_the_code_digest(monkeypatch):
    monkeypatch.setattr(Path, "read_bytes", lambda _: b"")
    digests = {code_digest.__wrapped__()}
    for folder in source_folders():

        def edited(file, folder=folder):
            return b"edited" if file.parent == folder else b""

        monkeypatch.setattr(Path, "read_bytes", edited)
        digests.add(code_digest.__wrapped__())
    assert len(digests) == len(source_folders()) + 1


def test_what_other_code_cached_is_made_again(tmp_path, monkeypatch):
    ArrayCache(tmp_path).cached_arrays("name", tuple, counting(5))
    monkeypatch.setattr("reldl.data.snapshot.array_cache.code_digest", lambda: "another release")
    assert len(ArrayCache(tmp_path).cached_arrays("name", tuple, counting(2))[0]) == 2


def test_a_full_disk_is_an_error_and_leaves_nothing(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(reldl.Error, match="No space left"):
            ArrayCache(tmp_path).cached_arrays("name", tuple, counting(5))
    assert not list(tmp_path.iterdir())
    assert len(ArrayCache(tmp_path).cached_arrays("name", tuple, counting(5))[0]) == 5


def test_two_makers_of_one_array_both_get_it(tmp_path):
    def overtaken():
        ArrayCache(tmp_path).cached_arrays("name", tuple, counting(5))
        return counting(5)()

    assert ArrayCache(tmp_path).cached_arrays("name", tuple, overtaken)[0].tolist() == list(range(5))
    assert len(list(tmp_path.glob("*/*"))) == 1


def test_a_truncated_array_is_an_error(tmp_path):
    ArrayCache(tmp_path).cached_arrays("name", tuple, counting(5))
    next(tmp_path.glob("*/*/0")).write_bytes(b"12345678")
    with pytest.raises(reldl.Error, match="cut short"):
        ArrayCache(tmp_path).cached_arrays("name", tuple, counting(5))


def test_a_killed_process_s_scratch_is_swept_but_not_a_live_one(tmp_path):
    with ArrayCache(tmp_path).duckdb_settings():
        (live,) = tmp_path.iterdir()
        dead = shutil.copytree(live, live.with_name(f"{live.name}x"))
        for file in tmp_path.glob("*/*"):
            os.utime(file, (0, 0))
        ArrayCache(tmp_path).cached_arrays("name", tuple, counting(5))
        assert (live.exists(), dead.exists()) == (True, False)


def test_a_read_only_snapshot_works_and_keeps_nothing(tmp_path, monkeypatch):
    db = reldl.connect(shops.frames(50), schema=shops.SCHEMA, snapshot=tmp_path / "s")
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert graph_arrays(db) == graph_arrays(reldl.connect(shops.frames(50), schema=shops.SCHEMA))
    assert not list(tmp_path.glob("s/*/derived/*"))


def test_a_column_with_no_name_keeps_it(tmp_path):
    frame = pl.DataFrame({"a": [1, 2], "": [3, 4]})
    assert ArrayCache(tmp_path).cached_rows("t", frame, np.array([False, True])).equals(frame[1:])
