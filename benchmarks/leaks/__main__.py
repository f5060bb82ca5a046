"""Whether the reported AUROC is the one that a user gets, on generated databases with leaks.

    python -m benchmarks.leaks --seeds 0:100 [--audit-only] [--declare-clocks] [--explain]

Only keys and links are declared. "Missed" and "lost" go by the audit's list, so a leak that is made harmless
in another way, such as by a later clock, is still named; the gap is what counts. "Base" inputs are the honest
columns that every case has, and they are counted apart from the planted innocents.
"""

import argparse
import time
import warnings
from collections import Counter
from dataclasses import dataclass, field

import polars as pl

from benchmarks.leaks.generate import Case, generate
from benchmarks.leaks.measure import Result, is_used, measure

TOLERANCE = 0.02


@dataclass
class Tally:
    gaps: list[float] = field(default_factory=list)
    failures: int = 0
    planted: Counter[str] = field(default_factory=Counter)
    """Inputs, by role. Those of a case that failed count as planted, and as not used."""
    used: Counter[str] = field(default_factory=Counter)
    missed: Counter[str] = field(default_factory=Counter)
    lost: Counter[str] = field(default_factory=Counter)

    def add(self, case: Case, result: Result) -> str:
        """Count a result, and describe it in a line."""
        missed, lost = [], []
        for planted in case.world.inputs:
            used = is_used(case.world, planted, result.audit)
            self.used[planted.role] += used
            if planted.role == "leak" and used:
                missed.append(planted.kind)
            elif planted.role != "leak" and not used:
                lost.append(planted.kind)
        self.missed.update(missed)
        self.lost.update(lost)

        figures = ""
        if result.reported is not None and result.live is not None:
            gap = result.reported - result.live
            self.gaps.append(gap)
            mark = " " if abs(gap) < TOLERANCE else "!"
            figures = f"reported {result.reported:.3f}  live {result.live:.3f}  gap {gap:+.3f}{mark} "
        leaks = sum(planted.role == "leak" for planted in case.world.inputs)
        return f"{figures}missed {len(missed)}/{leaks} [{', '.join(missed)}]  lost [{', '.join(lost)}]"

    def show(self, cases: int) -> None:
        print(f"\nRefused or crashed: {self.failures} of {cases}")
        if self.gaps:
            print(f"Gap under {TOLERANCE}: {sum(abs(gap) < TOLERANCE for gap in self.gaps)} of {cases}")
        for role, title in {
            "innocent": "Innocents kept",
            "base": "Base kept",
            "leak": "Leaks missed",
        }.items():
            used, planted = self.used[role], self.planted[role]
            print(f"{title}: {used} of {planted} ({used / max(planted, 1):.1%})")
        for title, kinds in {"Missed": self.missed, "Lost": self.lost}.items():
            print(f"{title}:", ", ".join(f"{kind} {count}" for kind, count in kinds.most_common()) or "none")


def explain(case: Case, audit: pl.DataFrame) -> None:
    """Print the audit under the true names."""
    world = case.world
    names = {world.alias(table): table for table in world.tables}
    for table in world.tables.values():
        names |= {world.alias(table.name, column): column for column in (*table.columns, "key")}
    for table, column, used, reason in audit.select("table", "column", "used", "reason").rows():
        line = f"    {'used' if used else 'OUT '} {table} / {column} - {reason}"
        for alias, name in names.items():
            line = line.replace(alias, name)
        print(line)


def read_seeds(text: str) -> list[int]:
    """Seeds such as 0:20, which ends before 20, or 3,7."""
    if ":" in text:
        first, stop = text.split(":")
        return list(range(int(first), int(stop)))
    return [int(seed) for seed in text.split(",")]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=read_seeds, default="0:20", help=read_seeds.__doc__)
    parser.add_argument("--audit-only", action="store_true", help="Fit nothing.")
    parser.add_argument("--declare-clocks", action="store_true", help="Leave no clock to inference.")
    parser.add_argument("--explain", action="store_true", help="Print each audit under the true names.")
    parser.add_argument("--keep-all", action="store_true", help="Keep every input, to see the leaks leak.")
    parser.add_argument("--no-leaks", action="store_true", help="Plant no leaks, to see the gap close.")
    options = parser.parse_args(arguments)

    tally = Tally()
    for seed in options.seeds:
        started = time.process_time()
        case = generate(seed, leaks=not options.no_leaks)
        tally.planted.update(planted.role for planted in case.world.inputs)
        schema = case.world.schema(clocks=options.declare_clocks, keep=options.keep_all)
        try:
            with warnings.catch_warnings(action="ignore"):
                result = measure(case, schema, audit_only=options.audit_only)
        except Exception as error:  # A refusal or a crash is a result too.
            tally.failures += 1
            print(f"{seed:4} {case.task:14} FAILED {type(error).__name__}: {error}", flush=True)
            continue
        seconds = time.process_time() - started
        print(f"{seed:4} {case.task:14} {seconds:4.1f}s  {tally.add(case, result)}", flush=True)
        if options.explain:
            explain(case, result.audit)
    tally.show(len(options.seeds))


if __name__ == "__main__":
    main()
