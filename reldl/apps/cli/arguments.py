"""The command's grammar. It imports nothing heavy, so that `--help` is instant."""

import argparse
import os
import re
from importlib.metadata import version
from typing import NoReturn

from reldl.utils.errors import without_passwords

_PLACE = "or env:NAME for the one in that environment variable"
_EPILOG = """exit codes: 0 done, 1 bad input or an unreachable database, 2 bad usage,
3 a feed has stalled, 4 a fault in reldl or its surroundings, 130 interrupted"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # argparse quotes the arguments that it cannot place.
        super().error(without_passwords(message))


def parser() -> argparse.ArgumentParser:
    top = _Parser(prog="reldl", description="Predict from a relational database.", epilog=_EPILOG)
    top.add_argument("--version", action="version", version=f"reldl {version('reldl')}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        added.add_argument("--json", action="store_true", help="print one JSON object, on failure too")
        added.add_argument("--debug", action="store_true", help="print a traceback on failure")
        return added

    inspect = command("inspect", "show a database's keys, links and clocks, and what is left out")
    _add_source(inspect)
    inspect.add_argument("task", nargs="?", help="a .sql task file or a column, to audit the columns against")
    inspect.add_argument(
        "-o", "--output", metavar="FILE", help="save the schema as YAML, to edit for --schema"
    )

    labels = command("labels", "count a task's labels by split")
    _add_source(labels)
    _add_task(labels)
    _add_output(labels, "labels")

    fit = command("fit", "fit a model, save it and show its held-out metrics")
    _add_source(fit)
    _add_task(fit)
    fit.add_argument("-o", "--output", required=True, metavar="FILE", help="where to save the model")
    fit.add_argument("--model", default="auto", help="auto (the default), trees, or a layer such as sage")
    fit.add_argument("--seed", type=int, default=0)
    fit.add_argument("--time-budget", metavar="DURATION", help="such as 10min")
    fit.add_argument(
        "--refit", action=argparse.BooleanOptionalAction, help="finally train again on all labels"
    )
    fit.add_argument("--checkpoint", metavar="FOLDER", help="save the work there, and resume from it")
    _add_device(fit)
    _add_workers(fit)

    evaluate = command("evaluate", "show held-out metrics, or compare stored scores with what happened")
    _add_model(evaluate)
    _add_source(evaluate, optional=True)
    evaluate.add_argument("--split", choices=["val", "test"])
    evaluate.add_argument("--by", metavar="COLUMN", help="a segment column of the entity table")
    evaluate.add_argument("--scores", type=_place, metavar="PLACE", help="where predict stored scores")
    _add_table(evaluate)

    predict = command("predict", "check the feeds, score today's entities and report drift")
    _add_model(predict)
    _add_source(predict)
    _add_output(predict, "scores")
    _add_workers(predict)
    predict.add_argument("-k", type=int, metavar="N", help="how many items a ranking lists")
    predict.add_argument("--at", metavar="DATE", help="the cutoff; by default today's UTC midnight")
    predict.add_argument(
        "--allow-stalled",
        action="append",
        default=[],
        metavar="TABLE",
        help="score even if this one has stalled",
    )

    report = command("report", "write one HTML page about a model")
    _add_model(report)
    report.add_argument("-o", "--output", required=True, metavar="FILE")
    return top


def _add_source(command: argparse.ArgumentParser, optional: bool = False) -> None:
    summary = f"a database URL, file or folder, {_PLACE}"
    command.add_argument("source", type=_place, nargs="?" if optional else None, help=summary)
    command.add_argument("--schema", metavar="FILE", help="YAML overrides for keys, clocks and types")
    command.add_argument("--timezone", metavar="ZONE", help="of times that have none; UTC, or the model's")
    command.add_argument("--namespaces", type=_names, metavar="A,B", help="the database schemas to read")
    command.add_argument("--tables", type=_names, metavar="A,B", help="the tables and views to read")
    command.add_argument("--encoding", metavar="NAME", help="of text files, such as cp1252; UTF-8 by default")
    command.add_argument("--snapshot", metavar="FOLDER", help="keep the rows on disk there, not in memory")
    command.add_argument(
        "--append-only",
        type=_names,
        metavar="A,B",
        help="the tables of which --snapshot copies only new rows",
    )
    command.add_argument("--memory-limit", metavar="SIZE", help="such as 6GB")


def _add_task(command: argparse.ArgumentParser) -> None:
    summary = "a .sql file that starts with lines such as '-- entity: customers', or the column to predict"
    command.add_argument("task", help=summary)
    command.add_argument("--kind", help="such as binary or multiclass; inferred by default")
    command.add_argument("--metric", help="what to optimise, such as auroc or mae")
    command.add_argument("--horizon", metavar="DURATION", help="how far the label looks ahead, such as 30d")


def _add_model(command: argparse.ArgumentParser) -> None:
    command.add_argument("model_file", metavar="model", help="the file that fit saved")
    _add_device(command)


def _add_device(command: argparse.ArgumentParser) -> None:
    command.add_argument("--device", default="auto", help="auto (the default), cpu or cuda")


def _add_workers(command: argparse.ArgumentParser) -> None:
    command.add_argument("--workers", type=int, metavar="N", help="share the work among so many Ray workers")


def _add_output(command: argparse.ArgumentParser, what: str) -> None:
    summary = f"a Parquet or CSV file for the {what}, or a database URL, {_PLACE}"
    command.add_argument(
        "-o", "--output", type=_place, required=what == "scores", metavar="PLACE", help=summary
    )
    _add_table(command)


def _add_table(command: argparse.ArgumentParser) -> None:
    command.add_argument("--table", metavar="NAME", help="the table, if that place is a database")
    command.add_argument("--table-namespace", metavar="NAME", help="its schema, if not the default one")


def _place(text: str) -> str:
    """A URL on the command line would show its password to everyone who can list processes."""
    if not (match := re.fullmatch(r"env:(\w+)", text)):
        return text
    if not os.environ.get(match[1]):
        raise argparse.ArgumentTypeError(f"the environment variable {match[1]} is not set")
    return os.environ[match[1]]


def _names(text: str) -> list[str]:
    return text.split(",")
