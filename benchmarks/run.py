"""Fit and score the tasks of a benchmark folder, and print one JSON line for each run.

    python -m benchmarks.run FOLDER [TASK ...] [--model auto] [--seeds 0 1 2]

FOLDER holds one Parquet file a table, a `dataset.json` with `tables` (a reldl schema) and `tasks`,
and for each task `tasks/NAME.sql` and `tasks/NAME.labels.parquet`, whose cutoffs are used.
Times run from the files to the test scores, without imports, with the label SQL included.
"""

import argparse
import json
import resource
import sqlite3
import tempfile
import time
import warnings
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl

import reldl
from reldl.api.fit import fit
from reldl.task.kinds import task_kind


def stored_labels(folder: Path, name: str) -> pl.DataFrame:
    return pl.read_parquet(folder / "tasks" / f"{name}.labels.parquet")


def read_task(folder: Path, name: str, metric: str | None, **options: int) -> reldl.Task:
    cutoffs = dict(stored_labels(folder, name).group_by("split").agg(pl.col("cutoff").unique()).rows())
    return reldl.Task.from_file(folder / "tasks" / f"{name}.sql", cutoffs=cutoffs, metric=metric, **options)


def to_sqlite(folder: Path, tables: dict, file: Path) -> str:
    """Load the tables into SQLite with their keys declared and their times as text."""
    with closing(sqlite3.connect(file)) as connection, connection:
        for name, table in tables.items():
            frame = pl.read_parquet(folder / f"{name}.parquet").drop(table.get("ignore", []))
            types = {pl.Int64: "INTEGER", pl.Float64: "REAL", pl.Datetime: "TIMESTAMP", pl.Boolean: "BOOLEAN"}
            parts = [f'"{x.name}" {types.get(x.dtype.base_type(), "TEXT")}' for x in frame]
            parts += [f'PRIMARY KEY ("{table["primary_key"]}")'] * bool(table["primary_key"])
            parts += [f'FOREIGN KEY ("{x}") REFERENCES "{to}"' for x, to in table["foreign_keys"].items()]
            connection.execute(f'CREATE TABLE "{name}" ({", ".join(parts)})')
            rows = frame.with_columns(pl.selectors.datetime().dt.to_string("iso")).iter_rows()
            connection.executemany(f'INSERT INTO "{name}" VALUES ({", ".join("?" * frame.width)})', rows)
    return f"sqlite:///{file}"


def frozen_scores(model: reldl.Model, folder: Path, tables: dict, test: pl.DataFrame, freeze: str) -> float:
    """The test metric when every row from the start of the test period on is hidden."""
    frames = {name: pl.read_parquet(folder / f"{name}.parquet") for name in tables}
    for name, table in tables.items():
        if table["time"]:
            frames[name] = frames[name].filter(pl.col(table["time"]) < pl.lit(freeze).str.to_datetime())
    predicted = model.predict(reldl.connect(frames), test.select("entity", "cutoff"))["prediction"]
    truth = test["label"].cast(pl.Float64).to_numpy()
    return task_kind(model.kind).measure(truth, predicted.to_numpy())[model.task.metric or "auroc"]


def run(args: argparse.Namespace, spec: dict, name: str, seed: int, url: str | None) -> dict:
    about = spec["tasks"][name]
    metric = about.get("metric", {"binary": "auroc", "ranking": "map"}.get(about["kind"], "mae"))
    options = {"k": about["k"]} if "k" in about else {}
    task = read_task(args.folder, name, None if args.default_metric else metric, **options)

    started, cpu_started = time.perf_counter(), time.process_time()
    db = reldl.connect(url) if url else reldl.connect(args.folder, schema=spec["tables"])
    model = fit(db, task, model=args.model, seed=seed, device=args.device, progress=False)
    # Published figures count every stored label, also of entities that did not yet exist at the cutoff.
    test = model.evaluate().overall
    total, cpu = time.perf_counter() - started, time.process_time() - cpu_started

    result = {
        "peer": f"reldl-{args.model}",
        "task": f"{args.folder.name}/{name}",
        "seed": seed,
        "metric": metric,
    }
    val = model.evaluate("val").overall
    result |= {"val": val[metric], "test": test[metric], "test_scored": model.evaluate()[metric]}
    result |= {f"val_{other}": metrics[metric] for other, metrics in val.others.items()}
    result |= {f"test_{other}": metrics[metric] for other, metrics in test.others.items()}
    if "calibration_error" in test:
        result["calibration_error"] = test["calibration_error"]
    if (curve := model.history.filter(part="network")).height:
        result["train_seeds_per_s"] = curve["examples"][-1] / curve["seconds"][-1]
    stored = stored_labels(args.folder, name)
    held_out = stored.filter(split="test")
    started = time.perf_counter()
    model.predict(db, held_out.select("entity", "cutoff"))
    result["predict_seeds_per_s"] = held_out.height / (time.perf_counter() - started)
    result |= {
        "total_s": total,
        "cpu_s": cpu,
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }
    result["labels_match"] = same_labels(task.labels(db), stored)
    if args.model == "auto":
        result["gain_low"], result["gain_high"] = gain_over_best_part(model, metric)
    if args.frozen and model.kind != "ranking":
        result["test_frozen"] = frozen_scores(model, args.folder, spec["tables"], held_out, about["test"])
    return result


def gain_over_best_part(model: reldl.Model, metric: str) -> list[float]:
    """A 95% interval, over resampled test labels, of how much the blend beats the better of its parts."""
    test, sign = model._fitted.holdouts["test"], -1 if metric in task_kind(model.kind).lower_is_better else 1

    def score(name: str, rows: np.ndarray | slice) -> float:
        return sign * task_kind(model.kind).measure(test.labels[rows], test.predictions[name][rows])[metric]

    best = max(("network", "trees"), key=lambda part: score(part, slice(None)))
    draws = np.random.default_rng(0).integers(len(test.labels), size=(100, len(test.labels)))
    return np.quantile([score("model", x) - score(best, x) for x in draws], [0.025, 0.975]).tolist()


def same_labels(ours: pl.DataFrame, stored: pl.DataFrame) -> bool:
    ours, stored = (x.rename({x.columns[0]: "entity"}).sort("cutoff", "entity") for x in (ours, stored))
    if not ours.drop("label").equals(stored.drop("label")):
        return False
    if ours["label"].dtype == pl.List:
        return ours["label"].equals(stored["label"].list.sort())
    return ours["label"].cast(pl.Float64).is_close(stored["label"].cast(pl.Float64), abs_tol=1e-9).all()


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    cli.add_argument("folder", type=Path)
    cli.add_argument("tasks", nargs="*", help="by default, every task")
    cli.add_argument("--model", default="auto")
    cli.add_argument("--seeds", type=int, nargs="+", default=[0])
    cli.add_argument("--device", default="auto")
    cli.add_argument("--sqlite", action="store_true", help="read a SQLite copy by its URL, with no overrides")
    cli.add_argument("--default-metric", action="store_true", help="do not tell the task which metric counts")
    cli.add_argument("--frozen", action="store_true", help="also score with the test period's rows hidden")
    args = cli.parse_args()
    warnings.simplefilter("ignore", reldl.StalledFeedWarning)
    spec = json.loads((args.folder / "dataset.json").read_text())
    names = args.tasks or list(spec["tasks"])
    with tempfile.TemporaryDirectory() as scratch:
        url = to_sqlite(args.folder, spec["tables"], Path(scratch, "copy.sqlite")) if args.sqlite else None
        for name in names:
            for seed in args.seeds:
                result = run(args, spec, name, seed, url)
                print(
                    json.dumps({k: round(v, 4) if isinstance(v, float) else v for k, v in result.items()}),
                    flush=True,
                )


if __name__ == "__main__":
    main()
