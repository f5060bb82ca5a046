"""How often the checks for lost rows and links raise an alarm on sound tables, and how often they find a fault.

Each timed table is checked on the day after each of up to 200 of its days, as if the database ended there. Then
the same is done with a fault in its last 14 days that have rows: a tenth of the rows, or none with its link.
Every input is checked too, for going empty or constant, where a model would watch only those that matter to it.

    python -m benchmarks.feeds FOLDER ...

Each FOLDER holds one file a table, and perhaps a `dataset.json` whose `tables` is their schema.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

import numpy as np

import reldl
from reldl.data.snapshot.snapshot import Snapshot
from reldl.inspection.monitoring.lately import is_total_loss, too_few_rows, too_few_sound
from reldl.inspection.monitoring.losses import thinned, unsound_rows
from reldl.inspection.monitoring.tallies import all_rows, filled_rows, linked_rows, varied_rows
from reldl.utils.times import DAY

CUTOFFS = 200
FAULTY_DAYS = 14
HOLIDAY_DAYS = 3


def cut(counts: np.ndarray, share: float) -> np.ndarray:
    return np.append(counts[:-FAULTY_DAYS], np.ceil(counts[-FAULTY_DAYS:] * share)).astype(np.int64)


def check(snapshot: Snapshot, table: str, verbose: bool) -> Counter[str]:
    """The first quarter of the table's days is left out, as a model would have been fitted on them."""
    days = all_rows(snapshot, table).days
    days = days[len(days) // 4 :]
    counts: Counter[str] = Counter()
    for end in (days[:: len(days) // CUTOFFS + 1] + 1) * DAY:
        fault = thinned(snapshot, table, None, end, HOLIDAY_DAYS)
        fault = fault or unsound_rows(snapshot, table, snapshot.schema.tables, None, end)
        counts.update(checks=1, alarms=fault is not None)
        if fault and verbose:
            print(np.datetime64(int(end), "us"), table, fault)
        rows = all_rows(snapshot, table).before(end)
        counts["thinning found"] += bool(too_few_rows(rows._replace(rows=cut(rows.rows, 0.1)), HOLIDAY_DAYS))
        for link in snapshot.schema[table].links:
            linked = linked_rows(snapshot, link).before(end)
            counts["links cut"] += 1
            counts["cuts found"] += bool(too_few_sound(linked._replace(sound=cut(linked.sound, 0))))
        for column in snapshot.schema.inputs(table):
            filled = filled_rows(snapshot, table, column).before(end)
            varied = varied_rows(snapshot, table, column).before(end)
            is_alarm = bool(too_few_sound(filled) or too_few_sound(varied, is_total_loss))
            counts.update({"column checks": 1, "column alarms": is_alarm})
            if is_alarm and verbose:
                print(np.datetime64(int(end), "us"), table, column)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--verbose", action="store_true", help="print each alarm")
    args = parser.parse_args()
    for folder in args.folders:
        described = folder / "dataset.json"
        schema = json.loads(described.read_text())["tables"] if described.exists() else None
        snapshot = reldl.connect(folder, schema=schema, tables=schema and list(schema)).snapshot()
        timed = [table.name for table in snapshot.schema if table.is_timed and not table.derived]
        counts = sum((check(snapshot, table, args.verbose) for table in timed), Counter())
        print(json.dumps({"database": folder.name, "tables": len(timed), "alarms": 0} | counts), flush=True)


if __name__ == "__main__":
    main()
