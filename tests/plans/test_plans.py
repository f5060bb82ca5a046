from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal

import reldl
from reldl import plans
from reldl.features.graph.walk import CUTOFF, NODE
from reldl.inspection.active_learning import uncertain_and_diverse
from reldl.models.fitting import trainer as studies
from reldl.models.training import checkpoints
from reldl.models.training.drawing import draw_batches
from reldl.models.training.loop import training_losses
from reldl.models.training.state import State
from reldl.plans.mixup import Mixing
from reldl.plans.sampling import _difficulty
from reldl.plans.teaching import unlabelled
from tests.plans.spying import DB, Spy, spied, table
from tests.shops import CHURN, QUICK, database


def edges(batch):
    return {
        (hop, relation, target, int(source))
        for hop, block in enumerate(batch.blocks)
        for relation, (offsets, sources) in block.edges.items()
        for target, source in zip(
            np.repeat(np.arange(len(offsets) - 1), offsets.diff()), sources, strict=True
        )
    }


def test_edge_dropping_keeps_a_share_of_the_edges_and_moves_none():
    torch.manual_seed(0)
    before, after = edges(spied().batch), edges(plans.EdgeDropping(0.3).batch(spied().batch, None))
    assert after < before
    assert len(after) / len(before) == pytest.approx(0.7, abs=0.03)


def test_row_dropping_takes_all_of_a_row_s_edges_or_none():
    torch.manual_seed(0)
    before, after = edges(spied().batch), edges(plans.RowDropping(0.3).batch(spied().batch, None))
    heard, lost = ({(x[1].source, x[3]) for x in found} for found in (after, before - after))
    assert heard.isdisjoint(lost)
    assert len(lost) / len(heard | lost) == pytest.approx(0.3, abs=0.05)


def test_feature_masking_blanks_a_share_of_the_cells_of_a_copy():
    torch.manual_seed(0)
    batch = spied().batch
    masked = plans.FeatureMasking(0.3).batch(batch, None)
    changed = masked.features != batch.features
    assert not masked.features[changed].any()
    assert changed.sum() / batch.features.count_nonzero() == pytest.approx(0.3, abs=0.03)
    for kind, cells in batch.tables["orders"].frame.feat_dict.items():
        if kind.value in ("numerical", "categorical"):
            assert not torch.equal(masked.tables["orders"].frame.feat_dict[kind], cells)


def test_mixup_blends_states_and_labels_with_the_same_partner():
    spy, part = spied(), np.arange(200)
    network, swapped = spy.gnn.network.eval(), spy.batch.with_extra(Mixing(torch.ones(200)))
    torch.testing.assert_close(network(swapped), network(spy.batch).roll(1, 0))
    outputs = network(spy.batch)
    torch.testing.assert_close(
        training_losses(spy.seen.with_hook(plans.Mixup()), swapped, part, outputs.roll(1, 0)),
        training_losses(spy.seen, spy.batch, part, outputs).roll(1),
    )
    shares = plans.Mixup().batch(spy.batch, part).extra(Mixing).shares
    assert 0 <= shares.min() < 0.05 < 0.4 < shares.max() <= 0.5


def draws(training_data, steps=200):
    batches = draw_batches(training_data, 64, 0)
    return np.array([next(batches) for _ in range(steps)])


@pytest.mark.parametrize("chosen", [[plans.Balanced()], [plans.Importance(), plans.Balanced()]])
def test_emphasis_changes_the_draws_and_not_the_expected_loss(chosen):
    training_data = plain = spied().seen
    for plan in chosen:
        training_data = plan.training_data(training_data, spied().context)
    assert abs(plain.examples.labels.mean() - 0.5) > 0.1
    assert training_data.examples.labels[draws(training_data)].mean() == pytest.approx(0.5, abs=0.06)
    for logit in (-2.0, 2.0):
        losses = [
            training_losses(x, None, draws(x).ravel(), torch.full((200 * 64, 1), logit)).mean().item()
            for x in (plain, training_data)
        ]
        assert losses[1] == pytest.approx(losses[0], rel=0.02)


def test_importance_draws_hard_examples_more():
    plain = spied().seen
    hard, training_data = _difficulty(plain, 0), plans.Importance().training_data(plain, spied().context)
    assert hard[draws(training_data)].mean() > 1.1 * hard[draws(plain)].mean()


def test_a_curriculum_starts_with_easy_examples_of_every_class_and_ends_with_all():
    plain = spied().seen
    hard, drawn = _difficulty(plain, 0), draws(plans.Curriculum(50).training_data(plain, spied().context))
    assert hard[drawn[:5]].mean() < 0.7 * hard[drawn[50:]].mean()
    assert set(plain.examples.labels[drawn[0]]) == {0, 1}
    assert len(np.unique(drawn[50:])) == len(hard)


def test_column_selection_leaves_useless_columns_unread():
    frame, db = table()
    model = reldl.fit(db, "y", model=QUICK, plans=[plans.ColumnSelection(1)], refit=False)
    assert model.audit().filter(pl.col("reason").str.contains("most useful"))["column"].sort().to_list() == [
        f"noise{i}" for i in range(3)
    ]
    assert_frame_equal(model.predict(reldl.connect(frame.with_columns(noise0=0.0))), model.predict(db))


@pytest.fixture
def lessons(monkeypatch):
    seen, train = [], studies.train_network
    monkeypatch.setattr(studies, "train_network", lambda *x: seen.append(x[2]) or train(*x))
    return seen


def test_pseudo_labels_are_confident_guesses_for_unlabelled_rows(lessons):
    frame, db = table()
    config = reldl.GNN(channels=8, max_steps=60, learning_rate=0.03)
    reldl.fit(db, "y", model=config, plans=[plans.PseudoLabels(0.9, weight=0.25), spy := Spy()])
    first, second = (x.examples for x in lessons)
    added = second[len(first) :]
    rows = (
        reldl.features.graph.build.graph_of(spy.context.point_in_time)
        .nodes["data"]
        .rows[added.seeds[:, NODE]]
    )
    assert 100 < len(rows) < 600
    assert frame["y"].gather(rows).is_null().all()
    assert (added.labels == (frame["x"].to_numpy()[rows] > 0)).mean() > 0.97
    assert added.weights.sum() / second.weights[: len(first)].sum() == pytest.approx(0.25)


def test_unlabelled_entities_come_from_training_cutoffs_only():
    labels = CHURN.labels(database(DB)).gather_every(2)
    task = reldl.Task.from_labels(labels, entity="customers", horizon="30d")
    reldl.fit(database(DB), task, model=replace(QUICK, max_steps=1), plans=[spy := Spy()])
    others, training = unlabelled(spy.context).seeds, spy.context.split("train").seeds
    assert len(others) > len(training) / 2
    assert set(others[:, CUTOFF]) <= set(training[:, CUTOFF])
    assert set(map(tuple, others)).isdisjoint(map(tuple, spy.context.examples.seeds))


@pytest.mark.parametrize("classes", [2, 3])
def test_a_student_learns_its_teacher_s_chances(classes, lessons):
    _, db = table(classes)
    student = reldl.GNN(channels=8, max_steps=80, learning_rate=0.03)
    model = reldl.fit(db, "y", model="trees", plans=[plans.Distillation(student)])
    ours, theirs = (
        x.predict(db)[:, -1].to_numpy() for x in (model, reldl.fit(db, "y", model="trees", refit=False))
    )
    assert "(sage)" in repr(model)
    assert len(lessons[0].examples) > 600
    assert len(np.unique(lessons[0].examples.labels)) > 50
    assert np.corrcoef(ours, theirs)[0, 1] > 0.9


@pytest.mark.parametrize("objective", ["links", "cells"])
def test_an_auxiliary_loss_is_added_and_falls(objective, monkeypatch):
    added = []
    add = plans.auxiliary.add_to_loss
    monkeypatch.setattr(plans.auxiliary, "add_to_loss", lambda x: added.append(x.item()) or add(x))
    config = reldl.GNN(channels=16, max_steps=40, learning_rate=0.02)
    reldl.fit(database(DB), CHURN, model=config, plans=[plans.Auxiliary(objective)])
    assert np.mean(added[-5:]) < 0.95 * np.mean(added[:5])


@pytest.mark.slow
def test_plans_combine_and_survive_a_kill_and_a_file(tmp_path, monkeypatch):
    names = [
        "edge_dropping",
        "row_dropping",
        "feature_masking",
        "mixup",
        "balanced",
        "importance",
        "auxiliary",
    ]
    options = {"model": QUICK, "plans": [*names, plans.Curriculum(12)]}
    whole, descend, steps = reldl.fit(database(DB), CHURN, **options), State.descend, []

    def step(state, loss):
        steps.append(state.step)
        if len(steps) == 9:
            raise SystemExit
        descend(state, loss)

    monkeypatch.setattr(State, "descend", step)
    monkeypatch.setattr(checkpoints, "_LEAST_PAUSE", 0)
    monkeypatch.setattr(checkpoints, "_PAUSE_PER_SECOND", 0)
    with pytest.raises(SystemExit):
        reldl.fit(database(DB), CHURN, checkpoint=tmp_path, **options)
    with pytest.raises(reldl.Error, match="settings"):
        reldl.fit(database(DB), CHURN, checkpoint=tmp_path, model=QUICK, plans=names)
    reldl.fit(database(DB), CHURN, checkpoint=tmp_path, **options).save(tmp_path / "model")
    assert len(steps) == 21
    assert_frame_equal(reldl.load(tmp_path / "model").predict(database(DB)), whole.predict(database(DB)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"plans": ["mix_up"]}, "Did you mean 'mixup'"),
        ({"plans": [plans.Mixup]}, "Give names"),
        ({"plans": ["mixup", plans.Mixup(1)]}, "twice"),
        ({"plans": "mixup", "model": "trees"}, "trees alone"),
        ({"plans": ["balanced"], "model": reldl.GNN(across="saint")}, "`across`"),
        ({"plans": ["auxiliary"], "workers": 2}, "`workers`"),
        ({"plans": ["distillation"], "refit": True}, "`refit`"),
        ({"plans": ["curriculum"], "model": reldl.GNN(aggregates=0)}, "`aggregates`"),
        ({"plans": [plans.Auxiliary("links")]}, "needs cutoffs"),
        (
            {
                "plans": ["mixup"],
                "task": reldl.Task("SELECT $cutoff, $until", entity="data", horizon="1d", target="data"),
            },
            "ranking",
        ),
        ({"plans": ["edge_dropping"]}, "EdgeDropping has no effect"),
        ({"plans": ["row_dropping"]}, "RowDropping has no effect"),
        ({"plans": ["balanced"], "task": "x"}, "not regression"),
        ({"plans": ["pseudo_labels"], "task": "x"}, "not regression"),
    ],
)
def test_plans_that_cannot_work_are_refused(options, message):
    with pytest.raises(reldl.Error, match=message):
        reldl.fit(table()[1], **{"task": "y"} | options)


@pytest.mark.parametrize(
    ("plan", "value"),
    [
        (plans.EdgeDropping, 1),
        (plans.Mixup, 0),
        (plans.Mixup, "x"),
        (plans.ColumnSelection, True),
        (plans.PseudoLabels, [0.5]),
        (plans.Curriculum, 1.5),
        (plans.Distillation, "sage"),
        (plans.Frozen, "file"),
    ],
)
def test_bad_settings_are_refused(plan, value):
    with pytest.raises(reldl.Error, match=plan.__name__):
        plan(value)


def test_edges_that_are_built_can_be_dropped():
    db = reldl.connect({"rows": table()[0]}, schema={"rows": {"nearest": {"k": 2}}})
    reldl.fit(db, "y", model=replace(QUICK, max_steps=1), plans=["edge_dropping", spy := Spy()])
    assert spy.seen.hooks == (plans.EdgeDropping(),)


def test_a_twin_of_a_chosen_entity_comes_after_a_less_uncertain_stranger():
    points, doubts = np.array([[0.0], [0.0], [1.0], [1.5]]), np.array([0.6, 0.7, 0.5, 0.01])
    assert uncertain_and_diverse(points, doubts, 9).tolist() == [1, 2, 3, 0]


def test_the_rows_to_label_are_unlabelled_and_near_the_boundary():
    frame, db = table()
    found = reldl.fit(db, "y", model="trees").to_label(db, 10)
    chosen = frame[found[:, 0].to_numpy()]
    assert found.height == found[:, 0].n_unique() == 10
    assert chosen["y"].is_null().all()
    assert chosen["x"].abs().mean() < 0.4


@pytest.mark.parametrize(("classes", "column", "count"), [(3, "y", 5), (2, "x", 0)])
def test_any_kind_of_model_lists_only_rows_without_a_label(classes, column, count):
    db = table(classes)[1]
    model = reldl.fit(db, column, model="trees", refit=False)
    assert model.to_label(db, 5).height == count
    assert model.to_label(db, 5, among=range(3))["uncertainty"].min() > 0


@pytest.mark.slow
def test_an_interrupted_second_round_leaves_the_first_model(monkeypatch):
    first, descend, rounds = reldl.fit(database(DB), CHURN, model=QUICK), State.descend, []

    def interrupted(state, loss):
        rounds.extend([state] * (not state.step))
        if len(rounds) == 2 and state.step == 2:
            raise KeyboardInterrupt
        descend(state, loss)

    monkeypatch.setattr(State, "descend", interrupted)
    model = reldl.fit(database(DB), CHURN, model=QUICK, plans=["distillation"])
    assert len(rounds) == 2 and "interrupt" in model.notes[-1]
    assert_frame_equal(model.predict(database(DB)), first.predict(database(DB)))
