"""The shared checks, on every registered feature block."""

from functools import cache

import pytest

import reldl
from reldl.features.blocks.aggregates import ExactAggregates
from reldl.features.blocks.base import FEATURE_BLOCKS, register_block
from reldl.models.scoring.frozen_encoder import FrozenEncoder
from tests.features.blocks.checks import CHECKS, TASK, Case


@cache
def pretrained(db):
    network = reldl.GNN(channels=8, max_steps=10, learning_rate=0.02, neighbors=(3, 2))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("reldl.models.fitting.pretraining._FEWEST", 2)
        return reldl.pretrain(db, TASK, model=network).block


@cache
def case(name, seed):
    if name == FrozenEncoder.name:
        return Case(lambda db, training: pretrained(db), seed)
    return Case(lambda db, training: FEATURE_BLOCKS[name].fit(training), seed)


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))])
@pytest.mark.parametrize("name", sorted(FEATURE_BLOCKS))
def test_every_block(name, seed, check):
    check(case(name, seed))


def test_a_name_belongs_to_one_block():
    class Namesake(ExactAggregates):
        pass

    with pytest.raises(reldl.Error, match="already is a feature block named 'aggregates'"):
        register_block(Namesake)
    assert FEATURE_BLOCKS["aggregates"] is ExactAggregates
