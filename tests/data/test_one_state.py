import polars as pl
import pytest

import reldl

TASK = reldl.Task("SELECT id, secret > 5 FROM things", entity="things")
SCHEMA = {"things": {"ignore": ["secret"]}}


def write(folder, count):
    rows = pl.DataFrame({"id": range(count)}).with_columns(size=pl.col("id") % 7, secret=pl.col("id") % 11)
    rows.write_parquet(folder / "things.parquet")


@pytest.fixture(params=["memory", "disk"])
def db(request, tmp_path):
    (tmp_path / "source").mkdir()
    write(tmp_path / "source", 50)
    snapshot = tmp_path / "copy" if request.param == "disk" else None
    return reldl.connect(tmp_path / "source", schema=SCHEMA, snapshot=snapshot)


@pytest.mark.parametrize("has_stamp", [True, False])
def test_an_ignored_column_is_not_read_from_a_source_that_has_changed(db, tmp_path, has_stamp):
    assert db.snapshot().frames["things"].height == 50
    if not has_stamp:
        db._copy._stamp = None  # As on a server.
    write(tmp_path / "source", 80)
    with pytest.raises(reldl.Error, match=r"'secret' of table 'things'.*db\.refresh\(\)"):
        TASK.labels(db)
    assert db.snapshot().frames["things"].height == 50

    # The refresh brings the column along, so that a source that never rests can be used too.
    db.refresh()
    assert db.snapshot().frames["things"].height == 80
    write(tmp_path / "source", 90)
    assert TASK.labels(db).height == 80


@pytest.mark.parametrize("has_stamp", [True, False])
def test_an_ignored_column_is_added_while_the_source_is_unchanged(db, has_stamp):
    assert "secret" not in db.snapshot().frames["things"].columns
    if not has_stamp:
        db._copy._stamp = None
    assert TASK.labels(db).height == 50
