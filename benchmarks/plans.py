"""Measure each training plan against the same model without it, with few labels and with all.

    python -m benchmarks.plans DATA f1/driver-dnf stack/user-churn retail/household-churn [--only mixup]

A task is FOLDER/NAME in DATA, as for `run.py`, with binary labels. Only the training labels are thinned, at
random and anew for each seed. Each line on stderr is one fit; the table is the mean change in test AUROC.
"""

import argparse
import json
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import polars as pl

import reldl
from benchmarks.run import read_task, stored_labels
from reldl import plans

NAMES = [
    *("auxiliary", "edge_dropping", "row_dropping", "feature_masking", "mixup", "balanced", "importance"),
    *("curriculum", "column_selection", "pseudo_labels", "distillation"),
]
OBJECTIVES = ("links", "cells", "contrast", "subsets")
RUNS = ["sage", "trees", *(f"fine_tune {x}" for x in OBJECTIVES), "frozen links", *NAMES]


def thinned(labels: pl.DataFrame, whole: reldl.Task, share: float, seed: int) -> reldl.Task:
    training = labels.filter(split="train").sample(fraction=share, seed=seed)
    kept = pl.concat([training, labels.filter(pl.col("split") != "train")])
    return reldl.Task.from_labels(kept, entity=whole.entity, horizon=str(whole.horizon))


def fits(args: argparse.Namespace, name: str) -> Iterator[dict]:
    folder, short = args.data / Path(name).parent, Path(name).name
    db = reldl.connect(folder, schema=json.loads((folder / "dataset.json").read_text())["tables"])
    whole, labels, encoders = read_task(folder, short, None), stored_labels(folder, short), {}

    def options(run: str) -> dict:
        use, _, objective = run.partition(" ")
        if not objective:
            return {"model": run} if run in ("sage", "trees") else {"model": "sage", "plans": [run]}
        if objective not in encoders:
            started = time.process_time()
            model = reldl.GNN(max_steps=args.pretraining_steps)
            encoders[objective] = reldl.pretrain(db, whole, objectives=objective, model=model, progress=False)
            print(name, encoders[objective], f"{time.process_time() - started:.0f} s", file=sys.stderr)
        if use == "frozen":
            return {"model": "trees", "plans": [plans.Frozen(encoders[objective])]}
        return {"model": "sage", "plans": [plans.FineTune(encoders[objective])]}

    for share, seeds in zip(args.shares, args.seeds, strict=True):
        for seed in range(seeds):
            task = thinned(labels, whole, share, seed)
            for run in args.only:
                chosen, started = options(run), time.process_time()
                model = reldl.fit(db, task, seed=seed, progress=False, **chosen)
                found = {"task": short, "share": share, "seed": seed, "run": run}
                found |= {split: round(model.evaluate(split).overall["auroc"], 5) for split in args.splits}
                found["seconds"] = round(time.process_time() - started, 1)
                print(json.dumps(found), file=sys.stderr, flush=True)
                yield found


def table(results: pl.DataFrame, split: str) -> str:
    """The plain models' AUROC, each plan's change in it, and the deviation of one seed's change."""
    results = results.with_columns(
        column=pl.format("{} {}%", "task", (100 * pl.col("share")).round().cast(int)),
        plain=pl.when(pl.col("run").str.starts_with("frozen"))
        .then(pl.lit("trees"))
        .otherwise(pl.lit("sage")),
    )
    plain = results.select("column", "seed", plain="run", before=split)
    results = results.join(plain, on=["column", "seed", "plain"], maintain_order="left")
    results = results.with_columns(change=pl.col(split) - pl.col("before"))
    columns = results["column"].unique(maintain_order=True)
    lines = [["Plan", *columns], ["---"] * (1 + len(columns))]
    for run in results["run"].unique(maintain_order=True):
        value, form = (split, ".3f") if run in ("sage", "trees") else ("change", "+.3f")
        means = (results.filter(run=run, column=x)[value].mean() for x in columns)
        lines.append([run, *("" if x is None else format(x, form) for x in means)])
    planned = results.filter(~pl.col("run").is_in(["sage", "trees"]))
    spreads = planned.group_by("column", "run").agg(pl.col("change").var())
    noise = (spreads.filter(column=x)["change"].median() for x in columns)
    lines.append(["noise of one seed", *("" if x is None else f"{x**0.5:.3f}" for x in noise)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    cli.add_argument("data", type=Path)
    cli.add_argument("tasks", nargs="+")
    cli.add_argument("--only", nargs="+", default=RUNS, choices=RUNS, metavar="RUN")
    cli.add_argument("--shares", nargs="+", type=float, default=[0.01, 0.1, 1])
    cli.add_argument("--seeds", nargs="+", type=int, default=[3, 1, 1], help="how many for each share")
    cli.add_argument("--splits", nargs="+", default=["val", "test"], help="the table is of the last")
    cli.add_argument("--pretraining-steps", type=int, default=500)
    args = cli.parse_args()
    warnings.simplefilter("ignore")
    print(table(pl.DataFrame([x for name in args.tasks for x in fits(args, name)]), args.splits[-1]))


if __name__ == "__main__":
    main()
