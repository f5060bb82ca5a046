"""Each command, which returns its result as text and as plain values."""

import os
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

import polars as pl

# Through the package's lazy names, so that commands without a model load no torch.
import reldl
from reldl.apps.cli.failures import Stalled
from reldl.apps.cli.sample import ScoreSample
from reldl.data.snapshot.cells import as_items
from reldl.data.snapshot.copy import source_errors
from reldl.features.required_history import MissingHistoryWarning
from reldl.inspection.monitoring.feeds import stall_message
from reldl.utils.errors import Error, unknown
from reldl.utils.times import show, to_datetime, to_instant
from reldl_connectors import read_scores

Result = tuple[str, dict[str, Any]]

_TASK_OPTIONS = "kind", "metric", "horizon"


def inspect(options: Namespace) -> Result:
    task = options.task and _task(options.task)
    db = _connect(options)
    audit, rows = db.audit(task), {name: frame.height for name, frame in db.snapshot().frames.items()}
    if options.output:
        db.schema.save(options.output)
    lines = [repr(db.schema), "", "Rows: " + ", ".join(f"{name} {count:,}" for name, count in rows.items())]
    left_out = audit.filter(~pl.col("used"))["table", "column", "reason"]
    lines += [f"Not used: {table}.{column}: {reason}" for table, column, reason in left_out.rows()]
    return "\n".join(lines), {"schema": db.schema.to_dict(), "rows": rows, "audit": audit.to_dicts()}


def labels(options: Namespace) -> Result:
    task = _task(options.task, **_given(options, *_TASK_OPTIONS))
    found = task.labels(_connect(options))
    if options.output:
        _write(found, options)
    splits = [_split_summary(part) for part in found.partition_by("split", maintain_order=True)]
    lines = [f"{found.height:,} labels"]
    for x in splits:
        period = f" at {x['first_cutoff']} to {x['last_cutoff']}" if x["first_cutoff"] else ""
        values = f"mean {x['mean']:.4g}" if "mean" in x else f"{x['classes']:,} classes"
        lines.append(f"{x['split']:<6}{x['count']:>11,}{period}, {values}")
    return "\n".join(lines), {"count": found.height, "splits": splits}


def fit(options: Namespace) -> Result:
    from reldl.api.model_file import check_destination

    task = _task(options.task, **_given(options, *_TASK_OPTIONS))
    check_destination(options.output)  # Found out now, rather than after an hour of training.
    settings = _given(options, "model", "seed", "time_budget", "device", "refit", "checkpoint", "workers")
    model = reldl.fit(_connect(options), task, **settings)
    model.save(options.output)
    evaluation = model.evaluate()
    text = f"{evaluation!r}\nSaved the model to {options.output}"
    return text, {"model": options.output, "evaluation": evaluation.to_dict()}


def evaluate(options: Namespace) -> Result:
    if options.source is None and (options.by or options.scores):
        raise Error("--by and --scores need the database. Give its URL after the model file.")
    model, db = _load(options), options.source and _connect(options)
    scores = None
    if options.scores:
        with source_errors():
            scores = read_scores(options.scores, options.table, namespace=options.table_namespace)
    evaluation = model.evaluate(options.split, db=db, by=options.by, scores=scores)
    return repr(evaluation), evaluation.to_dict()


def predict(options: Namespace) -> Result:
    cutoff = to_instant(options.at or datetime.now(UTC).date(), "cutoff --at")
    at, model, db = to_datetime(cutoff), _load(options), _connect(options)
    feeds = model.feeds(db, at=at)
    for name in set(options.allow_stalled) - model.schema.tables.keys():
        raise unknown("table", name, model.schema.tables, "--allow-stalled")
    if message := stall_message(feeds.filter(~pl.col("table").is_in(options.allow_stalled))):
        raise Stalled(
            f"{message} If the silence is expected, pass --allow-stalled TABLE. Nothing was written."
        )
    # Rows without a time have no cutoff, so the day of scoring stands in for it.
    timed = any(table.is_timed for table in model.schema)
    # Rows that are scored by their own table need no other feed to have caught up, whatever their date.
    every_row = model.task.per_row and len(model.schema.tables) == 1 and not options.at
    with warnings.catch_warnings():
        if model.task.entity not in options.allow_stalled:
            warnings.simplefilter("error", MissingHistoryWarning)
        try:
            batches = model.predict_batches(
                db, at=at if timed and not every_row else None, k=options.k, workers=options.workers
            )
        except MissingHistoryWarning as warning:
            raise Stalled(f"{warning} To go on, pass --allow-stalled TABLE. Nothing was written.") from None
    seen, result = ScoreSample(), {"cutoff": at, "feeds": feeds.to_dicts()}

    def checked() -> Iterator[pl.DataFrame]:
        """An error after the last batch still leaves the destination as it was."""
        for batch in batches:
            yield seen.add(batch.with_columns(pl.col("cutoff").fill_null(at)))
        if not seen.count:
            raise Error(
                f"There is no entity to score at {show(cutoff)}. Check --at and the task's population."
            )
        drift = model.drift(db, seen.rows, at=at)
        for x in drift.filter(pl.col("drifted") | (pl.col("unseen") > 0)).iter_rows(named=True):
            warnings.warn(_drift_message(x), stacklevel=1)
        result["drift"] = drift.to_dicts()

    _write(checked(), options)
    return f"Wrote {seen.count:,} scores at {show(cutoff)}", result | {"count": seen.count}


def report(options: Namespace) -> Result:
    _load(options).report(options.output)
    return f"Wrote the report to {options.output}", {"report": options.output}


COMMANDS: dict[str, Callable[[Namespace], Result]] = {
    command.__name__: command for command in (inspect, labels, fit, evaluate, predict, report)
}


def _task(name: str, **settings: Any) -> "reldl.Task":
    if name.lower().endswith(".sql") or os.path.isfile(name):  # noqa: PTH113 (Path.is_file raises on a long name)
        return reldl.Task.from_file(name, **settings)
    return reldl.Task.from_column(name, **settings)


def _connect(options: Namespace) -> "reldl.Database":
    reading = _given(options, "schema", "timezone", "namespaces", "tables", "encoding")
    return reldl.connect(
        options.source, **reading, **_given(options, "snapshot", "append_only", "memory_limit")
    )


def _given(options: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def _load(options: Namespace) -> "reldl.Model":
    return reldl.load(options.model_file, device=options.device)


def _write(frame: pl.DataFrame | Iterable[pl.DataFrame], options: Namespace) -> None:
    # A command covers a whole population, so an entity that has left it must not keep its old row.
    reldl.write(frame, options.output, options.table, namespace=options.table_namespace, replace="cutoffs")


def _split_summary(part: pl.DataFrame) -> dict[str, Any]:
    values, cutoffs = part["label"], part["cutoff"]
    summary = {"split": part["split"][0], "count": part.height}
    summary |= {"first_cutoff": cutoffs.min(), "last_cutoff": cutoffs.max()}
    if values.dtype == pl.Boolean or values.dtype.is_numeric():
        return summary | {"mean": values.mean()}
    return summary | {"classes": (as_items(values)[0] if values.dtype.is_nested() else values).n_unique()}


def _drift_message(row: dict[str, Any]) -> str:
    name = f"{row['table']}.{row['column']}" if row["table"] else f"The scores' column {row['column']!r}"
    findings = [f"has drifted (PSI {row['psi']:.2f})"] * row["drifted"]
    findings += [f"holds {row['unseen']:,} values that training never saw"] * bool(row["unseen"])
    return f"{name} {' and '.join(findings)}, in {row['rows']:,} recent rows."
