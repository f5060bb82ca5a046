"""Each command, which returns its result as text and as plain values."""

import os
from argparse import Namespace
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import polars as pl

# Through the package's lazy names, so that commands without a model load no torch.
import reldl
from reldl.apps.cli.printing import Output
from reldl.data.snapshot.cells import as_items
from reldl.data.snapshot.copy import source_errors
from reldl.utils.errors import Error
from reldl.utils.times import show, to_instant
from reldl_connectors import read_scores

_TASK_OPTIONS = ("kind", "metric", "horizon")
_FIT_OPTIONS = ("model", "seed", "time_budget", "device", "refit", "checkpoint", "workers")
_SOURCE_OPTIONS = (
    "schema",
    "timezone",
    "namespaces",
    "tables",
    "encoding",
    "snapshot",
    "append_only",
    "memory_limit",
)


def inspect(options: Namespace) -> Output:
    task = _task(options.task) if options.task else None
    db = _connect(options)
    audit = db.audit(task)
    heights = {name: frame.height for name, frame in db.snapshot().frames.items()}
    if options.output:
        db.schema.save(options.output)
    sizes = ", ".join(f"{name} {height:,}" for name, height in heights.items())
    lines = [repr(db.schema), "", f"Rows: {sizes}"]
    for unused in audit.filter(~pl.col("used")).iter_rows(named=True):
        lines.append(f"Not used: {unused['table']}.{unused['column']}: {unused['reason']}")
    decisions = [decision.to_dict() for decision in db.schema.decisions]
    facts = {
        "schema": db.schema.to_dict(),
        "decisions": decisions,
        "rows": heights,
        "audit": audit.to_dicts(),
    }
    return Output("\n".join(lines), facts)


def labels(options: Namespace) -> Output:
    task = _task(options.task, **_given(options, _TASK_OPTIONS))
    labelled = task.labels(_connect(options))
    if options.output:
        _write(options, labelled)
    splits = [_split_summary(split) for split in labelled.partition_by("split", maintain_order=True)]
    lines = [f"{labelled.height:,} labels", *map(_split_line, splits)]
    return Output("\n".join(lines), {"count": labelled.height, "splits": splits})


def fit(options: Namespace) -> Output:
    from reldl.api.model_file import check_destination

    task = _task(options.task, **_given(options, _TASK_OPTIONS))
    check_destination(options.output)  # Found out now, rather than after an hour of training.
    model = reldl.fit(_connect(options), task, **_given(options, _FIT_OPTIONS))
    model.save(options.output)
    evaluation = model.evaluate()
    text = f"{evaluation!r}\nSaved the model to {options.output}"
    return Output(text, {"model": options.output, "evaluation": evaluation.to_dict()})


def evaluate(options: Namespace) -> Output:
    if options.source is None and (options.by or options.scores):
        raise Error("--by and --scores need the database. Give its URL after the model file.")
    model = _load(options)
    db = _connect(options) if options.source else None
    scores = None
    if options.scores:
        with source_errors():
            scores = read_scores(options.scores, options.table, namespace=options.table_namespace)
    evaluation = model.evaluate(options.split, db=db, by=options.by, scores=scores)
    return Output(repr(evaluation), evaluation.to_dict())


def predict(options: Namespace) -> Output:
    if options.at:
        to_instant(options.at, "cutoff --at")  # A mistake shows before the model loads.
    session = reldl.ScoringSession(_load(options), _connect(options), allow_stalled=options.allow_stalled)
    result = session.score(options.at, k=options.k, workers=options.workers, sink=partial(_write, options))
    changed = result.drift.filter(pl.col("drifted") | (pl.col("unseen") > 0))
    values = {
        "cutoff": result.cutoff,
        "feeds": result.feeds.to_dicts(),
        "drift": result.drift.to_dicts(),
        "count": result.count,
    }
    text = f"Wrote {result.count:,} scores at {show(to_instant(result.cutoff, 'cutoff'))}"
    return Output(text, values, [_drift_notice(column) for column in changed.iter_rows(named=True)])


def report(options: Namespace) -> Output:
    _load(options).report(options.output)
    return Output(f"Wrote the report to {options.output}", {"report": options.output})


COMMANDS: dict[str, Callable[[Namespace], Output]] = {
    "inspect": inspect,
    "labels": labels,
    "fit": fit,
    "evaluate": evaluate,
    "predict": predict,
    "report": report,
}


def _task(name: str, **settings: Any) -> "reldl.Task":
    if name.lower().endswith(".sql") or os.path.isfile(name):  # noqa: PTH113 (Path.is_file raises on a long name)
        return reldl.Task.from_file(name, **settings)
    return reldl.Task.from_column(name, **settings)


def _connect(options: Namespace) -> "reldl.Database":
    return reldl.connect(options.source, **_given(options, _SOURCE_OPTIONS))


def _given(options: Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Those of the options that the user gave."""
    return {name: getattr(options, name) for name in names if getattr(options, name) is not None}


def _load(options: Namespace) -> "reldl.Model":
    return reldl.load(options.model_file, device=options.device)


def _write(options: Namespace, frame: pl.DataFrame | Iterable[pl.DataFrame]) -> None:
    # A command covers a whole population, so an entity that has left it must not keep its old row.
    reldl.write(frame, options.output, options.table, namespace=options.table_namespace, replace="cutoffs")


def _split_summary(split: pl.DataFrame) -> dict[str, Any]:
    summary = {
        "split": split["split"][0],
        "count": split.height,
        "first_cutoff": split["cutoff"].min(),
        "last_cutoff": split["cutoff"].max(),
    }
    values = split["label"]
    if values.dtype == pl.Boolean or values.dtype.is_numeric():
        return summary | {"mean": values.mean()}
    if values.dtype.is_nested():
        values, _ = as_items(values)
    return summary | {"classes": values.n_unique()}


def _split_line(summary: dict[str, Any]) -> str:
    line = f"{summary['split']:<6}{summary['count']:>11,}"
    if summary["first_cutoff"]:
        line += f" at {summary['first_cutoff']} to {summary['last_cutoff']}"
    if "mean" in summary:
        return f"{line}, mean {summary['mean']:.4g}"
    return f"{line}, {summary['classes']:,} classes"


def _drift_notice(drift: dict[str, Any]) -> str:
    """For one row of `Model.drift`."""
    name = (
        f"{drift['table']}.{drift['column']}" if drift["table"] else f"The scores' column {drift['column']!r}"
    )
    findings = []
    if drift["drifted"]:
        findings.append(f"has drifted (PSI {drift['psi']:.2f})")
    if drift["unseen"]:
        findings.append(f"holds {drift['unseen']:,} values that training never saw")
    return f"{name} {' and '.join(findings)}, in {drift['rows']:,} recent rows."
