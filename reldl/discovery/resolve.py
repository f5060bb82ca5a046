"""From what is declared, and the rows, to a schema with nothing left to infer."""

import json
import warnings
from collections.abc import Mapping
from copy import deepcopy

import numpy as np
import polars as pl

from reldl.discovery.clocks import find_clocks, likely_clocks
from reldl.discovery.columns import type_faint_times, type_times, type_values
from reldl.discovery.composite_links import find_composite_links
from reldl.discovery.findings import Findings
from reldl.discovery.inheritance import find_inheritance
from reldl.discovery.links import find_links
from reldl.discovery.primary_keys import adopt_referenced_keys, adopt_unlinked_keys, find_primary_keys
from reldl.discovery.timeline import Timeline
from reldl.discovery.undated import check_dated
from reldl.schema import Entry, Schema
from reldl.snapshot.arrays import Parts
from reldl.snapshot.conforming import conformed
from reldl.snapshot.shelf import Shelf
from reldl.snapshot.snapshot import Snapshot
from reldl_connectors import Catalog


def discover(
    catalog: Catalog,
    declared: Mapping[str, Entry],
    stored: Mapping[str, pl.DataFrame],
    timezone: str,
    shelf: Shelf,
) -> Snapshot:
    """The stored rows under the schema that they and the declarations give. On disk, it is inferred once."""
    if shelf.folder is None:
        return _infer(catalog, declared, stored, timezone, shelf)

    def infer() -> Parts:
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as doubts:
            schema = _infer(catalog, declared, stored, timezone, shelf).schema
        found = schema.to_dict(), list(schema.evidence.items()), [str(doubt.message) for doubt in doubts]
        return [(np.frombuffer(json.dumps(found).encode(), np.uint8),)]

    (content,) = shelf.keep("schema", lambda: (catalog, declared), infer)
    tables, evidence, doubts = json.loads(content.tobytes())
    for doubt in doubts:
        warnings.warn(doubt, stacklevel=2)
    schema = Schema(Schema.from_dict(tables).tables, {tuple(place): why for place, why in evidence})
    return conformed(schema, stored, timezone, shelf)


def _infer(
    catalog: Catalog,
    declared: Mapping[str, Entry],
    stored: Mapping[str, pl.DataFrame],
    timezone: str,
    shelf: Shelf,
) -> Snapshot:
    findings = Findings(deepcopy(dict(declared)), dict(stored), timezone)
    type_times(findings, catalog)
    _find_keys(findings, catalog)
    type_faint_times(findings)
    type_values(findings, catalog)
    snapshot = conformed(findings.schema(), stored, timezone, shelf)
    timeline = Timeline(snapshot, likely_clocks(findings, snapshot))
    find_clocks(findings, timeline)
    find_inheritance(findings, timeline)
    schema = findings.schema()
    for name in schema.tables:
        check_dated(name, schema, declared[name], timeline)
    return snapshot.under(schema)


def _find_keys(findings: Findings, catalog: Catalog) -> None:
    keyless = find_primary_keys(findings)
    if linkless := [name for name in findings.frames if "foreign_keys" not in findings.entries[name]]:
        # Where a database declares links at all, a table without any most likely has none.
        find_links(findings, linkless, by_name_only=any(x.foreign_keys for x in catalog.tables.values()))
        find_composite_links(findings, linkless)
    adopt_referenced_keys(findings, keyless)
    adopt_unlinked_keys(findings, keyless)
