"""From a URL to a default model and a score for every customer, on shops that outgrow the memory limit.

    python -m benchmarks.scale [MILLIONS ...] [--gigabytes 6] [--folder FOLDER]

Each size runs in a fresh process, from a DuckDB file with nothing declared. Linux holds that process to
the limit (RLIMIT_DATA), which counts all private memory, touched or not. For each stage it prints the
seconds, the snapshot's size afterwards, and the peak of private resident memory. Generating 100 million
rows takes about 12 GB; a shop that is in FOLDER already is used again.
"""

import argparse
import json
import resource
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

import reldl
from benchmarks.stages import shop, write_duckdb
from reldl import synthetic


def private_memory() -> int:
    memory = psutil.Process().memory_info()
    return memory.rss - memory.shared


@contextmanager
def watched_memory():
    """Gives a list, whose one item is the peak so far."""
    peak, done = [private_memory()], threading.Event()

    def watch() -> None:
        while not done.wait(0.02):
            peak[0] = max(peak[0], private_memory())

    threading.Thread(target=watch, daemon=True).start()
    yield peak
    done.set()


@contextmanager
def stage(name: str, found: dict, snapshot: Path):
    started = time.perf_counter()
    with watched_memory() as peak:
        yield
    seconds = time.perf_counter() - started
    disk = sum(file.stat().st_size for file in snapshot.rglob("*"))
    found[name] = f"{seconds:.3g} s, {disk / 1e9:.2f} GB disk, {peak[0] / 1e9:.1f} GB"
    print(name, found[name], file=sys.stderr, flush=True)


def measure(file: Path, limit: int) -> dict:
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    from reldl.features.graph.build import graph_of

    found, snapshot = {}, file.with_suffix(".snapshot")
    shutil.rmtree(snapshot, ignore_errors=True)
    task = reldl.Task(synthetic.CHURN, entity="customers", horizon="30d")
    reldl.fit(reldl.connect(shop(5000)), task, progress=False)  # Imports, and Numba's cache.
    with stage("copy", found, snapshot):
        db = reldl.connect(f"duckdb:///{file}", snapshot=snapshot, memory_limit=limit)
    with stage("infer the schema", found, snapshot):
        customers = db.snapshot().frames["customers"]["customer_id"]
    with stage("labels", found, snapshot):
        labels = task.labels(db).height
    with stage("graph", found, snapshot):
        graph_of(db.snapshot())
    with stage("fit", found, snapshot):
        model = reldl.fit(db, task, progress=False)
    with stage("score every customer, and write", found, snapshot):
        reldl.write(model.predict_batches(db, customers), file.with_suffix(".parquet"))
    with stage("reopen, and score one", found, snapshot):
        model.predict(reldl.connect(snapshot), customers[:1])
    shutil.rmtree(snapshot)
    file.with_suffix(".parquet").unlink()
    network, trees = (model.history.filter(part=part).row(-1, named=True) for part in ("network", "trees"))
    return found | {
        "of the fit, trees": f"{trees['seconds']:.3g} s",
        "of the fit, network steps": f"{network['seconds']:.3g} s",
        "training examples a second": f"{network['examples'] / network['seconds']:,.0f}",
        "labels, and those used": f"{labels:,}, {' '.join(model.notes[:1]) or 'all'}",
        "test AUROC": f"{model.evaluate()['auroc']:.3f}",
        "estimate": repr(db.estimate()),
    }


def run(millions: int, args: argparse.Namespace, folder: Path) -> dict:
    if not (file := folder / f"{millions}M.duckdb").exists():
        write_duckdb(shop(millions * 10**6), file)
    command = [sys.executable, "-m", "benchmarks.scale", "--gigabytes", str(args.gigabytes), "--file", file]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    cli.add_argument("millions", nargs="*", type=int, default=[1, 10, 100])
    cli.add_argument("--gigabytes", type=float, default=6)
    cli.add_argument("--folder", type=Path, help="by default, a temporary one")
    cli.add_argument("--file", type=Path, help=argparse.SUPPRESS)
    args = cli.parse_args()
    if args.file:
        print(json.dumps(measure(args.file.absolute(), int(args.gigabytes * 1e9))))
        return
    with tempfile.TemporaryDirectory() as scratch:
        table = {f"{x}M rows": run(x, args, args.folder or Path(scratch)) for x in args.millions}
    print("| Stage |", " | ".join(table), "|")
    for name in next(iter(table.values())):
        print(f"| {name} |", " | ".join(found[name] for found in table.values()), "|")


if __name__ == "__main__":
    main()
