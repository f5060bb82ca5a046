"""What the audit finds, what that costs or saves in accuracy, and how long it takes.

    python -m benchmarks.audit FOLDER [TASK...] [--drop-ignore] [--model NAME] [--seeds 0 1 2]

The folder holds Parquet tables, a dataset.json and tasks/NAME.sql with NAME.labels.parquet. The
reference keeps every column that dataset.json does not ignore. The audited run gets those `ignore`
lists too, unless --drop-ignore leaves it to find them. If both use the same columns they would fit
the same model, so only one is fitted. Metrics are means over the seeds, with each seed's in brackets.
"""

import argparse
import json
import time
from pathlib import Path
from statistics import mean

import polars as pl

import reldl
from benchmarks.run import read_task
from reldl.task.audit.report import report
from reldl.task.audit.review import review
from reldl.task.labels.labelling import label
from reldl.task.task import task_on

METRICS = {"binary": "auroc", "regression": "mae"}


def unused(audit: pl.DataFrame) -> set[tuple[str, str]]:
    return set(audit.filter(~pl.col("used"))["table", "column"].rows())


def keeping_everything(folder: Path, tables: dict) -> dict:
    return {
        name: table
        | {
            "keep": [
                x
                for x in pl.read_parquet_schema(folder / f"{name}.parquet")
                if x not in table.get("ignore", ())
            ]
        }
        for name, table in tables.items()
    }


def audit_seconds(db: reldl.Database, task: reldl.Task) -> float:
    task = task_on(db, task)
    snapshot = task.snapshot(db)
    labels = label(task, snapshot)
    start = time.perf_counter()
    report(snapshot, review(snapshot, task, labels), task, labels, snapshot.schema.tables)
    return time.perf_counter() - start


def quality(models: list[reldl.Model]) -> str:
    metric = METRICS[models[0].kind]
    scores = {split: [model.evaluate(split).overall[metric] for model in models] for split in ("val", "test")}
    parts = (f"{split} {mean(x):.4f} ({' '.join(f'{y:.4f}' for y in x)})" for split, x in scores.items())
    return f"{metric} {'  '.join(parts)}"


def compare(folder: Path, tables: dict, name: str, args: argparse.Namespace) -> None:
    def fits(db: reldl.Database) -> list[reldl.Model]:
        return [reldl.fit(db, task, model=args.model, seed=seed, progress=False) for seed in args.seeds]

    given = {k: table | {"ignore": []} for k, table in tables.items()} if args.drop_ignore else tables
    task, db = read_task(folder, name, None), reldl.connect(folder, schema=given)
    reference = reldl.connect(folder, schema=keeping_everything(folder, tables))
    ours, theirs = unused(db.audit(task)), unused(reference.audit(task))
    print(name)
    if args.drop_ignore:
        listed = {(k, column) for k, table in tables.items() for column in table.get("ignore", ())}
        print(f"  leaves out {len(listed & ours)} of the {len(listed)} listed columns")
    for verdict, columns in (("also leaves out", ours - theirs), ("misses", theirs - ours)):
        if columns:
            print(f"  {verdict}: {', '.join(sorted(map('.'.join, columns)))}")

    seconds, start = audit_seconds(db, task), time.perf_counter()
    audited = fits(db)
    total = (time.perf_counter() - start) / len(audited)
    print(
        f"  the audit takes {seconds:.2f} s of a {total:.1f} s fit, adding {seconds / (total - seconds):.1%}"
    )
    print(f"  audited    {quality(audited)}")
    if ours == theirs:
        print("  reference  uses the same columns")
    else:
        print(f"  reference  {quality(fits(reference))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tasks", nargs="*", help="by default, every binary and regression task")
    parser.add_argument("--drop-ignore", action="store_true", help="make the audit find what is listed")
    parser.add_argument("--model", default="auto")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    args = parser.parse_args()
    dataset = json.loads((args.folder / "dataset.json").read_text())
    for name in args.tasks or [name for name, task in dataset["tasks"].items() if task["kind"] in METRICS]:
        compare(args.folder, dataset["tables"], name, args)


if __name__ == "__main__":
    main()
