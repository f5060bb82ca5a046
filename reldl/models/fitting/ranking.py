"""The examples of a ranking task, each of which holds an entity's candidate items."""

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
from reldl.task.labels.wall_times import from_wall
from reldl.utils.errors import Error
from reldl.utils.jit import Array

_MOST_METAPATHS = 3
_METAPATH_SAMPLE = 2048
_MOST_PAIRS = 400_000
_SEEDS_AT_ONCE = 512


class RankingTrainer(Trainer):
    """An example is an entity at a cutoff with some 200 candidate items, and its label says which were listed."""

    spec: RankingSpec

    def _make_examples(self, weights: Array, needs_features: bool) -> Examples:
        """It selects no features of the entities: the members get those of each pair."""
        labels = self.labels
        inputs = self.pipeline.transform(self.snapshot, labels.rows, labels.cutoffs)
        hits = self._hits()
        self.spec = self._fit_spec(inputs.seeds, hits)
        self.network_context = RankingContext.of(self.network_context, self.spec)
        self._history = InteractionHistory(self.point_in_time, self.spec)
        candidates, relevance = labelled_candidates(self._history, inputs.seeds, hits, self.seed)
        self._check_hits(relevance)
        return Examples(np.hstack([inputs.seeds, candidates]), inputs.features, relevance, weights)

    @property
    def _target(self) -> str:
        assert self.pipeline.task.target
        return self.pipeline.task.target

    def _hits(self) -> csr_array:
        """`[labels, item nodes]`: whether each label lists each item."""
        nodes = graph_of(self.point_in_time).nodes[self._target]
        owners, rows = rows_listed(self.labels.values, self.point_in_time, self._target)
        shape = len(self.labels.rows), len(nodes)
        return csr_array((np.ones(len(rows), bool), (owners, nodes.of_row[rows])), shape)

    def _fit_spec(self, seeds: Array, hits: csr_array) -> RankingSpec:
        task = self.pipeline.task
        owners, items = hits[: len(self.labels.of("train"))].nonzero()
        lists_itself = bool((items == seeds[owners, NODE]).any())
        metapaths = self._best_metapaths(seeds, hits)
        spec = RankingSpec(
            task.entity, self._target, metapaths, self.pipeline.unit, task.repeats, lists_itself
        )
        if not task.repeats and not spec.is_personal:
            raise Error(
                f"`repeats=False` needs rows that link {task.entity!r} to {task.target!r}, and the schema "
                "has none. Declare their `foreign_keys`, or leave `repeats` out."
            )
        return spec

    def _check_hits(self, relevance: Array) -> None:
        task = self.pipeline.task
        is_hit = relevance > 0
        for split in ("train", "val"):
            if not is_hit[self.labels.of(split)].any():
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
        """The outputs on a split's candidates are of no use here, since its labels had a say in choosing them."""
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
        """A sample of the candidates that are the entity's own or popular, each pair an example."""
        labels = examples.labels[:, : OWN + POPULAR]
        random_keys = np.random.default_rng(self.seed).random(labels.shape, np.float32)
        kept = (labels != 0) & (random_keys < most / np.count_nonzero(labels))
        seeds = examples.seeds[:, : CANDIDATES.start + OWN + POPULAR].copy()
        seeds[:, CANDIDATES][~kept] = -1
        chunks = np.split(seeds, range(_SEEDS_AT_ONCE, len(seeds), _SEEDS_AT_ONCE))
        features = np.concatenate([self._history.of_pairs_and_items(chunk)[0] for chunk in chunks])
        owners, _ = np.nonzero(kept)
        return Examples(seeds[owners, VISIT], features, labels[kept], examples.weights[owners])

    def _best_metapaths(self, seeds: Array, hits: csr_array) -> tuple[Metapath, ...]:
        """First the one whose events in a window are most like its labels, then those that best foretell them."""
        task = self.pipeline.task
        sample = np.random.default_rng(self.seed).permutation(self.labels.of("train"))[:_METAPATH_SAMPLE]
        seeds = seeds[sample]
        cutoffs = self.labels.cutoffs[sample]
        window_starts = from_wall(cutoffs, task.timezone)
        window_ends = from_wall([task.horizon.after(cutoff) for cutoff in cutoffs], task.timezone)
        listed = pair_codes(*hits[sample].nonzero())

        overlap = {}
        foretold = {}
        for metapath in metapaths_between(self.point_in_time.schema, task.entity, self._target):
            events = Interactions(self.point_in_time, metapath, task.entity, self._target, self.pipeline.unit)
            owners, items, times = events.before(seeds[:, NODE], window_ends)
            pairs = pair_codes(owners, items)
            in_window = np.unique(pairs[times >= window_starts[owners]])
            overlap[metapath] = np.isin(listed, in_window).sum() / (len(listed) + len(in_window) + 1)
            foretold[metapath] = np.isin(listed, pairs[times < seeds[owners, CUTOFF]]).sum()

        first = max(overlap, key=lambda metapath: (overlap[metapath], foretold[metapath]))
        others = sorted(foretold, key=lambda metapath: -foretold[metapath])
        others.remove(first)
        return (first, *others)[:_MOST_METAPATHS]
