"""From what is declared, and the rows, to a schema with nothing left to infer."""

from collections.abc import Mapping
from copy import deepcopy

import polars as pl

from reldl.discovery.clocks import find_clocks, likely_clocks
from reldl.discovery.columns import type_times, type_values
from reldl.discovery.findings import Findings
from reldl.discovery.inheritance import find_inheritance
from reldl.discovery.timeline import Timeline
from reldl.schema import Entry
from reldl.snapshot.conforming import conformed
from reldl.snapshot.snapshot import Snapshot
from reldl_connectors import Catalog


def discover(
    catalog: Catalog, declared: Mapping[str, Entry], stored: Mapping[str, pl.DataFrame], timezone: str
) -> Snapshot:
    """The stored rows under the schema that they and the declarations give."""
    findings = Findings(deepcopy(dict(declared)), dict(stored), timezone)
    type_times(findings, catalog)
    type_values(findings, catalog)
    snapshot = conformed(findings.schema(), stored, timezone)
    timeline = Timeline(snapshot, likely_clocks(findings))
    find_clocks(findings, timeline)
    find_inheritance(findings, timeline)
    return snapshot.under(findings.schema())
