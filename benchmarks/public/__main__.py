"""How right reldl is on public databases as they ship, with no overrides.

    python -m benchmarks.public FOLDER [NAME...] [--unseen] [--no-reference]

FOLDER/NAME holds each database. NAME.yaml, beside this file, says where to get it and what is true of it.
The reference is a fit that declares that truth. A metric far better than the reference's suggests a leak.
Databases that are marked as unseen run only when named, or with --unseen.
"""

import argparse
import time
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

import reldl
from benchmarks.discovery import line
from benchmarks.public.truth import STATIC, WITHHELD, Truth, in_order, link_text
from reldl.data.schema import Schema, Table

METRICS = {"binary": "auroc", "regression": "mae", "multiclass": "accuracy"}
FAULTS = ("honest columns lost", "late columns kept", "secrets kept")
HIDDEN_AT_FIRST = ("hidden until", "part of the label")
"""How the audit's reasons begin for a column that a model sees only once it is known."""


@contextmanager
def noting_refusal(step: str, counts: Counter) -> Iterator[None]:
    try:
        yield
    except reldl.Error as error:
        counts["refusals"] += 1
        print(f"  {step} is refused: {error}")


def judge_links(schema: Schema, truth: Truth, counts: Counter) -> None:
    # The truth says nothing of empty tables, nor of those that reldl makes from a column's values.
    links = [link for link in schema.links if {link.child, link.parent} <= truth.tables.keys()]
    found = {link_text(link.child, link.name, link.parent) for link in links}
    true = truth.links()
    false = {link for link in found - true if not truth.is_optional(link)}
    counts.update(found=len(true & found), false=len(false))
    for verdict, wrong in (("missed", true - found), ("false", false)):
        for link in sorted(wrong):
            print(f"  {verdict}: {link}")


def clocks_of(table: Table, audit: pl.DataFrame) -> set[str]:
    """What dates a table's rows, as the truth spells it. A row takes the latest of several."""
    if not audit.filter(table=table.name)["used"].any():
        return {WITHHELD}
    if table.known_after:
        return {f"@{in_order(link.name)}.{column}" for link, column in table.known_after.items()}
    if table.time:
        return {table.time}
    return {f"@{in_order(link.name)}" for link in table.time_from} or {STATIC}


def judge_clocks(schema: Schema, audit: pl.DataFrame, truth: Truth, counts: Counter) -> None:
    for name, table in truth.tables.items():
        found = clocks_of(schema[name], audit) if name in schema.tables else {"no table"}
        if found & set(table.clock):
            counts["clocks"] += 1
        else:
            print(f"  wrong clock: {name} has {', '.join(sorted(found))}, not {' or '.join(table.clock)}")


def possible_inputs(schema: Schema, table: Table) -> set[str]:
    """The columns that a model would read if nothing were withheld."""
    return {*schema.inputs(table.name), *table.ignore, *(x for link in table.links for x in link.columns)}


def judge_columns(schema: Schema, audit: pl.DataFrame, truth: Truth, counts: Counter) -> None:
    offered = {table.name: possible_inputs(schema, table) for table in schema}
    lost, late, secrets = [], [], []
    for name, column, used, reason in audit["table", "column", "used", "reason"].rows():
        if name not in truth.tables:
            continue
        table = truth.tables[name]
        is_seen_at_once = used and column != schema[name].time and not reason.startswith(HIDDEN_AT_FIRST)
        if not used and column in offered[name] and table.is_honest(column):
            lost.append(f"{name}.{column}")
        if is_seen_at_once and column in table.late:
            late.append(f"{name}.{column}")
        if used and column in table.secrets and column in schema.inputs(name):
            secrets.append(f"{name}.{column}")
    for fault, columns in zip(FAULTS, (lost, late, secrets), strict=True):
        counts[fault] += len(columns)
        if columns:
            print(f"  {fault}: {', '.join(columns)}")


def audit_of(db: reldl.Database, task: reldl.Task) -> pl.DataFrame:
    """With the evidence of the task's labels, unless the task is refused. The fit then reports that."""
    try:
        return db.audit(task)
    except reldl.Error:
        return db.audit()


def quality(db: reldl.Database, task: reldl.Task) -> str:
    model = reldl.fit(db, task, model="trees", progress=False)
    metric = METRICS[model.kind]
    return f"{metric} " + "  ".join(
        f"{split} {model.evaluate(split)[metric]:.3f}" for split in ("val", "test")
    )


def judge(truth: Truth, with_reference: bool) -> Counter:
    counts = Counter(true=len(truth.links()), tables=len(truth.tables))
    start = time.perf_counter()
    with noting_refusal("the database", counts):
        db, task = reldl.connect(truth.path), truth.task()
        judge_links(db.schema, truth, counts)
        audit = audit_of(db, task)
        judge_clocks(db.schema, audit, truth, counts)
        judge_columns(db.schema, audit, truth, counts)
        with noting_refusal("the task", counts):
            print(f"  no overrides  {quality(db, task)}  {time.perf_counter() - start:.0f} s")
    if with_reference:
        with noting_refusal("the reference", Counter()):
            print(f"  reference     {quality(truth.reference(), truth.task())}")
    return counts


def summary(name: str, counts: Counter) -> str:
    return "  ".join([line(name, counts), *(f"{fault} {counts[fault]}" for fault in (*FAULTS, "refusals"))])


def main() -> None:
    files = {file.stem: file for file in sorted(Path(__file__).parent.glob("*.yaml"))}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(files)}")
    parser.add_argument("--unseen", action="store_true", help="also run those that are marked as unseen")
    parser.add_argument("--no-reference", action="store_true", help="skip the fits that declare the truth")
    args = parser.parse_args()
    if unknown := set(args.names) - files.keys():
        parser.error(f"there is no truth for {', '.join(sorted(unknown))}; choose from {', '.join(files)}")

    warnings.simplefilter("ignore")
    total = Counter()
    for name in args.names or files:
        truth = Truth.read(files[name], args.folder)
        if truth.unseen and not (args.unseen or args.names):
            continue
        if not truth.path.exists():
            print(f"{name} is skipped, since there is no {truth.path}")
            continue
        print(name)
        counts = judge(truth, with_reference=not args.no_reference)
        print(summary(name, counts), flush=True)
        total += counts
    print(summary("total", total))


if __name__ == "__main__":
    main()
