"""The default model on single tables, beside default LightGBM on the same rows.

Each split hides a quarter of the rows from both. reldl scores them as a new frame, without their labels.

    python -m benchmarks.single_table --splits 5
"""

import argparse
import time
from typing import Any

import lightgbm
import numpy as np
import polars as pl
from sklearn import datasets, metrics
from sklearn.model_selection import train_test_split

import reldl

TABLES = {"breast_cancer": "binary", "digits": "multiclass", "diabetes": "regression"}
METRICS = {
    "binary": ("auroc", metrics.roc_auc_score),
    "multiclass": ("accuracy", metrics.accuracy_score),
    "regression": ("mae", metrics.mean_absolute_error),
}


def compare(name: str, split: int, **options: Any) -> dict[str, Any]:
    kind, data = TABLES[name], getattr(datasets, f"load_{name}")()
    frame = pl.DataFrame(data.data, list(map(str, data.feature_names)), orient="row")
    strata = None if kind == "regression" else data.target
    seen, unseen = train_test_split(np.arange(frame.height), random_state=split, stratify=strata)

    started = time.process_time()
    db = reldl.connect(frame[seen].with_columns(target=data.target[seen]))
    model = reldl.fit(db, reldl.Task.from_column("target", kind=kind), **options)
    ours = model.predict(reldl.connect(frame[unseen]))["prediction"]
    seconds = time.process_time() - started

    peer = (lightgbm.LGBMRegressor if kind == "regression" else lightgbm.LGBMClassifier)(verbose=-1, n_jobs=1)
    peer.fit(frame[seen], data.target[seen])
    theirs = peer.predict_proba(frame[unseen])[:, 1] if kind == "binary" else peer.predict(frame[unseen])
    metric, measure = METRICS[kind]
    scores = {"reldl": measure(data.target[unseen], ours), "lightgbm": measure(data.target[unseen], theirs)}
    return {"table": name, "metric": metric, **scores, "cpu_seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--model", default="auto")
    given = parser.parse_args()
    runs = pl.DataFrame(
        [compare(x, split, model=given.model) for x in TABLES for split in range(given.splits)]
    )
    error = (pl.col("reldl") - pl.col("lightgbm")).std() / given.splits**0.5
    print(runs.group_by("table", "metric", maintain_order=True).agg(pl.all().mean(), standard_error=error))


if __name__ == "__main__":
    main()
