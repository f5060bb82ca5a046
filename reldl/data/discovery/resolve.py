"""From what is declared, and the rows, to a schema with nothing left to infer."""

import json
import warnings
from collections.abc import Mapping
from copy import deepcopy

import numpy as np
import polars as pl

from reldl.data.discovery.clocks import find_clocks, likely_clocks
from reldl.data.discovery.columns import type_faint_times, type_times, type_values
from reldl.data.discovery.composite_links import find_composite_links
from reldl.data.discovery.findings import Findings
from reldl.data.discovery.inheritance import find_inheritance
from reldl.data.discovery.links import find_links
from reldl.data.discovery.primary_keys import adopt_referenced_keys, adopt_unlinked_keys, find_primary_keys
from reldl.data.discovery.timeline import Timeline
from reldl.data.discovery.undated import check_dated
from reldl.data.schema import Entry, Schema
from reldl.data.snapshot.array_cache import ArrayCache
from reldl.data.snapshot.arrays import Chunks
from reldl.data.snapshot.conforming import conformed
from reldl.data.snapshot.snapshot import Snapshot
from reldl_connectors import Catalog


def discover(
    catalog: Catalog,
    declared: Mapping[str, Entry],
    stored: Mapping[str, pl.DataFrame],
    timezone: str,
    array_cache: ArrayCache,
) -> Snapshot:
    """The stored rows under the schema that they and the declarations give. On disk, it is inferred once."""
    if array_cache.folder is None:
        snapshot, doubts = _infer(catalog, declared, stored, timezone, array_cache)
        _warn(doubts)
        return snapshot

    def infer() -> Chunks:
        snapshot, doubts = _infer(catalog, declared, stored, timezone, array_cache)
        found = snapshot.schema.to_dict(), list(snapshot.schema.evidence.items()), doubts
        return [(np.frombuffer(json.dumps(found).encode(), np.uint8),)]

    (content,) = array_cache.keep("schema", lambda: (catalog, declared), infer)
    tables, evidence, doubts = json.loads(content.tobytes())
    _warn(doubts)
    schema = Schema(Schema.from_dict(tables).tables, {tuple(place): why for place, why in evidence})
    return conformed(schema, stored, timezone, array_cache)


def _warn(doubts: list[str]) -> None:
    for doubt in doubts:
        warnings.warn(doubt, stacklevel=3)


def _infer(
    catalog: Catalog,
    declared: Mapping[str, Entry],
    stored: Mapping[str, pl.DataFrame],
    timezone: str,
    array_cache: ArrayCache,
) -> tuple[Snapshot, list[str]]:
    """The snapshot, and what to warn of."""
    findings = Findings(deepcopy(dict(declared)), dict(stored), timezone)
    type_times(findings, catalog)
    _find_keys(findings, catalog)
    type_faint_times(findings)
    type_values(findings, catalog)
    snapshot = conformed(findings.schema(), stored, timezone, array_cache)
    timeline = Timeline(snapshot, likely_clocks(findings, snapshot))
    find_clocks(findings, timeline)
    find_inheritance(findings, timeline)
    schema = findings.schema()
    for name in schema.tables:
        check_dated(name, schema, declared[name], timeline, findings.doubts)
    return snapshot.under(schema), findings.doubts


def _find_keys(findings: Findings, catalog: Catalog) -> None:
    keyless = find_primary_keys(findings)
    if linkless := [name for name in findings.frames if "foreign_keys" not in findings.entries[name]]:
        # Where a database declares links at all, a table without any most likely has none.
        find_links(findings, linkless, by_name_only=any(x.foreign_keys for x in catalog.tables.values()))
        find_composite_links(findings, linkless)
    adopt_referenced_keys(findings, keyless)
    adopt_unlinked_keys(findings, keyless)
