"""Store what the installed reldl writes: `python -m tests.stored.make FOLDER [NAME ...]`. See README.md."""

import json
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import closing, suppress
from pathlib import Path

import duckdb
import torch

import reldl
from tests import servers
from tests.stored import cases, databases

_SAVE_INTERVAL = 5.1


class Killed(BaseException):
    pass


def store_encoder(folder, name):
    encoder = cases.ENCODERS[name]()
    encoder.save(folder / f"{name}.encoder")


def store_model(folder, name):
    case = cases.MODELS[name]
    model = case.fit(folder)
    model.save(folder / f"{name}.model")
    _write_json(folder / f"{name}.model.json", cases.observe(model, case))


def store_checkpoint(folder, name):
    case = cases.CHECKPOINTS[name]
    steps = []
    with cases.after_each_step(steps.append):
        case.fit(folder)
    saved_step = len(steps) - cases.STEPS_LEFT

    def kill_after_saving(step):
        if step == saved_step:
            time.sleep(_SAVE_INTERVAL)
        if step > saved_step:
            raise Killed

    checkpoint = folder / f"{name}.checkpoint"
    with suppress(Killed), cases.after_each_step(kill_after_saving):
        case.fit(folder, checkpoint=checkpoint)
    with tempfile.TemporaryDirectory() as scratch:
        resumed = case.fit(folder, checkpoint=shutil.copytree(checkpoint, Path(scratch, "copy")))
    _write_json(folder / f"{name}.checkpoint.json", cases.observe(resumed, case))


def store_scores(folder, name):
    """Each destination also gets an ordinary table, `notes`."""
    db = databases.connect("shop")
    models = {table: reldl.load(folder / f"{model}.model") for table, model in cases.SCORE_TABLES.items()}
    scores = {table: model.predict(db, at=cases.SCORES_AT) for table, model in models.items()}
    metrics = {table: dict(models[table].evaluate(db=db, scores=scores[table])) for table in scores}
    _write_json(folder / f"{name}.json", metrics)

    place = folder / name
    notes = "CREATE TABLE notes (note_id INTEGER PRIMARY KEY)"

    def write_tables(destination):
        for table, frame in scores.items():
            reldl.write(frame, destination, table)

    for suffix in ("parquet", "csv"):
        (place / suffix).mkdir(parents=True)
        (place / suffix / "notes.csv").write_text("note_id\n1\n")
        for table, frame in scores.items():
            reldl.write(frame, place / suffix / f"{table}.{suffix}")
    for suffix, connect in {"sqlite": sqlite3.connect, "duckdb": duckdb.connect}.items():
        with closing(connect(place / f"scores.{suffix}")) as connection:
            connection.execute(notes)
        write_tables(place / f"scores.{suffix}")
    for start, dump in {servers.postgresql: _dump_postgresql, servers.mariadb: _dump_mariadb}.items():
        with start() as server:
            database = server.create_database()
            server.run(database, notes)
            write_tables(server.url(database))
            (place / f"{start.__name__}.sql").write_text(_statements(dump(server, database)))


def _dump_postgresql(server, database):
    return ["pg_dump", "--no-owner", "--rows-per-insert=1000", server.url(database)]


def _dump_mariadb(server, database):
    address = ["--host=127.0.0.1", f"--port={server.admin.port}"]
    login = ["--user=admin", f"--password={servers.PASSWORD}"]
    return ["mariadb-dump", "--no-defaults", "--compact", *address, *login, database]


def _statements(command):
    """A dump without its comments, settings and commands to the client."""
    dump = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    skipped = ("--", "/*", "\\", "SET ", "SELECT ")
    return "".join(f"{line}\n" for line in dump.splitlines() if line and not line.startswith(skipped))


def _write_json(path, values):
    """One line for each entry, with the digits that a float32 has."""
    rounded = json.loads(json.dumps(values), parse_float=lambda text: float(f"{float(text):.7g}"))
    lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in rounded.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main(folder, *wanted):
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", reldl.InSampleWarning)
    databases.write_missing()
    Path(folder).mkdir(exist_ok=True)
    jobs = {
        store_encoder: cases.ENCODERS,
        store_model: cases.MODELS,
        store_checkpoint: cases.CHECKPOINTS,
        store_scores: ["scores"],
    }
    for store, names in jobs.items():
        for name in names:
            if name in wanted or not wanted:
                print(name, flush=True)
                store(Path(folder), name)


if __name__ == "__main__":
    main(*sys.argv[1:])
