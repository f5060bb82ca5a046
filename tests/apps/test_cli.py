import json
import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
import sqlalchemy as sa
from polars.testing import assert_frame_equal

import reldl
from reldl import synthetic
from reldl.apps.cli import main
from tests import shops
from tests.servers import PASSWORD


@pytest.fixture
def run(capsys):
    def run(*arguments, code=0):
        assert main([*map(str, arguments), "--json"]) == code, capsys.readouterr().err
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder with a shop whose data ends with 2023, a task and a fitted model."""
    home = tmp_path_factory.mktemp("cli")
    (home / "shop").mkdir()
    for name, frame in shops.frames(300).items():
        frame.write_parquet(home / "shop" / f"{name}.parquet")
    (home / "churn.sql").write_text(f"-- entity: customers\n-- horizon: 30d{synthetic.CHURN}")
    arguments = ["fit", home / "shop", home / "churn.sql", "-o", home / "m", "--model", "trees", "--seed", 3]
    assert main([*map(str, arguments), "--time-budget", "10min"]) == 0
    return home


@pytest.fixture(autouse=True)
def at_home(home, monkeypatch):
    monkeypatch.chdir(home)


def test_inspect_saves_a_schema_that_can_be_passed_back(run, tmp_path):
    found = run("inspect", "shop", "churn.sql", "-o", schema := tmp_path / "schema.yaml")
    assert found["schema"]["orders"]["time"] == "placed_at"
    assert found["rows"]["customers"] == 300
    schema.write_text("products: {ignore: [price]}")
    assert run("inspect", "shop", "--schema", schema)["schema"]["products"]["ignore"] == ["price"]


def test_fit_passes_on_its_checkpoint_and_workers(run, tmp_path):
    fit = "fit", "shop", "churn.sql", "-o", tmp_path / "m", "--model", "trees"
    run(*fit, "--checkpoint", tmp_path / "work")
    assert list((tmp_path / "work").glob("*/trees-*"))
    assert "`workers` is 0" in run(*fit, "--workers", 0, code=1)["error"]
    predict = "predict", "m", "shop", "--at", "2023-12-01", "-o", tmp_path / "s.csv"
    assert "`workers` is 0" in run(*predict, "--workers", 0, code=1)["error"]


def test_predict_streams_and_measures_drift_on_a_sample(run, tmp_path, monkeypatch):
    predict = "predict", "m", "shop", "--at", "2023-12-01", "-o"
    count = run(*predict, tmp_path / "whole.csv")["count"]
    monkeypatch.setattr("reldl.api.request._CHUNK", 7)
    monkeypatch.setattr("reldl.inspection.monitoring.score_sample._MOST_ROWS", count // 3)
    streamed = run(*predict, tmp_path / "streamed.csv")
    assert_frame_equal(pl.read_csv(tmp_path / "streamed.csv"), pl.read_csv(tmp_path / "whole.csv"))
    assert streamed["count"] == count
    assert [x["rows"] for x in streamed["drift"] if not x["table"]] == [len(range(0, count, 4))]


def test_a_snapshot_is_kept_where_asked(run, tmp_path):
    assert run("labels", "shop", "churn.sql", "--snapshot", tmp_path / "s") == run(
        "labels", "shop", "churn.sql"
    )
    assert list((tmp_path / "s").iterdir())
    assert (
        "'order'"
        in run("inspect", "shop", "--snapshot", tmp_path / "s", "--append-only", "order", code=1)["error"]
    )


def test_labels(run, tmp_path):
    found = run("labels", "shop", "churn.sql", "-o", tmp_path / "labels.parquet")
    expected = shops.CHURN.labels(shops.database(300))
    assert pl.read_parquet(tmp_path / "labels.parquet").equals(expected)
    assert found["splits"][2]["mean"] == pytest.approx(expected.filter(split="test")["label"].mean())
    assert run("labels", "shop", "churn.sql", "--timezone", "Asia/Tokyo")["splits"] != found["splits"]


def test_evaluate(run, capsys):
    expected = reldl.load("m").evaluate("val")
    assert run("evaluate", "m", "--split", "val")["metrics"] == dict(expected)
    assert main(["evaluate", "m", "shop", "--split", "val", "--by", "region"]) == 0
    printed = capsys.readouterr().out
    assert printed.startswith(repr(expected).splitlines()[0]) and "\nregion " in printed


@pytest.mark.parametrize("name", ["scores.parquet", "scores.csv", "scores.sqlite", "scores.duckdb"])
def test_stored_scores_are_compared_with_what_happened(run, name, tmp_path):
    place = [tmp_path / name, "--table", 'Churn "scores": 100%; DROP']
    written = run("predict", "m", "shop", "--at", "2023-12-01", "-o", *place)
    found = run("evaluate", "m", "shop", "--scores", *place)
    assert found["count"] == written["count"]
    assert found["metrics"]["auroc"] == pytest.approx(run("evaluate", "m")["by_cutoff"][-1]["auroc"])


@pytest.mark.parametrize(
    "keys",
    [
        pl.format(
            "{}k{}",
            pl.when(pl.col("customer_id") % 2 == 0).then(pl.lit("-")).otherwise(pl.lit("'+")),
            "customer_id",
        ),
        pl.col("customer_id").cast(pl.String).cast(pl.Binary),
        pl.col("customer_id") / 2,
    ],
    ids=["formulas", "binary", "floats"],
)
def test_keys_come_back_from_a_csv(run, keys, tmp_path):
    (shop := tmp_path / "shop").mkdir()
    for name, frame in shops.frames(300).items():
        frame = frame.with_columns(customer_id=keys) if "customer_id" in frame else frame
        frame.write_parquet(shop / f"{name}.parquet")
    written = run("predict", "m", shop, "--at", "2023-12-01", "-o", tmp_path / "scores.csv")
    assert run("evaluate", "m", shop, "--scores", tmp_path / "scores.csv")["count"] == written["count"]


def test_predict_replaces_the_whole_of_its_cutoff(run, tmp_path):
    gone = pl.DataFrame(
        {"customer_id": -1, "cutoff": [datetime(2023, 11, 1), datetime(2023, 12, 1)], "prediction": 0.5}
    )
    reldl.write(gone, tmp_path / "scores.parquet")
    run("predict", "m", "shop", "--at", "2023-12-01", "-o", tmp_path / "scores.parquet")
    assert pl.read_parquet(tmp_path / "scores.parquet").filter(customer_id=-1).equals(gone[:1])


@pytest.mark.parametrize(
    "command",
    [
        "fit shop churn.sql",
        "inspect shop",
        "report m",
        "labels shop churn.sql",
        "predict m shop --at 2023-12-01",
    ],
)
def test_no_command_replaces_its_source(run, command, home):
    before = (home / "shop" / "orders.parquet").read_bytes()
    assert "left alone" in run(*command.split(), "-o", "shop/orders.parquet", code=1)["error"]
    assert (home / "shop" / "orders.parquet").read_bytes() == before


def test_a_text_file_in_another_encoding(run, tmp_path):
    (tmp_path / "cafés.csv").write_text("id,qualité\n1,médiocre\n2,bonne\n", "cp1252")
    assert "encoding" in run("inspect", tmp_path, code=1)["error"]
    assert "qualité" in run("inspect", tmp_path, "--encoding", "cp1252")["schema"]["cafés"]["types"]


def test_report(run, tmp_path):
    run("report", "m", "-o", tmp_path / "report.html")
    assert "max(placed_at) &lt; $cutoff" in (tmp_path / "report.html").read_text()


def test_a_feed_that_stopped_a_week_ago_fails_the_job(run, tmp_path):
    predict = ["predict", "m", "shop", "-o", tmp_path / "scores.parquet"]
    assert "'orders' has had no row since 2023-12-31" in run(*predict, code=3)["error"]
    assert "'orders'" in run(*predict, "--at", "2024-01-08", code=3)["error"]
    assert not list(tmp_path.iterdir())
    allowed = [x for name in shops.TABLES for x in ("--allow-stalled", name)]
    assert "no entity to score" in run(*predict, *allowed, code=1)["error"]
    assert "stalled" in str(run(*predict, "--at", "2024-01-08", *allowed)["warnings"])


def test_new_values_under_the_same_names_are_read_and_their_drift_is_reported(run, tmp_path):
    scores = []
    for damaged in (pl.col("damaged"), pl.col("item_id") % 10 > 0):
        (shop := tmp_path / "shop").mkdir(exist_ok=True)
        for name, frame in shops.frames(300).items():
            frame = frame.with_columns(damaged=damaged) if name == "order_items" else frame
            frame.write_parquet(shop / f"{name}.parquet")
        found = run("predict", "m", shop, "--at", "2024-01-01", "-o", shop / "scores.parquet")
        scores.append(pl.read_parquet(shop / "scores.parquet")["prediction"].mean())
    assert scores[1] > scores[0] + 0.1
    assert "order_items.damaged has drifted" in str(found["warnings"])


def test_rows_without_time_are_scored_as_in_python(run, tmp_path):
    (task := tmp_path / "task.sql").write_text("-- entity: parts\nSELECT id, price > 30 FROM parts")
    parts = pl.DataFrame({"id": range(200), "size": [x % 7 for x in range(200)]})
    source = tmp_path / "parts.parquet"
    parts.with_columns(price=10 * pl.col("size") + 3 * (pl.col("id") % 11)).write_parquet(source)
    run("fit", source, task, "-o", tmp_path / "m", "--model", "trees")
    run("predict", tmp_path / "m", source, "--at", "2024-05-01", "-o", tmp_path / "scores.parquet")
    expected = reldl.load(tmp_path / "m").predict(reldl.connect(source))
    assert pl.read_parquet(tmp_path / "scores.parquet").equals(
        expected.with_columns(cutoff=datetime(2024, 5, 1))
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("inspect shpo.sqlite", "shpo.sqlite"),
        ("labels shop nothing.sql", "Cannot read the task file"),
        ("fit shop churn.sql -o nowhere/m", "folder that exists"),
        ("fit shop churn.sql -o other --model forest", "Unknown model 'forest'"),
        ("evaluate churn.sql", "not a reldl model"),
        ("evaluate m --by region", "need the database"),
        ("evaluate m shop --scores churn.sql", "Name a SQLite, DuckDB, Parquet or CSV file"),
        ("predict m shop -o x.csv --at today", "Cannot read 'today'"),
        ("predict m shop -o x.csv --allow-stalled order", "Did you mean 'orders'"),
    ],
)
def test_bad_input_is_one_line_and_creates_nothing(arguments, message, home, capsys):
    before = set(home.iterdir())
    assert main(arguments.split()) == 1
    printed = capsys.readouterr()
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert message in printed.err
    assert set(home.iterdir()) == before


@pytest.mark.parametrize(("error", "code"), [(MemoryError(), 4), (KeyboardInterrupt(), 130)])
def test_other_failures_have_codes_and_no_traceback(error, code, monkeypatch, capsys):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(reldl, "connect", fail)
    assert main(["inspect", "shop"]) == code
    assert "Traceback" not in capsys.readouterr().err
    main(["inspect", "shop", "--debug"])
    assert "Traceback" in capsys.readouterr().err


@pytest.mark.parametrize("url", ["postgresql://me:hunter2@db/shop", "postgresql://db/shop?password=hunter2"])
@pytest.mark.parametrize(
    "arguments",
    ["{}", "report m -o r {}", "predict {} m -o x.csv --json --debug", "labels shop {}", "inspect env:NO"],
)
def test_a_url_in_the_wrong_place_keeps_its_password(url, arguments, capsys):
    with pytest.raises(SystemExit, match=r"[12]"):
        sys.exit(main(arguments.format(url).split()))
    printed = capsys.readouterr()
    assert "error" in printed.err
    assert "hunter2" not in printed.out + printed.err


def test_help_loads_no_torch_or_polars():
    command = [sys.executable, "-X", "importtime", "-m", "reldl", "predict", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--allow-stalled" in done.stdout
    assert "torch" not in done.stderr and "polars" not in done.stderr


def load(engine, start, end, today):
    """Add the rows from `start` to `end` of a shop whose data ends today."""
    shift = pl.selectors.datetime() + (today - datetime(2024, 1, 1))
    tables = {name: frame.with_columns(shift) for name, frame in shops.frames(300).items()}
    tables["customers"] = tables["customers"].filter(pl.col("signed_up_at").is_between(start, end, "left"))
    tables["orders"] = tables["orders"].filter(pl.col("placed_at").is_between(start, end, "left"))
    tables["order_items"] = tables["order_items"].join(tables["orders"], on="order_id", how="semi")
    types = {pl.Int64: sa.BigInteger, pl.Float64: sa.Double, pl.String: sa.Text, pl.Boolean: sa.Boolean}
    with engine.begin() as connection:
        for name, frame in tables.items():
            columns = [sa.Column(x.name, types.get(x.dtype, sa.DateTime)) for x in frame]
            table = sa.Table(name, sa.MetaData(), *columns)
            table.create(connection, checkfirst=True)
            if name != "products" or start == datetime.min:
                connection.execute(table.insert(), frame.to_dicts())
    return tables


@pytest.mark.slow
def test_the_nightly_job(postgresql_server, run, tmp_path, monkeypatch):
    server, name = postgresql_server, postgresql_server.create_database()
    monkeypatch.setenv("SHOP_URL", server.url(name))
    today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0, tzinfo=None)
    model, last_month = tmp_path / "churn.reldl", today - timedelta(30)
    predict = ["predict", model, "env:SHOP_URL", "--output", "env:SHOP_URL", "--table", "churn_scores"]

    load(server.engine(name), datetime.min, last_month, today)
    assert run("fit", "env:SHOP_URL", "churn.sql", "-o", model)["evaluation"]["metrics"]["auroc"] > 0.7
    earlier = run(*predict, "--at", last_month - timedelta(1))["count"]
    assert "'orders'" in run(*predict, code=3)["error"]

    added = load(server.engine(name), last_month, today, today)
    # Once as cron would run it, and once more.
    command = [sys.executable, "-m", "reldl", *map(str, predict)]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"TZ": "Pacific/Auckland"}
    )
    active = sorted(set(added["orders"]["customer_id"]))
    assert (done.returncode, done.stdout) == (0, f"Wrote {len(active)} scores at {today.date()}\n")
    assert all(line.startswith("reldl: warning: ") for line in done.stderr.splitlines())
    first = server.run(name, "SELECT * FROM churn_scores ORDER BY cutoff, customer_id")
    run(*predict)
    assert server.run(name, "SELECT * FROM churn_scores ORDER BY cutoff, customer_id") == first

    assert [(key, cutoff) for key, cutoff, _ in first[earlier:]] == [(key, today) for key in active]
    newcomers = [score for key, _, score in first if key in added["customers"]["customer_id"]]
    assert len(set(newcomers)) == len(newcomers) > 5 and all(0 < x < 1 for x in newcomers)
    assert "churn_scores" not in run("inspect", "env:SHOP_URL")["schema"]
    review = run(
        "evaluate", model, "env:SHOP_URL", "--scores", "env:SHOP_URL", "--table", "churn_scores", code=0
    )
    assert review["count"] == earlier

    monkeypatch.setenv("SHOP_URL", server.url(name, password="hunter2"))
    refused = json.dumps(run(*predict, code=1))
    assert "authentication failed" in refused and "hunter2" not in refused
    assert PASSWORD.encode() not in model.read_bytes()
