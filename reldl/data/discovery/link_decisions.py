"""The choices about links that are worth a user's check."""

from typing import Any

from reldl.data.discovery.findings import Findings
from reldl.data.schema import Decision, Link
from reldl.data.schema.entries import Entry, labelled, write_override


def report_links(findings: Findings) -> None:
    """Run once all links are known, since an override of `foreign_keys` has to repeat those that stay."""
    for link, why in findings.refused_links.items():
        others = [other for other in findings.links(link.child) if other.columns != link.columns]
        declaration = _declaring(link.child, [*others, link])
        reading = f"{link.child}.{link.name} is no link"
        findings.decisions.append(Decision((link.child,), reading, why, declaration, withholds=True))
        findings.doubts.append(
            f"Column {link.name!r} of table {link.child!r} is no link until you declare it, since {why}. "
            f"To take the first, give schema={declaration}."
        )
    for link in findings.unsure_links:
        others = [other for other in findings.links(link.child) if other != link]
        reading = f"{link.child}.{link.name} is a link to {link.parent}"
        evidence = "its values span that table's keys, though no name says so"
        findings.decisions.append(Decision((link.child,), reading, evidence, _declaring(link.child, others)))


def _declaring(table: str, links: list[Link]) -> dict[str, Any]:
    return {table: write_override(Entry(foreign_keys=labelled(links)))}
