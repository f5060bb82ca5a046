"""Measure the graph, the sampler and each network on one benchmark task; prints one JSON line.

    python -m benchmarks.throughput FOLDER TASK

Rates are examples a second. Training includes sampling. Scoring is a warm `predict` of the held-out
labels, aggregates included. "same" is RelBench's work: its ResNet encoder, 128 channels, uniform
fan-out 128 and 64, batches of 512 and float32.
"""

import argparse
import json
import time
import warnings
from collections import deque
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import torch

import reldl
from benchmarks.run import read_task
from reldl.features.encoding.tables import TableEncoding
from reldl.features.graph.build import graph_of
from reldl.features.graph.sampler import Sampler, seed_visits
from reldl.models.training.loader import Loader
from reldl.task.labels.labelling import label
from reldl.task.task import task_on
from reldl.utils.times import NEVER

SAME = reldl.GNN(
    encoder="resnet",
    channels=128,
    neighbors=(128, 64),
    sampling="uniform",
    batch_size=512,
    aggregates=0,
    precision="float32",
    max_steps=4,
)


def seconds(work) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def graph_and_sampling(folder: Path, tables: dict, task: reldl.Task) -> dict:
    started = time.perf_counter()
    db = reldl.connect(folder, schema=tables)
    snapshot = db.snapshot()
    graph = graph_of(snapshot)
    frames = {
        name: TableEncoding.fit(snapshot, name, NEVER).encode(
            snapshot.frames[name], np.append(x.rows, len(x))
        )
        for name, x in graph.nodes.items()
    }
    result = {"graph_s": time.perf_counter() - started}

    spec = task_on(db, task)
    labels = label(spec, spec.snapshot(db))
    order = np.random.default_rng(0).permutation(labels.of("train"))[: 20 * 512]
    seeds = seed_visits(graph.nodes[task.entity], labels.rows[order], labels.cutoffs[order])
    batches = np.split(seeds, range(512, len(seeds), 512))
    sampler = Sampler(graph, task.entity, SAME.neighbors, SAME.sampling)
    loader = Loader(sampler, frames, task.horizon.longest, torch.device("cpu"))
    for name, step in {"sample": sampler.sample, "load": lambda x: loader.batch(x, x[:, :0])}.items():
        step(batches[0])
        result[name] = len(seeds) / seconds(lambda step=step: deque(map(step, batches), maxlen=0))
    return result


def network_alone(model: reldl.Model, db: reldl.Database, held_out: pl.DataFrame) -> float:
    """Seeds a second through the sampler and the network, which is all that the peer's figure covers."""
    snapshot, rows, cutoffs = model._request(db, held_out, None)
    given = model._fitted.pipeline.transform(snapshot, rows, cutoffs)
    return len(rows) / np.median(
        [seconds(lambda: model._fitted.ensemble.decision_function(given)) for _ in range(5)]
    )


def rates(
    name: str, db: reldl.Database, task: reldl.Task, network: reldl.GNN, held_out: pl.DataFrame
) -> dict:
    model = reldl.fit(db, task, model=network, device="cpu", progress=False)
    model.predict(db, held_out[:: 1 if network.aggregates else 100])
    last = model.history.row(-1, named=True)
    scoring = np.median(
        [seconds(lambda: model.predict(db, held_out)) for _ in range(1 if network is SAME else 5)]
    )
    found = {f"train_{name}": last["examples"] / last["seconds"], f"score_{name}": held_out.height / scoring}
    return found | ({"score_network": network_alone(model, db, held_out)} if name == "sage" else {})


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    cli.add_argument("folder", type=Path)
    cli.add_argument("task")
    args = cli.parse_args()
    warnings.simplefilter("ignore", reldl.InSampleWarning)
    tables = json.loads((args.folder / "dataset.json").read_text())["tables"]
    task = read_task(args.folder, args.task, None)
    # Numba loads each kernel from its cache on first use, which belongs with the imports.
    shop = reldl.connect(reldl.synthetic.shop(100))
    reldl.fit(shop, reldl.Task(reldl.synthetic.CHURN, entity="customers", horizon="30d"), progress=False)

    result = graph_and_sampling(args.folder, tables, task)
    db = reldl.connect(args.folder, schema=tables)
    held_out = task.labels(db).filter(pl.col("split") != "train")
    for conv in ("sage", "rgcn", "hgt"):
        network = replace(reldl.GNN(conv=conv), max_steps=150)
        result |= rates(conv, db, task, network, held_out)
    # As many held-out labels as the peer's four batches, and no more for the fit to score.
    splits = task.to_dict()["cutoffs"]
    short = reldl.Task(
        task.sql,
        entity=task.entity,
        horizon=str(task.horizon),
        cutoffs={x: splits[x] for x in ("train", "val")},
    )
    result |= rates("same", db, short, SAME, held_out.head(4 * 512))
    print(json.dumps({name: round(value, 3) for name, value in result.items()}))


if __name__ == "__main__":
    main()
