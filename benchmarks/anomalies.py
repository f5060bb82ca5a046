"""The AUROC of `reldl.anomalies` and of IsolationForest, on planted rows and on rare classes.

    python -m benchmarks.anomalies FOLDER --seeds 1 2 3

FOLDER is as for `benchmarks.impute`.
"""

import argparse
import json
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from sklearn import datasets
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

import reldl
from benchmarks.impute import Case, matrix, results

Trial = tuple[reldl.Database, str, np.ndarray, np.ndarray]
"""A database, its table, that table for IsolationForest, and for each row what was done to it, or ""."""

RARE = {"breast_cancer": (0, 20), "wine": (0, 10), "digits": (8, 20)}
"""The class that is made rare, and how many of its rows are kept."""


def _planted(case: Case, names: list[str], random: np.random.Generator) -> np.ndarray:
    height = case.frames[case.table].height
    return np.where(random.permutation(height) < height // 100, random.choice(names, height), "")


def swapped(case: Case, random: np.random.Generator, evenly: bool) -> Trial:
    """1% of the rows get another driver or constructor: any one `evenly`, or else that of a random row."""
    frame, done = case.frames[case.table], _planted(case, ["driverId", "constructorId"], random)
    for name in ("driverId", "constructorId"):
        values, pool = frame[name].to_numpy().copy(), frame[name].unique().sort() if evenly else frame[name]
        for row in np.flatnonzero(done == name):
            values[row] = random.choice(pool.filter(pool != values[row]).to_numpy())
        frame = frame.with_columns(pl.Series(name, values))
    return case.connect(frame), case.table, matrix(case, frame), done


def odd(case: Case, random: np.random.Generator, count: int) -> Trial:
    """In 1% of the rows, `count` numbers are drawn evenly from 3 to 6 deviations above their means."""
    frame, numbers = case.frames[case.table], case.columns("number")
    done, columns = _planted(case, numbers, random), frame[numbers].cast(float).to_numpy().copy()
    means, spreads = np.nanmean(columns, 0), np.nanstd(columns, 0)
    for row in np.flatnonzero(done != ""):
        at = random.permutation(len(numbers))[:count]
        columns[row, at] = (means[at] + spreads[at] * random.uniform(3, 6, count)).round()
        done[row] = numbers[at[0]]
    frame = frame.with_columns(pl.DataFrame(columns, numbers, orient="row").fill_nan(None))
    return case.connect(frame), case.table, matrix(case, frame), done


def rare(name: str, random: np.random.Generator) -> Trial:
    data, (label, count) = getattr(datasets, f"load_{name}")(), RARE[name]
    kept = data.target != label
    kept[random.choice(np.flatnonzero(~kept), count, replace=False)] = True
    frame = pl.DataFrame(data.data[kept], list(map(str, data.feature_names)), orient="row")
    return reldl.connect(frame), "data", data.data[kept], np.where(data.target[kept] == label, "rare", "")


def trials(case: Case, random: np.random.Generator) -> Iterator[tuple[str, Trial]]:
    yield "swapped for any parent", swapped(case, random, evenly=True)
    yield "swapped for a row's parent", swapped(case, random, evenly=False)
    yield "one odd number", odd(case, random, 1)
    yield "three odd numbers", odd(case, random, 3)
    yield from ((name, rare(name, random)) for name in RARE)


def compare(trial: Trial, seed: int) -> dict[str, float]:
    db, table, numbers, done = trial
    started = time.process_time()
    found = reldl.anomalies(db, table, seed=seed)
    seconds, numbers = time.process_time() - started, np.nan_to_num(numbers)
    theirs = -IsolationForest(n_estimators=300, random_state=seed).fit(numbers).score_samples(numbers)
    named = [x in columns for x, columns in zip(done, found["columns"].to_list(), strict=True) if x]
    return {
        "reldl": roc_auc_score(done != "", found["score"]),
        "IsolationForest": roc_auc_score(done != "", theirs),
        "named": float(np.mean(named)),
        "seconds": seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    args = parser.parse_args()
    for seed in args.seeds:
        for name, trial in trials(results(args.folder), np.random.default_rng(seed)):
            found = {x: round(y, 3) for x, y in compare(trial, seed).items()}
            print(json.dumps({"trial": name, "seed": seed, **found}), flush=True)


if __name__ == "__main__":
    main()
