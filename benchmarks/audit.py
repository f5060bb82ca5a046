"""What the audit finds, what that costs or saves in accuracy, and how long it takes.

    python benchmarks/audit.py FOLDER [TASK...] [--drop-ignore] [--model NAME]

The folder holds Parquet tables, a dataset.json and tasks/NAME.sql with NAME.labels.parquet. The
reference keeps every column that dataset.json does not ignore. The audited run gets those `ignore`
lists too, unless --drop-ignore leaves it to find them. If both use the same columns they would fit
the same model, so only one is fitted.
"""

import argparse
import json
import time
from pathlib import Path

import polars as pl
from run import read_task

import reldl
from reldl.audit.report import report
from reldl.audit.review import review
from reldl.labels.labelling import label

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
    snapshot = task.snapshot(db)
    labels = label(task, snapshot)
    start = time.perf_counter()
    report(snapshot, review(snapshot, task, labels), task, labels, snapshot.schema.tables)
    return time.perf_counter() - start


def quality(model: reldl.Model) -> str:
    metric = METRICS[model.kind]
    return f"{metric} val {model.evaluate('val')[metric]:.4f} test {model.evaluate('test')[metric]:.4f}"


def compare(folder: Path, tables: dict, name: str, drop_ignore: bool, model: str) -> None:
    given = {k: table | {"ignore": []} for k, table in tables.items()} if drop_ignore else tables
    task, db = read_task(folder, name, None), reldl.connect(folder, schema=given)
    reference = reldl.connect(folder, schema=keeping_everything(folder, tables))
    ours, theirs = unused(db.audit(task)), unused(reference.audit(task))
    print(name)
    if drop_ignore:
        listed = {(k, column) for k, table in tables.items() for column in table.get("ignore", ())}
        print(f"  leaves out {len(listed & ours)} of the {len(listed)} listed columns")
    for verdict, columns in (("also leaves out", ours - theirs), ("misses", theirs - ours)):
        if columns:
            print(f"  {verdict}: {', '.join(sorted(map('.'.join, columns)))}")

    seconds, start = audit_seconds(db, task), time.perf_counter()
    audited = reldl.fit(reldl.connect(folder, schema=given), task, model=model, progress=False)
    total = time.perf_counter() - start
    print(
        f"  the audit takes {seconds:.2f} s of a {total:.1f} s fit, adding {seconds / (total - seconds):.1%}"
    )
    print(f"  audited    {quality(audited)}")
    if ours == theirs:
        print("  reference  uses the same columns")
    else:
        print(f"  reference  {quality(reldl.fit(reference, task, model=model, progress=False))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("tasks", nargs="*", help="by default, every binary and regression task")
    parser.add_argument("--drop-ignore", action="store_true", help="make the audit find what is listed")
    parser.add_argument("--model", default="auto")
    args = parser.parse_args()
    dataset = json.loads((args.folder / "dataset.json").read_text())
    for name in args.tasks or [name for name, task in dataset["tasks"].items() if task["kind"] in METRICS]:
        compare(args.folder, dataset["tables"], name, args.drop_ignore, args.model)


if __name__ == "__main__":
    main()
