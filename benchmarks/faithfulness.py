"""Check explanations by really deleting rows, and print one JSON line for each task.

    python -m benchmarks.faithfulness FOLDER [TASK ...] [--model auto] [--entities 20]

FOLDER is as for `run.py`. For test entities drawn at random, this deletes five rows from the
frames, connects again and scores again. It compares the mean move of the score for
  top:    the five rows that `explain` ranks first;
  own:    five random past rows that link straight to the entity;
  cited:  five random rows among those that `explain` lists, all of which move the score.
`correlation` is between the stated effect of the first row and that of deleting it alone.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import reldl
from benchmarks.run import read_task
from reldl.inspection.explaining import Explanation

DELETED = 5
DRAWS = 2


def own_rows(model: reldl.Model, frames: dict, explanation: Explanation) -> pl.DataFrame:
    found = []
    for link in model.schema.links:
        if link.parent == model.task.entity and (clock := model.schema[link.child].time):
            owned = (pl.col(link.columns[0]) == explanation.key) & (pl.col(clock) < explanation.cutoff)
            found.append(frames[link.child].select(table=pl.lit(link.child), row=pl.arg_where(owned)))
    return pl.concat(found)


def moves(
    model: reldl.Model, db: reldl.Database, frames: dict, key: object, cutoff: object, seed: int
) -> dict:
    started = time.perf_counter()
    explanation = model.explain(db, key, cutoff)
    seconds, cited, own = (
        time.perf_counter() - started,
        explanation.rows,
        own_rows(model, frames, explanation),
    )

    def move(rows: pl.DataFrame) -> float:
        kept = {
            table: frame.filter(~pl.int_range(pl.len()).is_in(rows.filter(table=table)["row"].to_list()))
            for table, frame in frames.items()
        }
        changed = reldl.connect(kept, schema=model.schema.to_dict())
        return explanation.prediction - model.predict(changed, [key], at=cutoff)["prediction"][0]

    def random_move(rows: pl.DataFrame) -> float:
        return np.mean([abs(move(rows.sample(DELETED, seed=seed * DRAWS + i))) for i in range(DRAWS)])

    # With no more rows than are deleted, there is nothing to choose.
    if min(cited.height, own.height) <= DELETED:
        return {}
    found = {"top": abs(move(cited.head(DELETED))), "own": random_move(own), "cited": random_move(cited)}
    return found | {"stated": cited["effect"][0], "real": move(cited.head(1)), "seconds": seconds}


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    cli.add_argument("folder", type=Path)
    cli.add_argument("tasks", nargs="*", help="by default, every binary and regression task")
    cli.add_argument("--model", default="auto")
    cli.add_argument("--entities", type=int, default=20)
    args = cli.parse_args()
    warnings.simplefilter("ignore", reldl.InSampleWarning)
    spec = json.loads((args.folder / "dataset.json").read_text())
    frames = {table: pl.read_parquet(args.folder / f"{table}.parquet") for table in spec["tables"]}
    db = reldl.connect(frames, schema=spec["tables"])
    for name in args.tasks or [
        x for x, task in spec["tasks"].items() if task["kind"] in ("binary", "regression")
    ]:
        task = read_task(args.folder, name, None)
        model = reldl.fit(db, task, model=args.model, progress=False)
        asked = task.labels(db).filter(split="test").sample(args.entities, seed=0).select(pl.nth(0), "cutoff")
        found = pl.DataFrame(
            [x for i, row in enumerate(asked.rows()) if (x := moves(model, db, frames, *row, i))]
        )
        figures = found.select(
            pl.len().alias("entities"),
            pl.col("top", "own", "cited").mean(),
            top_over_own=pl.mean("top") / pl.mean("own"),
            top_over_cited=pl.mean("top") / pl.mean("cited"),
            correlation=pl.corr("stated", "real"),
            explain_s=pl.median("seconds"),
        ).row(0, named=True)
        rounded = {figure: round(value, 4) for figure, value in figures.items()}
        print(json.dumps({"task": f"{args.folder.name}/{name}", "model": args.model} | rounded), flush=True)


if __name__ == "__main__":
    main()
