"""Run reldl and its peers in turn, each in a fresh process, and print how many times better reldl does.

    python -m benchmarks.compare PEERS DATA f1/driver-dnf stack/user-churn ... [--stages]

PEERS is the command that runs a peer as `PEERS relbench_gnn|kumo_gnn FOLDER TASK`, and DATA the
folder of benchmark folders. Use an idle machine. RelBench's ten epochs are projected from four
batches of training and of scoring, unless --full is given.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean

import polars as pl

from benchmarks.run import stored_labels

# The peers' runner keeps freed memory in the process; rates are compared under the same setting.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": "64000000000"}


def measured(*command: object, env: dict | None = None) -> dict:
    done = subprocess.run(
        list(map(str, command)), stdout=subprocess.PIPE, text=True, check=True, env=os.environ | (env or {})
    )
    line = done.stdout.strip().splitlines()[-1]
    print(line, flush=True)
    return json.loads(line)


def projected(relbench: dict, labels: pl.DataFrame) -> float:
    train, val, test = (labels.filter(split=split).height for split in ("train", "val", "test"))
    training, scoring = (
        10 * train / relbench["train_seeds_per_s"],
        (10 * val + test) / relbench["predict_seeds_per_s"],
    )
    return relbench["graph_s"] + training + scoring


def ratios(args: argparse.Namespace, name: str) -> dict[str, float]:
    folder, task = args.data / Path(name).parent, Path(name).name
    ours = measured(sys.executable, "-m", "benchmarks.run", folder, task)
    rates = measured(sys.executable, "-m", "benchmarks.throughput", folder, task, env=KEEP_MEMORY)
    relbench = measured(args.peers, "relbench_gnn", folder, task, *([] if args.full else ["--steps", 4]))
    whole = relbench["total_s"] if args.full else projected(relbench, stored_labels(folder, task))
    training, scoring = relbench["train_seeds_per_s"], relbench["predict_seeds_per_s"]
    found = {
        "end to end, RelBench": whole / ours["total_s"],
        "training, same work": rates["train_same"] / training,
        "scoring, same work": rates["score_same"] / scoring,
        "training, sage": rates["train_sage"] / training,
        "scoring, sage": rates["score_sage"] / scoring,
        "scoring, sage, sampler and network alone": rates["score_network"] / scoring,
        "training, rgcn / sage": rates["train_rgcn"] / rates["train_sage"],
        "scoring, rgcn / sage": rates["score_rgcn"] / rates["score_sage"],
        "training, hgt / sage": rates["train_hgt"] / rates["train_sage"],
        "scoring, hgt / sage": rates["score_hgt"] / rates["score_sage"],
        "sampling alone": rates["sample"] / relbench["sample_seeds_per_s"],
        "sampling and gathering": rates["load"] / relbench["sample_seeds_per_s"],
        "files to graph": relbench["graph_s"] / rates["graph_s"],
        "peak memory": relbench["peak_mb"] / ours["peak_mb"],
    }
    if not args.without_kumo:
        found["end to end, kumo-engine"] = (
            measured(args.peers, "kumo_gnn", folder, task)["total_s"] / ours["total_s"]
        )
    return found


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    cli.add_argument("peers", type=Path)
    cli.add_argument("data", type=Path)
    cli.add_argument("tasks", nargs="+")
    cli.add_argument("--full", action="store_true", help="run all of RelBench's ten epochs")
    cli.add_argument("--without-kumo", action="store_true")
    cli.add_argument("--stages", action="store_true", help="then time every call on synthetic shops")
    args = cli.parse_args()
    table = {name: ratios(args, name) for name in args.tasks}
    print("| Ratio |", " | ".join(table), "| Geometric mean |")
    for what in table[args.tasks[0]]:
        row = [found[what] for found in table.values()]
        print(f"| {what} |", " | ".join(f"{x:.3g}" for x in [*row, geometric_mean(row)]), "|")
    if args.stages:
        subprocess.run([sys.executable, "-m", "benchmarks.stages"], check=True)


if __name__ == "__main__":
    main()
