"""From what is declared, and the rows, to a schema with nothing left to infer."""

import json
from collections.abc import Mapping
from copy import deepcopy

import numpy as np
import polars as pl

from reldl.data.discovery.clocks import find_time_columns, likely_times, second_look
from reldl.data.discovery.coded_times import type_coded_times
from reldl.data.discovery.columns import match_linked_times, type_private, type_times, type_values
from reldl.data.discovery.composite_links import find_composite_links
from reldl.data.discovery.findings import Findings
from reldl.data.discovery.inheritance import find_inheritance
from reldl.data.discovery.link_decisions import report_links
from reldl.data.discovery.links import find_links, key_columns
from reldl.data.discovery.load_times import find_delays
from reldl.data.discovery.merging import merged
from reldl.data.discovery.primary_keys import adopt_referenced_keys, adopt_unlinked_keys, find_primary_keys
from reldl.data.discovery.repeated_ids import derive_entities
from reldl.data.discovery.timeline import Timeline
from reldl.data.discovery.undated import check_dated
from reldl.data.discovery.waits import find_waits
from reldl.data.discovery.zones import allow_for_zones
from reldl.data.schema import Decision, Entry, Schema
from reldl.data.schema.entries import infers_links
from reldl.data.snapshot.array_cache import ArrayCache
from reldl.data.snapshot.arrays import Chunks
from reldl.data.snapshot.conforming import conformed, retyped
from reldl.data.snapshot.snapshot import Snapshot
from reldl.utils.caller import warn
from reldl_connectors import Catalog


def discover(
    catalog: Catalog,
    declared: Mapping[str, Entry],
    stored: Mapping[str, pl.DataFrame],
    timezone: str,
    array_cache: ArrayCache,
    *,
    is_zone_given: bool,
) -> Snapshot:
    """Infer all that is not declared, and return the stored rows under the resulting schema.

    For rows on disk the schema is inferred once, and cached with its warnings.
    """
    if array_cache.folder is None:
        snapshot, doubts = _infer(catalog, declared, stored, timezone, array_cache, is_zone_given)
        _warn(doubts)
        return snapshot

    def infer() -> Chunks:
        snapshot, doubts = _infer(catalog, declared, stored, timezone, array_cache, is_zone_given)
        return [(np.frombuffer(_to_json(snapshot.schema, doubts), np.uint8),)]

    (content,) = array_cache.cached_arrays("schema", lambda: (catalog, declared, is_zone_given), infer)
    schema, doubts = _from_json(content.tobytes())
    _warn(doubts)
    return conformed(schema, stored, timezone, array_cache)


def _infer(
    catalog: Catalog,
    declared: Mapping[str, Entry],
    stored: Mapping[str, pl.DataFrame],
    timezone: str,
    array_cache: ArrayCache,
    is_zone_given: bool,
) -> tuple[Snapshot, list[str]]:
    """The snapshot, and what to warn of. Each step fills in more of the findings, and needs those before it."""
    findings = Findings(deepcopy(dict(declared)), dict(stored), timezone)

    # Plain times come first, so that they are not taken for keys. The other types depend on the keys.
    type_times(findings, catalog)
    _find_keys(findings, catalog)
    type_private(findings, catalog)
    type_values(findings, catalog)

    # To choose each table's source of time, rows are compared with their parents and children.
    snapshot = conformed(findings.schema(), stored, timezone, array_cache)
    timeline = Timeline(snapshot, likely_times(findings, snapshot))
    type_coded_times(findings, declared, timeline)
    match_linked_times(findings)
    if findings.schema() != snapshot.schema:
        snapshot = retyped(snapshot, findings.schema())
        timeline = Timeline(snapshot, likely_times(findings, snapshot))
    timeline = second_look(findings, timeline)
    find_time_columns(findings, timeline)
    find_inheritance(findings, timeline)
    find_waits(findings, declared, timeline)
    find_delays(findings, declared, timeline)

    check_dated(findings, declared, timeline)
    if not is_zone_given:
        allow_for_zones(findings)

    # Derived tables have no time, so they come last and change no clock.
    snapshot = derive_entities(findings, declared, snapshot.under(findings.schema()))
    findings.decisions = merged(
        findings.decisions, {name: table.columns for name, table in catalog.tables.items()}
    )
    return snapshot.under(findings.schema()), findings.doubts


def _find_keys(findings: Findings, catalog: Catalog) -> None:
    """Primary keys, then the foreign keys to them, then the primary keys that only those reveal."""
    without_primary_key = find_primary_keys(findings)
    without_foreign_keys = [name for name in findings.frames if infers_links(findings.entries[name])]
    if without_foreign_keys:
        # Where a database declares foreign keys at all, a table without any most likely has none.
        declares_some = any(table.foreign_keys for table in catalog.tables.values())
        columns = key_columns(findings)
        find_links(findings, columns, without_foreign_keys, by_name_only=declares_some)
        find_composite_links(findings, columns, without_foreign_keys)
    adopt_referenced_keys(findings, without_primary_key)
    adopt_unlinked_keys(findings, without_primary_key)
    report_links(findings)


def _warn(doubts: list[str]) -> None:
    for doubt in doubts:
        warn(doubt)


def _to_json(schema: Schema, doubts: list[str]) -> bytes:
    evidence = [[table, column, why] for (table, column), why in schema.evidence.items()]
    decisions = [decision.to_dict() for decision in schema.decisions]
    cached = {"tables": schema.to_dict(), "evidence": evidence, "decisions": decisions, "doubts": doubts}
    return json.dumps(cached).encode()


def _from_json(content: bytes) -> tuple[Schema, list[str]]:
    cached = json.loads(content)
    evidence = {(table, column): why for table, column, why in cached["evidence"]}
    decisions = tuple(map(Decision.from_dict, cached["decisions"]))
    return Schema(Schema.from_dict(cached["tables"]).tables, evidence, decisions), cached["doubts"]
