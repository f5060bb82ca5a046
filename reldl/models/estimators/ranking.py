"""How an ensemble ranks: its members score each entity's candidate items, and the best are listed."""

import numpy as np
import torch
from torch import Tensor

from reldl.data.snapshot.snapshot import Snapshot
from reldl.features.pipeline import ModelInputs
from reldl.models.estimators.base import FittedEstimator, Members
from reldl.models.estimators.ensemble import Ensemble, MemberOutputs
from reldl.models.ranking.candidates import OWN, POPULAR, RETRIEVED, blocks
from reldl.models.ranking.history import CANDIDATES, VISIT, InteractionHistory, RankingSpec
from reldl.models.ranking.lists import empty_lists
from reldl.utils.jit import Array

_SEEDS_AT_ONCE = 512


def recommend(
    ensemble: Ensemble, spec: RankingSpec, snapshot: Snapshot, seeds: Array, k: int
) -> dict[str, Array]:
    """`[seeds, k]` lists by the "model" and, if it has several members, by each of them alone."""
    members = ensemble.members
    history = InteractionHistory(snapshot, spec)
    retrievers = [retriever for member in members.values() if (retriever := member.retriever(snapshot))]
    names = ["model", *members] if len(members) > 1 else ["model"]
    lists = {name: empty_lists(len(seeds), k) for name in names}
    for indices, block in blocks(history, seeds):
        candidates = block.with_popular(block.own(max(OWN, k)), max(POPULAR, k))
        for retriever in retrievers:
            candidates = retriever(block, candidates, max(RETRIEVED, k))
        items = block.nodes(candidates)
        outputs = candidate_outputs(members, spec, snapshot, np.hstack([block.seeds, items]))
        for name, probabilities in ensemble.predictions_by_name(outputs).items():
            scores = probabilities * (items >= 0)
            best = np.lexsort([candidates, -scores, items < 0])[:, :k]
            lists[name]["item"][indices] = np.take_along_axis(items, best, 1)
            lists[name]["score"][indices] = np.take_along_axis(scores, best, 1)
    return lists


def candidate_outputs(members: Members, spec: RankingSpec, snapshot: Snapshot, seeds: Array) -> MemberOutputs:
    """Each member's `[seeds, 1, candidates]` logits, for seeds that end with their candidate items.

    A member that gets only the features of pairs reads no item's columns. So beside one that scores the
    candidates itself, it judges only the pairs that have met, and takes that member's word for the rest.
    """
    inputs = ModelInputs(snapshot, seeds, np.zeros((len(seeds), 0), np.float32))
    outputs = {
        name: member.decision_function(inputs)
        for name, member in members.items()
        if member.estimator.scores_candidates
    }
    fallback = next(iter(outputs.values()), None)
    for name, member in members.items():
        if name not in outputs:
            outputs[name] = _pair_outputs(member, spec, snapshot, seeds, fallback)
    return {name: outputs[name] for name in members}


def _pair_outputs(
    member: FittedEstimator, spec: RankingSpec, snapshot: Snapshot, seeds: Array, fallback: Tensor | None
) -> Tensor:
    history = InteractionHistory(snapshot, spec)
    filled = seeds[:, CANDIDATES] >= 0
    outputs = torch.zeros(len(seeds), 1, filled.shape[1]) if fallback is None else fallback.clone()
    for start in range(0, len(seeds), _SEEDS_AT_ONCE):
        chunk = slice(start, start + _SEEDS_AT_ONCE)
        features, have_met = history.of_pairs_and_items(seeds[chunk])
        judged = have_met | (fallback is None)
        if judged.any():
            owners, slots = np.nonzero(filled[chunk])
            owners = start + owners[judged]
            pairs = ModelInputs(snapshot, seeds[owners, VISIT], features[judged])
            outputs[owners, 0, slots[judged]] = member.decision_function(pairs)[:, 0]
    return outputs
