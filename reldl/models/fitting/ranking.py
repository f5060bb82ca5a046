"""The study of a ranking task, whose examples are slates of items."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from reldl.features.graph.build import graph_of
from reldl.features.graph.walk import CUTOFF, NODE
from reldl.models.estimators.base import Estimator, FittedEstimator, Members
from reldl.models.estimators.context import FitContext
from reldl.models.estimators.ensemble import Ensemble, MemberOutputs
from reldl.models.estimators.ranking import candidate_outputs, recommend
from reldl.models.fitting.trainer import Trainer
from reldl.models.ranking.candidates import OWN, POPULAR, labelled_candidates, pair_codes
from reldl.models.ranking.history import CANDIDATES, VISIT, InteractionHistory, RankingSpec
from reldl.models.ranking.metapaths import Interactions, Metapath, metapaths_between
from reldl.models.ranking.towers import RankingContext
from reldl.models.training.examples import Examples
from reldl.task.labels.lists import rows_listed
from reldl.utils.errors import Error
from reldl.utils.jit import Array

_MOST_ROUTES = 3
_ROUTE_SAMPLE = 2048
_MOST_PAIRS = 400_000
_AT_ONCE = 512


class RankingTrainer(Trainer):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        task, seeds, training = self.pipeline.task, self.examples.seeds, self.labels.of("train")
        assert task.target
        nodes = graph_of(self.point_in_time).nodes[task.target]
        whose, rows = rows_listed(self.labels.values, self.point_in_time, task.target)
        hits = csr_array((np.ones(len(rows), bool), (whose, nodes.of_row[rows])), (len(seeds), len(nodes)))
        itself = bool(((nodes.of_row[rows] == seeds[whose, NODE]) & (whose < len(training))).any())
        routes = self._routes(task.target, hits)
        self.spec = RankingSpec(task.entity, task.target, routes, self.frame.unit, task.repeats, itself)
        if not task.repeats and not self.spec.is_personal:
            raise Error(
                f"`repeats=False` needs rows that link {task.entity!r} to {task.target!r}, and the schema "
                "has none. Declare their `foreign_keys`, or leave `repeats` out."
            )
        self.frame = RankingContext.of(self.frame, self.spec)
        self._history = InteractionHistory(self.point_in_time, self.spec)
        slates, labels = labelled_candidates(self._history, seeds, hits, self.frame.seed)
        self.examples = replace(self.examples, seeds=np.hstack([seeds, slates]), labels=labels)
        for split in ("train", "val"):
            if not (self.split(split).labels > 0).any():
                raise Error(
                    f"No {split} label lists an item that exists at its cutoff"
                    f"{'' if task.repeats else ' and is no repeat'}, so there is nothing to learn. A row of "
                    f"{task.target!r} exists from its time, or else from the first timed row that refers to it."
                )

    def outputs(self, members: Members, examples: Examples) -> MemberOutputs:
        return candidate_outputs(members, self.spec, self.point_in_time, examples.seeds)

    def held_out(
        self, ensemble: Ensemble, split: str, outputs: MemberOutputs | None = None
    ) -> dict[str, Array]:
        """The outputs on a split's slates are of no use here: its labels had a say in those slates."""
        seeds = self.split(split).seeds[:, VISIT]
        return recommend(ensemble, self.spec, self.point_in_time, seeds, self.pipeline.task.k)

    def tables(self, ensemble: Ensemble) -> set[str]:
        return super().tables(ensemble) | self.spec.tables

    def _fit_member(
        self, estimator: Estimator, examples: Examples, validation: Examples | None, context: FitContext
    ) -> FittedEstimator:
        if estimator.scores_candidates:
            return estimator.fit(examples, validation, context)
        checked = validation and self._pairs(validation, _MOST_PAIRS // 4)
        return estimator.fit(self._pairs(examples, _MOST_PAIRS), checked, context)

    def _pairs(self, examples: Examples, most: int) -> Examples:
        """A sample of the slates' own and popular items, each an example."""
        labels = examples.labels[:, : OWN + POPULAR]
        luck = np.random.default_rng(self.frame.seed).random(labels.shape, np.float32)
        kept = (labels != 0) & (luck < most / np.count_nonzero(labels))
        seeds = examples.seeds[:, : CANDIDATES.start + OWN + POPULAR].copy()
        seeds[:, CANDIDATES][~kept] = -1
        parts = np.split(seeds, range(_AT_ONCE, len(seeds), _AT_ONCE))
        table, whose = (
            np.concatenate([self._history.of_pairs_and_items(x)[0] for x in parts]),
            np.nonzero(kept)[0],
        )
        return Examples(seeds[whose, VISIT], table, labels[kept], examples.weights[whose])

    def _routes(self, target: str, hits: csr_array) -> tuple[Metapath, ...]:
        """First the route whose events in a window are most like its labels, then those that best foretell them."""
        task, random = self.pipeline.task, np.random.default_rng(self.frame.seed)
        sample = random.permutation(self.labels.of("train"))[:_ROUTE_SAMPLE]
        seeds, cutoffs = self.examples.seeds[sample], self.labels.cutoffs[sample]
        ends = np.array([task.horizon.after(x) for x in cutoffs])
        wanted, alike, telling = pair_codes(*hits[sample].nonzero()), {}, {}
        for route in metapaths_between(self.point_in_time.schema, task.entity, target):
            events = Interactions(self.point_in_time, route, task.entity, target, self.frame.unit)
            whose, items, times = events.before(seeds[:, NODE], ends)
            codes = pair_codes(whose, items)
            window = np.unique(codes[times >= cutoffs[whose]])
            alike[route] = np.isin(wanted, window).sum() / (len(wanted) + len(window) + 1)
            telling[route] = np.isin(wanted, codes[times < seeds[whose, CUTOFF]]).sum()
        first = max(alike, key=lambda x: (alike[x], telling[x]))
        others = sorted((x for x in telling if x != first), key=lambda x: -telling[x])
        return (first, *others)[:_MOST_ROUTES]
