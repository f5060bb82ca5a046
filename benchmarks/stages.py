"""Time everything that users call, on synthetic shops of several sizes and shapes.

    python -m benchmarks.stages [SHAPE ...]

Each shape runs in a fresh process, from a DuckDB file with no keys or clocks declared. It prints a
table of seconds, and the peak memory of the process that fits.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
from numba.core import event

import reldl
from reldl import synthetic

ROWS_A_CUSTOMER = 46
DAILY = (
    "SELECT customer_id, count(*) FROM orders WHERE placed_at >= $cutoff AND placed_at < $until GROUP BY 1"
)


def shop(rows: int) -> dict[str, pl.DataFrame]:
    return synthetic.shop(rows // ROWS_A_CUSTOMER)


def wide() -> dict[str, pl.DataFrame]:
    tables, random = shop(100_000), np.random.default_rng(0)
    for name in ("customers", "orders"):
        noise = random.normal(size=(500, tables[name].height))
        tables[name] = tables[name].with_columns(**{f"x{i}": x for i, x in enumerate(noise)})
    return tables


def many_tables() -> dict[str, pl.DataFrame]:
    tables = shop(100_000)
    visits = tables["visits"].drop("visit_id")
    return tables | {f"log{i}": visits.sample(fraction=0.3, seed=i) for i in range(100)}


def hub() -> dict[str, pl.DataFrame]:
    tables = shop(100_000)
    visits = tables["visits"].sample(1_000_000, with_replacement=True, seed=0)
    jitter = pl.duration(seconds=pl.int_range(pl.len()) % 3600)
    crawler = visits.with_columns(pl.col("visited_at") - jitter, customer_id=pl.lit(1, pl.Int64))
    return tables | {
        "visits": pl.concat([tables["visits"], crawler]).with_columns(visit_id=pl.int_range(pl.len()))
    }


def text() -> dict[str, pl.DataFrame]:
    tables, random = shop(1_000_000), np.random.default_rng(0)
    words = pl.Series(random.zipf(1.3, tables["orders"].height * 60) % 50_000).cast(pl.String) + "word"
    return tables | {"orders": tables["orders"].with_columns(note=words.reshape((-1, 60)).arr.join(" "))}


SHAPES = {
    "100k": partial(shop, 100_000),
    "1M": partial(shop, 1_000_000),
    "10M": partial(shop, 10_000_000),
    "wide": wide,
    "tables": many_tables,
    "hub": hub,
    "text": text,
}


def time_calls(folder: Path, layers: bool) -> dict[str, float]:
    from reldl.features.graph.build import graph_of

    found, file, compilations = {}, folder / "shop.duckdb", event.RecordingListener()
    event.register("numba:compile", compilations)

    @contextmanager
    def timed(stage: str, times: int = 1):
        started = time.perf_counter()
        yield
        found[stage] = (time.perf_counter() - started) / times

    with timed("import torch and PyG"):
        fit = partial(reldl.fit, progress=False)
    task = reldl.Task(synthetic.CHURN, entity="customers", horizon="30d")
    with timed("load Numba's cache, by a tiny fit"):
        fit(reldl.connect(shop(5000)), task)
    with timed("connect"):
        db = reldl.connect(file)
    with timed("copy and infer the schema"):
        snapshot = db.snapshot()
    with timed("labels"):
        task.labels(db)
    with timed("labels at 512 daily cutoffs"):
        reldl.Task(DAILY, entity="customers", horizon="1d").labels(db)
    with timed("audit"):
        db.audit()
    with timed("graph"):
        graph_of(snapshot)
    for name in ["auto", "trees", *(["sage", "rgcn", "hgt"] if layers else [])][::-1]:
        with timed(f"fit {name}"):
            model = fit(db, task, model=name)
    with timed("predict all, first"):
        scores = model.predict(db)
    with timed("predict all, again"):
        model.predict(db)
    with timed("predict one", 20):
        for key in scores["customer_id"].head(20):
            model.predict(db, [key])
    calls = {
        "aggregates of all": lambda: model.features(db),
        "explain": lambda: model.explain(db, scores["customer_id"][0]),
        "evaluate": lambda: repr(model.evaluate()),
        "report": lambda: model.report(folder / "report.html"),
        "save": lambda: model.save(folder / "model"),
        "load": lambda: reldl.load(folder / "model"),
        "write": lambda: reldl.write(scores, f"sqlite:///{folder / 'scores.sqlite'}", "scores"),
    }
    for stage, call in calls.items():
        with timed(stage):
            call()
    found["kernels compiled"] = len(compilations.buffer) // 2
    found["peak GB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    with timed("reldl predict"):
        options = ["--at", str(scores["cutoff"][0]), "--output", folder / "scores.parquet"]
        subprocess.run(
            [sys.executable, "-m", "reldl", "predict", folder / "model", file, *options],
            check=True,
            capture_output=True,
        )
    return found


def write_duckdb(tables: dict[str, pl.DataFrame], file: Path) -> None:
    with duckdb.connect(file) as connection:
        for name, frame in tables.items():
            connection.from_arrow(frame.to_arrow()).create(name)


def run(shape: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        write_duckdb(SHAPES[shape](), Path(folder, "shop.duckdb"))
        command = [sys.executable, "-m", "benchmarks.stages", shape, "--folder", folder]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    cli.add_argument("shapes", nargs="*", default=list(SHAPES), help=", ".join(SHAPES))
    cli.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    args = cli.parse_args()
    warnings.simplefilter("ignore")
    if args.folder:
        print(json.dumps(time_calls(args.folder, layers=args.shapes[0] in ("100k", "1M"))))
        return
    table = {shape: run(shape) for shape in args.shapes}
    print("| Seconds |", " | ".join(table), "|")
    for stage in dict.fromkeys(stage for found in table.values() for stage in found):
        print(
            f"| {stage} |", " | ".join(f"{x[stage]:.3g}" if stage in x else "" for x in table.values()), "|"
        )


if __name__ == "__main__":
    main()
