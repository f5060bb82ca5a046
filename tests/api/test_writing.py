import csv
import json
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st

from reldl.api.writing import write
from reldl.utils.errors import Error
from reldl_connectors import open_source, read_scores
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

    def place(self, name):
        return self.database.source if self.database else self.folder / f"{name}.{self.kind}"

    def write(self, frame, name="scores", **options):
        write(frame, self.place(name), name, **options)

    def read(self, name="scores"):
        return read_scores(self.place(name), name)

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
    batches = [scores(APRIL, {3: None}), scores(APRIL, {4: 0.4}), shuffled.clear(), shuffled]
    store.write(iter(batches), replace="cutoffs")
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
            store.write(scores(APRIL, {key: 0.9}), replace="cutoffs")
            assert not any(frame() is not None for frame in earlier[:-1])
            earlier.append(weakref.ref(frame := scores(MARCH, {key: 0.1})))
            yield frame

    store.write(batches())
    assert store.rows() == [(2, 0.1), (3, 0.1), (4, 0.1), (4, 0.9)]


def test_whole_cutoffs_are_replaced_on_request(store):
    store.write(scores(MARCH, {2**53 + 1: 0.1}))
    store.write(scores(APRIL, {2: 0.2, 3: 0.3}))
    store.write(scores(APRIL, {2: 0.9}).select("prediction", "cutoff", "id"), replace="cutoffs")
    store.write(scores(APRIL, {4: 0.4}).clear(), replace="cutoffs")
    assert store.rows() == [(2, 0.9), (2**53 + 1, 0.1)]


def test_a_write_replaces_only_the_rows_that_it_is_given(store):
    store.write(scores(MARCH, {2**53: 0.1, 2**53 + 1: 0.2, 3: 0.3}))
    store.write(scores(APRIL, {2**53: 0.4, 3: 0.5}))
    # Neither of these rows may take the other's key at its own cutoff.
    store.write(
        iter([pl.concat([scores(MARCH, {2**53: 0.6}), scores(APRIL, {3: 0.7})]), scores(APRIL, {4: 0.8})])
    )
    store.write(scores(MARCH, {3: 0.9}).select("prediction", "cutoff", "id"))
    store.write(scores(APRIL, {4: 0.0}).clear())
    assert store.rows() == [(3, 0.7), (3, 0.9), (4, 0.8), (2**53, 0.4), (2**53, 0.6), (2**53 + 1, 0.2)]


def test_a_key_is_every_column_before_the_cutoff_and_the_step(store):
    def forecast(*rows):
        frame = pl.DataFrame(rows, ["shop", "item", "step", "prediction"], orient="row")
        return frame.cast({"item": pl.Int64}).insert_column(2, pl.lit(MARCH).alias("cutoff"))

    others = [("K7", 1, 1, 0.1), ("k7 ", 1, 1, 0.1), ("ķ7", 1, 1, 0.1), ("k7", 2, 1, 0.1), ("k7", 1, 2, 0.1)]
    store.write(forecast(("k7", 1, 1, 0.1), ("k7", None, 1, 0.1), ("K7", None, 1, 0.1), *others))
    store.write(forecast(("k7", 1, 1, 0.9), ("k7", None, 1, 0.9)))
    stored = store.read().drop("cutoff").cast({"item": pl.Int64, "step": pl.Int64, "prediction": pl.Float64})
    assert stored.height == 8
    assert set(stored.filter(prediction=0.9).rows()) == {("k7", 1, 1, 0.9), ("k7", None, 1, 0.9)}


@pytest.mark.parametrize("key", [b"\x00\xff", date(2020, 2, 29), APRIL, Decimal("12.50"), 0.1, True, [1, 2]])
def test_keys_of_every_type_find_their_rows(store, key):
    for prediction in (0.1, 0.9):
        store.write(pl.DataFrame({"id": [key], "cutoff": MARCH, "prediction": prediction}))
    assert store.read()["prediction"].cast(pl.Float64).to_list() == [0.9]


def test_several_rows_of_one_key_are_replaced_together(store):
    for items in ([7, 8, 9], [5, 6]):
        store.write(scores(MARCH, {1: items}).explode("prediction"))
    assert store.rows() == [(1, 5), (1, 6)]


def test_the_cutoff_may_come_first_or_stand_alone(store):
    for predictions in ({1: 0.1, 2: 0.2}, {2: 0.9}):
        store.write(scores(MARCH, predictions).select("cutoff", "id", "prediction"))
        store.write(scores(MARCH, predictions).drop("id"), "totals")
    assert sorted(store.read()["prediction"].cast(pl.Float64)) == [0.1, 0.9]
    assert store.read("totals")["prediction"].cast(pl.Float64).to_list() == [0.9]


def test_a_key_that_is_in_doubt_is_refused(store):
    frame = scores(MARCH, {7: 0.1}).with_columns(model=1)
    with pytest.raises(Error, match=r'no key before .* replace="cutoffs"'):
        store.write(frame.select("cutoff", "prediction", "id"))
    store.write(frame)
    with pytest.raises(Error, match="has the key 'id', but these scores have 'model'"):
        store.write(frame.select("model", "cutoff", "id", "prediction"))
    if store.kind != "csv":
        with pytest.raises(Error, match="has exact numbers in the key 'id', but these scores have text"):
            store.write(frame.with_columns(id=pl.lit("007")))
    assert store.rows() == [(7, 0.1, 1)]


def test_pandas_and_arrow_frames(store):
    store.write(scores(MARCH, {1: 0.1, 2: 0.2}).to_pandas().set_index("id"))
    store.write([scores(MARCH, {2: float("nan")}).to_pandas(), scores(MARCH, {3: 0.3}).to_arrow()])
    assert store.rows() == [(1, 0.1), (2, None), (3, 0.3)]


def test_long_column_names_are_written_again_and_read_back(store):
    opening = "probability_Отменён покупателем до того, как посылка покинула наш склад в "
    frame = scores(MARCH, {1: 0.1}).with_columns(
        **{f"{opening}Твери": 0.25, f"{opening}Туле": 0.5, "x" * 70: 1.0}
    )
    for _ in range(2):
        store.write(frame)
    assert store.read().drop("cutoff").cast(pl.Float64).rows(named=True) == frame.drop("cutoff").rows(
        named=True
    )


@pytest.mark.parametrize("store", ["sqlite", "duckdb", "mariadb"], indirect=True)
def test_names_that_an_engine_would_confuse_are_refused(store):
    with pytest.raises(Error, match="both 'probability_Yes' and 'probability_yes'"):
        store.write(scores(MARCH, {1: 0.1}).with_columns(probability_Yes=0.5, probability_yes=0.5))


@pytest.mark.parametrize("store", ["sqlite", "postgresql", "mariadb"], indirect=True)
def test_an_archived_table_makes_room_for_a_new_one(store):
    store.write(scores(MARCH, {1: 0.1}), replace="cutoffs")
    store.database.run("ALTER TABLE scores RENAME TO archive")
    store.write(scores(APRIL, {2: 0.2}))
    assert (store.rows("archive"), store.rows()) == ([(1, 0.1)], [(2, 0.2)])


@pytest.mark.parametrize("store", ["postgresql"], indirect=True)
@pytest.mark.parametrize(
    ("keys", "identity"), [([1, 2], ("d", 1)), ([1, 1], ("f", 0)), (["k" * 9000], ("f", 0))]
)
def test_a_published_table_can_be_rewritten(store, keys, identity):
    store.database.run("CREATE PUBLICATION everything FOR ALL TABLES")
    for prediction in (0.1, 0.9):
        store.write(pl.DataFrame({"id": keys, "cutoff": MARCH, "prediction": prediction}))
    assert store.rows() == [(key, 0.9) for key in keys]
    primary_keys = "SELECT count(*) FROM pg_index WHERE indrelid = c.oid AND indisprimary"
    query = f"SELECT relreplident, ({primary_keys}) FROM pg_class c WHERE relname = 'scores'"
    assert store.database.run(query) == [identity]


def test_a_server_that_requires_primary_keys(mariadb_server):
    name = mariadb_server.create_database()
    mariadb_server.run(None, "SET GLOBAL innodb_force_primary_key = 1")
    try:
        write(scores(MARCH, {"k7": 0.1, "K7": 0.2}), mariadb_server.url(name), "scores")
    finally:
        mariadb_server.run(None, "SET GLOBAL innodb_force_primary_key = 0")
    assert mariadb_server.run(name, "SELECT * FROM scores") == [("k7", MARCH, 0.1), ("K7", MARCH, 0.2)]


def test_through_a_pooler(postgresql_server, pgbouncer_server):
    url = pgbouncer_server.url(postgresql_server.create_database())
    for prediction in (0.1, 0.2, 0.3):
        write(scores(MARCH, dict.fromkeys(range(20), prediction)), url, "scores")
    assert read_scores(url, "scores")["prediction"].to_list() == [0.3] * 20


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


def test_runs_at_the_same_time_all_land_and_leave_no_duplicates(store):
    frames = [scores(MARCH, dict.fromkeys([*range(500), own], 0.5)) for own in (1001, 1002, 1003)]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(store.write, frames))
    assert len(store.rows()) == 503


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


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.text("'-+=@ \t\r\n\",0.a#\ufeff", max_size=4), min_size=1, max_size=30, unique=True))
def test_keys_come_back_from_a_csv_as_they_were(tmp_path_factory, keys):
    file = tmp_path_factory.mktemp("csv") / "scores.csv"
    frame = scores(MARCH, dict.fromkeys(keys, 0.5)).rename({"id": "-id"})
    write(frame, file)
    write(frame[::2], file)
    assert sorted(read_scores(file)["-id"]) == sorted(keys)


@pytest.mark.parametrize("name", ["s.csv", "s.parquet"])
def test_an_empty_file_is_a_free_place(name, tmp_path):
    (tmp_path / name).touch()
    write(scores(MARCH, {1: 0.5}), tmp_path / name)
    assert read_scores(tmp_path / name).height == 1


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
        (scores(MARCH, {1: 0.5}).to_dicts(), "s.csv", None, "Polars, pandas or Arrow frame"),
        (scores(MARCH, {1: 0.5}).select("cutoff", "id"), "s.csv", None, "no key"),
        (scores(MARCH, {1: 0.5}).select("cutoff", "id"), "s.duckdb", "scores", "no key"),
        ([], "s.csv", None, "no frames"),
        (pl.Series([0.5]).to_pandas(), "s.csv", None, "Series"),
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


def test_a_score_comes_back_with_every_digit(store):
    store.write(scores(MARCH, {1: 1.25e-12}))
    assert float(store.read()["prediction"].item()) == 1.25e-12


def test_a_fraction_is_kept_or_refused_and_never_rounded(store):
    store.write(scores(MARCH, {1: 0}))
    store.write(scores(MARCH, {1: 2.0}))
    if store.kind in ("sqlite", *FILES):
        store.write(scores(MARCH, {1: 0.4}))
        assert store.rows() == [(1, 0.4)]
    else:
        with pytest.raises(Error, match="whole numbers in the column 'prediction'"):
            store.write(scores(MARCH, {1: 0.4}))
        assert store.rows() == [(1, 2)]


def test_a_column_that_began_without_values_can_be_filled(store):
    store.write(scores(MARCH, {1: 0.5}).with_columns(note=None))
    store.write(scores(MARCH, {1: 0.5}).with_columns(note=pl.lit("called")))
    assert store.rows() == [(1, 0.5, "called")]


@pytest.mark.parametrize(("first", "second"), [(7, 7.0), (7.0, 7)])
def test_a_csv_key_cannot_change_between_integers_and_floats(first, second, tmp_path):
    write(scores(MARCH, {first: 0.5}), tmp_path / "s.csv")
    with pytest.raises(Error, match="in the key 'id'"):
        write(scores(MARCH, {second: 0.5}), tmp_path / "s.csv")


def test_duckdb_stores_durations(tmp_path):
    write(scores(MARCH, {1: 0.5}).with_columns(age=timedelta(hours=3)), tmp_path / "s.duckdb", "scores")
    assert read_scores(tmp_path / "s.duckdb", "scores")["age"].to_list() == ["03:00:00"]


@pytest.mark.parametrize(("model", "key_type"), [("trees", pl.Int64), (1, pl.String), (1, pl.Int64)])
def test_a_rewrite_looks_for_its_cutoff_once_and_its_keys_in_the_index(
    model, key_type, tmp_path, monkeypatch
):
    monkeypatch.setattr("reldl_connectors.writers.alchemy._VALUES_PER_DELETE", 30)
    frame = scores(MARCH, dict.fromkeys(range(50), 0.5)).cast({"id": key_type})
    frame = frame.select(pl.lit(model).alias("model"), pl.all())
    engine = sa.create_engine(f"sqlite:///{tmp_path / 's.db'}", poolclass=sa.NullPool)
    write(frame, engine, "scores")
    looks = []
    plans = []

    @sa.event.listens_for(engine, "before_cursor_execute")
    def record(connection, cursor, statement, values, *_):
        if statement.startswith("SELECT EXISTS"):
            looks.append(statement)
        if statement.startswith("DELETE"):
            plans.append(str(cursor.execute(f"EXPLAIN QUERY PLAN {statement}", values).fetchall()))

    write(frame, engine, "scores")
    assert len(looks) == 1
    assert len(plans) == 5
    assert all("cutoff=? AND model=? AND id=?" in plan for plan in plans), plans
    assert read_scores(engine, "scores").height == 50
