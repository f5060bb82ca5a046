import csv
import json
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path

import polars as pl
import pytest

from reldl.errors import Error
from reldl.writing import write
from reldl_connectors import open_source
from tests.connectors.support import ENGINES, Database, create

MARCH, APRIL = datetime(2024, 3, 1), datetime(2024, 4, 1, 0, 0, 0, 5)
DATABASES = [*ENGINES, "postgresql engine", "mariadb engine"]
FILES = ["parquet", "csv"]


def scores(cutoff, predictions):
    return pl.DataFrame({"id": predictions.keys(), "cutoff": cutoff, "prediction": predictions.values()})


@dataclass
class Store:
    """A database or a folder that holds the user's table `customers`."""

    kind: str
    folder: Path
    database: Database | None

    def write(self, frame, name="scores"):
        if self.database:
            write(frame, self.database.source, name)
        else:
            write(frame, self.folder / f"{name}.{self.kind}")

    def rows(self, name="scores"):
        """Without the cutoff, which each destination spells in its own way."""
        if self.database:
            rows = self.database.run('SELECT * FROM "{}"'.format(name.replace('"', '""')))
        else:
            rows = getattr(pl, f"read_{self.kind}")(self.folder / f"{name}.{self.kind}").rows()
        return sorted((row[0], *row[2:]) for row in rows)


@pytest.fixture(params=ENGINES + FILES)
def store(request, tmp_path):
    kind = request.param
    if kind in FILES:
        getattr(scores(MARCH, {1: 0.5}), f"write_{kind}")(tmp_path / f"customers.{kind}")
        return Store(kind, tmp_path, None)
    database = create(kind, request, tmp_path)
    database.run(
        "CREATE TABLE customers (id INT, cutoff TIMESTAMP, prediction FLOAT)",
        "INSERT INTO customers VALUES (1, '2024-03-01', 0.5)",
    )
    if kind.endswith("engine"):
        database.source = database.source.execution_options(isolation_level="AUTOCOMMIT")
    return Store(kind, tmp_path, database)


def test_batches_are_written_as_one_frame_would_be(store):
    store.write(pl.concat([scores(MARCH, {1: 0.1}), scores(APRIL, {2: 0.2})]))
    shuffled = scores(APRIL, {5: 0.5}).select("prediction", "cutoff", "id")
    store.write(iter([scores(APRIL, {3: None}), scores(APRIL, {4: 0.4}), shuffled.clear(), shuffled]))
    assert store.rows() == [(1, 0.1), (3, None), (4, 0.4), (5, 0.5)]


def test_an_error_among_the_batches_arrives_unchanged_and_changes_nothing(
    store, monkeypatch, tmp_path_factory
):
    def failing():
        yield scores(MARCH, {2: 0.2})
        raise ZeroDivisionError

    store.write(scores(MARCH, {1: 0.1}))
    monkeypatch.setattr("tempfile.tempdir", str(spare := tmp_path_factory.mktemp("spare")))
    with pytest.raises(ZeroDivisionError):
        store.write(failing())
    assert (store.rows(), list(spare.iterdir())) == ([(1, 0.1)], [])


def test_batches_may_use_their_destination_and_are_not_kept_in_memory(store):
    def batches():
        earlier = []
        for key in (2, 3, 4):
            assert store.rows("customers") == [(1, 0.5)]
            store.write(scores(APRIL, {key: 0.9}))
            assert not any(frame() is not None for frame in earlier[:-1])
            earlier.append(weakref.ref(frame := scores(MARCH, {key: 0.1})))
            yield frame

    store.write(batches())
    assert store.rows() == [(2, 0.1), (3, 0.1), (4, 0.1), (4, 0.9)]


def test_a_rerun_replaces_its_own_cutoff_only(store):
    store.write(scores(MARCH, {2**53 + 1: 0.1}))
    store.write(scores(APRIL, {2: 0.2, 3: 0.3}))
    store.write(scores(APRIL, {2: 0.9}).select("prediction", "cutoff", "id"))
    store.write(scores(APRIL, {4: 0.4}).clear())
    assert store.rows() == [(2, 0.9), (2**53 + 1, 0.1)]


def test_scores_are_never_an_input(store):
    store.write(scores(MARCH, {1: 0.1}))
    catalog = open_source(store.database.source if store.database else store.folder).catalog()
    assert (list(catalog.tables), catalog.skipped) == (["customers"], {})


def test_what_reldl_did_not_create_is_left_alone(store):
    with pytest.raises(Error, match="reldl did not create it"):
        store.write(scores(MARCH, {2: 0.1}), "customers")
    assert store.rows("customers") == [(1, 0.5)]


@pytest.mark.parametrize("store", ["sqlite", "duckdb"], indirect=True)
def test_nor_is_it_reached_in_another_case(store):
    with pytest.raises(Error, match="reldl did not create it"):
        store.write(scores(MARCH, {2: 0.1}), "CUSTOMERS")


def test_other_columns_are_refused(store):
    store.write(scores(MARCH, {1: 0.1}))
    with pytest.raises(Error, match=r"has the columns .* but these scores have .*'model'"):
        store.write(scores(MARCH, {1: 0.2}).with_columns(model=2))
    assert store.rows() == [(1, 0.1)]


def test_odd_names_and_values(store):
    text = "'; DROP TABLE customers; -- 😀 %s \\"
    for name in ["sales.orders", "Order Details", 'a"b%:', "%(x)s `?"]:
        for _ in range(2):
            store.write(scores(MARCH, {text: 0.1}).rename({"id": name}), name)
        assert store.rows(name) == [(text, 0.1)]


def test_lists_labels_and_missing_predictions(store):
    frame = scores(MARCH, {1: [7, 8]}).with_columns(pl.lit("a", pl.Categorical).alias("best"), p=float("nan"))
    store.write(frame)
    [(_, ranking, *rest)] = store.rows()
    assert (json.loads(ranking) if isinstance(ranking, str) else ranking, rest) == ([7, 8], ["a", None])


@pytest.mark.parametrize("store", DATABASES, indirect=True)
def test_a_write_that_fails_halfway_keeps_the_old_scores(store):
    store.write(scores(MARCH, {1: 0.1}))
    store.database.run("CREATE UNIQUE INDEX once ON scores (id)")
    with pytest.raises(Error, match="Cannot write table 'scores'"):
        store.write(pl.DataFrame({"id": [*range(2, 10_003), 2], "cutoff": MARCH, "prediction": 0.2}))
    assert store.rows() == [(1, 0.1)]


@pytest.mark.parametrize("store", FILES, indirect=True)
def test_an_interrupted_file_keeps_the_old_scores(store, monkeypatch):
    def interrupt(frame, path, **options):
        path.write_text("half")
        raise KeyboardInterrupt

    store.write(scores(MARCH, {1: 0.1}))
    before = set(store.folder.iterdir())
    monkeypatch.setattr(pl.LazyFrame, f"sink_{store.kind}", interrupt)
    with pytest.raises(KeyboardInterrupt):
        store.write(scores(MARCH, {1: 0.2}))
    assert (store.rows(), set(store.folder.iterdir())) == ([(1, 0.1)], before)


@pytest.mark.parametrize("store", ["sqlite", "postgresql", "mariadb"], indirect=True)
def test_runs_at_the_same_time_leave_no_duplicates(store):
    frame = scores(MARCH, dict.fromkeys(range(500), 0.5))
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(store.write, [frame] * 3))
    assert len(store.rows()) == 500


@pytest.mark.parametrize("store", ["duckdb", "postgresql", "mariadb"], indirect=True)
def test_another_namespace_and_a_cutoff_with_a_zone(store):
    namespace = f"out_{store.kind}"
    store.database.run(f"CREATE SCHEMA {namespace}")
    evening = datetime(2024, 2, 29, 19, tzinfo=timezone(timedelta(hours=-5)))
    for cutoff in (MARCH, evening):
        write(scores(cutoff, {1: 0.5}), store.database.source, "customers", namespace=namespace)
    assert store.database.run(f"SELECT * FROM {namespace}.customers") == [(1, MARCH, 0.5)]


@pytest.mark.parametrize(("name", "signature"), [("new.sqlite", b"SQLite"), ("new.duckdb", b"DUCK")])
def test_a_new_database_file_is_created(name, signature, tmp_path):
    write(scores(MARCH, {1: 0.5}), tmp_path / name, "scores")
    assert signature in (tmp_path / name).read_bytes()[:16]


def test_formulas_stay_text_in_csv(tmp_path):
    frame = scores(MARCH, {"=1+1": -0.5, "@SUM(A1)": 1.0, " +x": 1.0, "-2+3": 1.0, "-5": 1.0})
    write(frame.rename({"id": "=id"}), tmp_path / "scores.csv")
    write(scores(APRIL, {"007": 1.0}).rename({"id": "=id"}), tmp_path / "scores.csv")
    rows = list(csv.reader((tmp_path / "scores.csv").read_text().splitlines()))
    assert [row[0] for row in rows] == ["'=id", "'=1+1", "'@SUM(A1)", "' +x", "'-2+3", "-5", "007"]
    assert rows[1][1:] == ["2024-03-01 00:00:00", "-0.5"]


def test_a_leftover_marker_claims_no_other_file(tmp_path):
    write(scores(MARCH, {1: 0.5}), tmp_path / "t.csv")
    (tmp_path / "t.csv").write_text("id,name\n1,Ann\n")
    assert list(open_source(tmp_path).catalog().tables) == ["t"]
    with pytest.raises(Error, match="reldl did not create it"):
        write(scores(MARCH, {1: 0.5}), tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("frame", "name", "table", "message"),
    [
        (scores(MARCH, {1: 0.5}).drop("cutoff"), "s.csv", None, "column 'cutoff'"),
        (scores(MARCH, {1: 0.5}).to_pandas(), "s.csv", None, "Polars frame"),
        ([], "s.csv", None, "no frames"),
        (7, "s.csv", None, "got a int"),
        ([scores(MARCH, {1: 0.5}), None], "s.db", "scores", "got a NoneType"),
        ([scores(MARCH, {1: 0.5}), scores(MARCH, {"a": 0.5})], "s.db", "scores", "differ in column 'id'"),
        ([scores(MARCH, {1: 0.5}), scores(MARCH, {2: 0.5}).with_columns(x=1)], "s.csv", None, "column 'x'"),
        (scores(MARCH, {1: 0.5}), "s.db", None, "Name the table"),
        (scores(MARCH, {1: 0.5}), "s.xlsx", None, "must end in"),
        (scores(MARCH, {1: 0.5}), "typo/s.db", "scores", "no file or folder at .*typo"),
    ],
)
def test_bad_arguments_create_nothing(frame, name, table, message, tmp_path):
    with pytest.raises(Error, match=message):
        write(frame, tmp_path / name, table)
    assert not list(tmp_path.iterdir())
