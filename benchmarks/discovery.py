"""How much of a schema is found again once every declaration is stripped.

    python -m benchmarks.discovery FOLDER_OR_FILE... [--no-ignore]

A folder's true schema is its dataset.json. A database file's true links are those it declares; its
true clocks are given as --clock TABLE=COLUMN, or TABLE=@LINK for an inherited one, where `|`
separates equally right answers and an empty one means static. Other tables are taken to be static.
"""

import argparse
import json
import time
from collections import Counter
from pathlib import Path

import pyarrow as pa

import reldl
from reldl.data.schema import Table
from reldl_connectors import Selection, concat, open_source


def stripped(path: Path) -> dict[str, pa.Table]:
    """The rows alone: no keys, no links and no declared types."""
    source = open_source(path)
    selections = [Selection(name, tuple(table.columns)) for name, table in source.catalog().tables.items()]
    batches = {selection.table: [] for selection in selections}
    for name, batch in source.read(selections):
        batches[name].append(batch)
    return {name: concat(parts) for name, parts in batches.items()}


def truth(path: Path, clocks: dict[str, str]) -> dict[str, dict]:
    if path.is_dir():
        tables = json.loads((path / "dataset.json").read_text())["tables"]
        for table in tables.values():
            table["clock"] = f"@{table['time_from']}" if table.get("time_from") else table["time"] or ""
        return tables
    return {
        name: {
            "foreign_keys": {"+".join(key.columns): key.table for key in table.foreign_keys},
            "clock": clocks.get(name, ""),
        }
        for name, table in open_source(path).catalog().tables.items()
    }


def clock_of(table: Table) -> str:
    return table.time or ",".join(f"@{link.name}" for link in table.time_from)


def judge(path: Path, clocks: dict[str, str], ignore: bool) -> Counter:
    tables, frames = truth(path, clocks), stripped(path)
    overrides = {name: {"ignore": table.get("ignore")} for name, table in tables.items()} if ignore else None
    start = time.perf_counter()
    schema = reldl.connect(frames, schema=overrides).schema
    seconds = time.perf_counter() - start

    true = {(name, *link) for name, table in tables.items() for link in table["foreign_keys"].items()}
    found = {(link.child, link.name, link.parent) for link in schema.links if not schema[link.parent].derived}
    wrong = [
        table
        for table in schema.stored_tables
        if clock_of(table) not in tables[table.name]["clock"].split("|")
    ]
    counts = Counter(true=len(true), found=len(true & found), false=len(found - true))
    counts.update(tables=len(tables), clocks=len(tables) - len(wrong))
    print(f"{line(path.stem, counts)}  {seconds:.1f} s")
    for verdict, links in (("missed", true - found), ("not in the true schema", found - true)):
        for child, column, parent in sorted(links):
            print(f"  {verdict}: {child}.{column} -> {parent}")
    for table in wrong:
        print(f"  wrong clock: {table.name} has {clock_of(table) or 'none'}")
    return counts


def line(name: str, counts: Counter) -> str:
    return (
        f"{name:16} links found {counts['found']}/{counts['true']}  false {counts['false']}  "
        f"clocks right {counts['clocks']}/{counts['tables']}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("databases", nargs="+", type=Path)
    parser.add_argument("--clock", action="append", default=[], metavar="TABLE=COLUMN")
    parser.add_argument("--no-ignore", action="store_true", help="leave out dataset.json's ignore lists too")
    args = parser.parse_args()
    clocks = dict(clock.split("=", 1) for clock in args.clock)
    total = sum((judge(path, clocks, not args.no_ignore) for path in args.databases), Counter())
    print(line("total", total))


if __name__ == "__main__":
    main()
