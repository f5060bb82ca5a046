"""Whatever reldl saves is saved whole, and only over an earlier file of the same kind."""

import errno
import os
import sqlite3
from contextlib import closing

import pytest

import reldl
from tests import shops

KINDS = ["model", "report", "schema"]


@pytest.fixture(scope="module")
def savers():
    model = reldl.fit(shops.database(300), shops.CHURN, model="trees")
    return {"model": model.save, "report": model.report, "schema": model.schema.save}


@pytest.fixture(params=KINDS)
def save(request, savers):
    return savers[request.param]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def test_no_other_file_is_replaced(save, savers, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.execute("CREATE TABLE t (id INT)")
    shops.frames(300)["products"].write_parquet(tmp_path / "products.parquet")
    (tmp_path / "churn.sql").write_text(shops.CHURN.sql)
    (tmp_path / "overrides.yaml").write_text("orders: {primary_key: order_id, time: placed_at}\n")
    (tmp_path / "index.html").write_text("<!doctype html>\n<title>Model of a ship</title>")
    (tmp_path / "link").symlink_to("shop.db")
    (tmp_path / "folder").mkdir()
    for kind, other in savers.items():
        if other != save:
            other(tmp_path / kind)
    before = contents(tmp_path)
    for path in list(tmp_path.iterdir()):
        with pytest.raises(reldl.Error, match=rf"Cannot save the .*{path.name}.*(left alone|a folder)"):
            save(path)
    assert contents(tmp_path) == before


def test_an_empty_or_earlier_file_is_replaced_and_keeps_its_permissions_and_links(save, tmp_path):
    (tmp_path / "file").touch(0o640)
    (tmp_path / "link").symlink_to("file")
    for _ in range(2):
        save(tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "file").stat().st_size > 500
    assert (tmp_path / "file").stat().st_mode & 0o777 == 0o640


def test_a_full_disk_leaves_the_old_file_and_no_draft(save, tmp_path, monkeypatch):
    def full(descriptor):
        os.ftruncate(descriptor, 10)
        raise OSError(errno.ENOSPC, "No space left on device")

    save(tmp_path / "file")
    before = contents(tmp_path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(reldl.Error, match="No space left"):
        save(tmp_path / "file")
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("typo/file", "folder that exists"),
        ("x" * 300, "too long"),
        (None, "Give the path"),
        ("s3://a/b", "not a URL"),
    ],
)
def test_a_bad_path_is_an_error(save, path, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(reldl.Error, match=message):
        save(path)
    assert not list(tmp_path.iterdir())
