"""Evidence from the labels: single inputs that predict them implausibly well."""

from collections.abc import Collection, Iterator

import numpy as np

from reldl.audit.association import FEWEST_ROWS, explained, group_numbers, indicators, ranks
from reldl.audit.excerpt import Excerpt
from reldl.audit.hindsight import sounds_mutable
from reldl.graph.kernel import Array
from reldl.labels.examples import Labels
from reldl.snapshot.snapshot import Snapshot

_MOST_LABELS = 20_000
# Shares of the label's variance. Without time there is no future, and only a near copy is suspect.
_IMPLAUSIBLE = 0.75
_IMPLAUSIBLE_NUMBER = 0.9
_IMPLAUSIBLE_IF_SUPPORTED = 0.4
_COPY = 0.95


def giveaways(
    snapshot: Snapshot, entity: str, labels: Labels, updated: Collection[str]
) -> dict[tuple[str, str], str]:
    """By (table, column), the inputs of the entity or of its undated children that give the label away."""
    train = np.random.default_rng(0).permutation(labels.of("train"))
    # One label an entity, or any column that tells entities apart would look prescient.
    examples = train[np.sort(np.unique(labels.rows[train], return_index=True)[1])[:_MOST_LABELS]]
    if len(examples) < FEWEST_ROWS:
        return {}
    target = labels.targets[examples]
    if labels.kind == "regression":
        target = ranks(target)
    elif labels.kind == "multiclass":
        target = indicators(target + 1)
    timed, found = any(table.is_timed for table in snapshot.schema), {}
    for table, column, groups in _inputs(Excerpt(snapshot, entity, labels.rows[examples])):
        bar = _IMPLAUSIBLE_NUMBER if labels.kind == "regression" else _IMPLAUSIBLE
        if table in updated and sounds_mutable(column):
            bar = _IMPLAUSIBLE_IF_SUPPORTED
        if (share := explained(target, groups)) >= (bar if timed else _COPY):
            found[table, column] = (
                f"alone, it explains {share:.0%} of the training labels, which is implausible"
            )
    return found


def _inputs(excerpt: Excerpt) -> Iterator[tuple[str, str, Array]]:
    snapshot = excerpt.snapshot
    for column, groups in excerpt.groups.items():
        yield excerpt.table, column, groups
    for link in snapshot.schema.links:
        # Children without a clock are visible as soon as the entity is.
        child = snapshot.schema[link.child]
        if link.parent == excerpt.table and not child.time and set(child.time_from) <= {link}:
            family = excerpt.children(link)
            counts = group_numbers(np.bincount(family.owners, minlength=len(excerpt)).astype(float))
            yield link.child, link.name, counts
            for column, groups in Excerpt(snapshot, link.child, family.rows).groups.items():
                if column != link.name:
                    of_one_child = np.zeros(len(excerpt), np.int64)
                    of_one_child[family.owners] = groups + 1
                    yield link.child, column, of_one_child
