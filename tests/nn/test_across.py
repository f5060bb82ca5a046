"""Attention across rows: what it finds, and which labels it must not see."""

import copy
from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
import torch
from torch import nn

import reldl
from reldl.models.training import retrieval as recall
from reldl.nn.across import Answers, Intersample, Retrieval, RetrievalBank, Stamps
from reldl.nn.network import Network
from reldl.utils.times import DAY, to_instant
from tests import shops
from tests.models.fitting import killing
from tests.nn.blocks import randomised
from tests.random_databases import day

pytestmark = pytest.mark.filterwarnings("ignore::reldl.InSampleWarning", "ignore::reldl.StalledFeedWarning")

PLAIN = reldl.GNN(channels=16, aggregates=0, max_steps=80, learning_rate=0.02)
RETRIEVAL = replace(PLAIN, across="retrieval")
BRIEF = replace(RETRIEVAL, max_steps=5, batch_size=64)
BOTH = ["retrieval", "saint"]

work = killing.work


def clusters(label=lambda x: x < 4, count=120, size=5):
    """Tight clusters, each with a random label, which only its other rows can tell."""
    random, cluster = np.random.default_rng(0), np.arange(count).repeat(size)
    places = random.normal(size=(count, 2))[cluster] + random.normal(0, 0.002, (len(cluster), 2))
    labels = [label(int(x)) for x in random.integers(0, 8, count)[cluster]]
    return pl.DataFrame({"a": places[:, 0], "b": places[:, 1], "y": labels}).with_row_index("id")


def network_of(model):
    return model._fitted.ensemble.members["network"].gnn.network


def bank_of(model):
    return network_of(model).head_hooks[0].bank


def tampered(model, examples):
    """The model, with other labels and states for some of its stored examples."""
    other = copy.copy(model)
    other._fitted = type(model._fitted).restore(
        *copy.deepcopy(model._fitted.stored()), torch.device("cpu"), {}
    )
    memory = bank_of(other)
    memory.labels[examples] *= -1
    if model._fitted.ensemble.members["network"].gnn.config.across == "saint":
        memory.states[examples] *= -1
    return other


def scores(model, db, *entities, **at):
    return model.predict(db, *entities, **at)["prediction"].to_numpy()


@pytest.mark.parametrize(
    ("kind", "label", "metric", "perfect"),
    [
        ("binary", lambda x: x < 4, "auroc", 1),
        ("multiclass", lambda x: "abcd"[x % 4], "accuracy", 1),
        ("multilabel", lambda x: ["ab"[x % 2], "cd"[x // 4]], "auroc", 1),
        ("regression", lambda x: 100.0 + x, "mae", 0),
        ("regression", lambda x: 10.0 * (x == 0), "mae", 0),
    ],
    ids=["binary", "multiclass", "multilabel", "regression", "skewed"],
)
@pytest.mark.slow
def test_retrieval_finds_what_only_a_neighbours_label_reveals(kind, label, metric, perfect):
    frame = clusters(label)
    task = reldl.Task.from_labels(frame["id", "y"].rename({"y": "label"}), entity="rows", kind=kind)
    db = reldl.connect({"rows": frame.drop("y")})
    without, found = (
        abs(reldl.fit(db, task, model=x).evaluate()[metric] - perfect) for x in (PLAIN, RETRIEVAL)
    )
    assert found < 0.6 * without


def memory_of(states, labels):
    zeros = torch.zeros(len(states), dtype=torch.int64)
    return RetrievalBank(states, zeros, Answers(labels, zeros))


def test_retrieval_follows_its_formula():
    torch.manual_seed(0)
    module, x = Retrieval(6, 2, replace(PLAIN, channels=4)).eval(), torch.randn(3, 6)
    memory, visible = memory_of(torch.randn(80, 6), torch.randn(80, 2)), torch.rand(3, 80) < 0.7
    for row, seen, found in zip(x, visible, module.attend(x, memory, visible), strict=True):
        differences = module.key(row) - module.key(memory.states[seen])
        raised = (-differences.square().sum(1)).exp()
        raised = (raised - raised.topk(33).values[-1]).relu() / raised.max()
        values = memory.labels[seen] @ module.label.weight.T + module.correction(
            module.difference(differences)
        )
        torch.testing.assert_close(found, row + module.label.bias + raised @ values / (raised.sum() + 0.1))


def test_which_of_many_equal_examples_are_retrieved_changes_nothing():
    torch.manual_seed(0)
    module, x, visible = (
        Retrieval(6, 1, PLAIN).eval(),
        torch.randn(5, 6),
        torch.ones(5, 100, dtype=torch.bool),
    )
    states, labels = torch.randn(5, 6).repeat(20, 1), torch.randn(100, 1)
    one, other = (
        module.attend(x, memory_of(states[i], labels[i]), visible) for i in torch.rand(2, 100).argsort()
    )
    torch.testing.assert_close(one, other)


def test_saint_is_torchs_transformer_layer_over_a_seed_and_its_examples():
    torch.manual_seed(0)
    module = randomised(Intersample(8, 1, PLAIN)).eval()
    layer = nn.TransformerEncoderLayer(8, PLAIN.heads, norm_first=True).eval()
    layer.norm1, layer.self_attn = module.norm, module.attention
    layer.norm2, layer.linear1, _, layer.linear2 = module.feed
    x, memory, visible = (
        torch.randn(4, 8),
        memory_of(torch.randn(9, 8), torch.randn(9, 1)),
        torch.rand(4, 9) < 0.5,
    )
    visible[0] = False
    expected = [layer(torch.cat([x[i, None], memory.states[visible[i]]]))[0] for i in range(4)]
    torch.testing.assert_close(module.attend(x, memory, visible), torch.stack(expected))


@pytest.fixture(scope="module", params=BOTH)
def churn(request):
    return reldl.fit(shops.database(300), shops.CHURN, model=replace(BRIEF, across=request.param), refit=True)


def test_an_example_counts_from_the_end_of_its_window(churn):
    db = shops.database(300)
    ends = shops.CHURN.labels(db)["cutoff"] + timedelta(days=30)
    assert len(bank_of(churn).labels) == len(ends)
    end = ends.unique().sort()[2]
    keys, just_before = churn.predict(db, at=end)["customer_id"], end - timedelta(microseconds=1)
    for at, changed, matters in (
        (end, ends > end, False),
        (end, ends == end, True),
        (just_before, ends >= end, False),
    ):
        moved = scores(tampered(churn, changed.to_numpy()), db, keys, at=at) - scores(churn, db, keys, at=at)
        assert moved.any() == matters


def test_scores_are_finite_before_any_window_has_ended(churn):
    first = shops.CHURN.labels(shops.database(300))["cutoff"].min()
    asked = shops.database(300), shops.frames(300)["customers"]["customer_id"]
    found = scores(churn, *asked, at=first)
    assert np.isfinite(found).all() and found.std() > 0
    assert (scores(tampered(churn, slice(None)), *asked, at=first) == found).all()


@pytest.mark.parametrize("gap", [0, 10])
def test_in_training_no_output_depends_on_a_label_whose_window_is_open(gap, monkeypatch):
    forward, batches = Network.forward, []
    monkeypatch.setattr(Network, "forward", lambda x, batch: batches.append(batch) or forward(x, batch))
    task = reldl.Task(shops.CHURN.sql, entity="customers", horizon="30d", gap=f"{gap}d")
    network, batch = network_of(reldl.fit(shops.database(300), task, model=BRIEF)), batches[0]
    ends, cutoffs = batch.extra(Stamps).cutoffs + (gap + 30) * DAY, batch.extra(Stamps).cutoffs

    def output(labels):
        return network.eval()(batch.with_extra(replace(batch.extra(Answers), labels=labels)))[:, 0]

    used = torch.autograd.functional.jacobian(output, batch.extra(Answers).labels)[:, :, 0] != 0
    allowed = ends <= cutoffs[:, None]
    assert not (used & ~allowed).any() and (used.any(1) == allowed.any(1)).all() and used.any()


def test_a_row_with_a_date_sees_no_label_of_its_own_day_or_later():
    frame = clusters().with_columns(on=pl.Series([day(i // 4).date() for i in range(600)]))
    db = reldl.connect({"rows": frame}, schema={"rows": {"time": "on"}})
    model = reldl.fit(db, reldl.Task.from_column("y", horizon="2d"), model=BRIEF, refit=True)
    # The label of a row of day 47 may come at any time of day 49.
    late = bank_of(model).hidden_until >= to_instant(day(50))
    assert (~late).sum() == 48 * 4
    moved = scores(tampered(model, late), db) != scores(model, db)
    assert not moved[: 51 * 4].any() and moved[51 * 4 :].any()


@pytest.mark.parametrize("edges", [{}, {"nearest": {"k": 2}}], ids=["plain", "edges"])
def test_without_time_a_row_sees_neither_its_own_label_nor_its_twins(edges):
    frame = clusters(count=40)
    frame = pl.concat([frame, frame[:1].with_columns(pl.col("id") + 1000)])
    model = reldl.fit(reldl.connect({"rows": frame}, schema={"rows": edges}), "y", model=BRIEF)
    assert model._fitted.record.refitted
    other = tampered(
        model, model.task.labels(reldl.connect({"rows": frame}))["id"].is_in([0, 1000]).to_numpy()
    )
    elsewhere = frame[:7].drop("y").with_columns(id=500 - pl.col("id")).reverse()
    for rows, key, neighbour in (frame, 0, 1), (elsewhere, 500, 499):
        db = reldl.connect({"rows": rows})
        assert (scores(other, db, [key, neighbour]) != scores(model, db, [key, neighbour])).tolist() == [
            False,
            True,
        ]


def test_a_row_is_known_for_itself_though_the_rows_linked_to_it_have_changed():
    frame, notes = (
        clusters(count=40),
        pl.DataFrame({"row_id": np.arange(200), "length": np.arange(200.0) % 7}),
    )
    schema = {"notes": {"primary_key": None, "foreign_keys": {"row_id": "rows"}}}
    db = reldl.connect({"rows": frame, "notes": notes}, schema=schema)
    model = reldl.fit(db, "rows.y", model=BRIEF, refit=True)
    later = reldl.connect({"rows": frame, "notes": pl.concat([notes, notes])})
    moved = scores(tampered(model, [0]), later) != scores(model, later)
    first = reldl.Task.from_column("rows.y").labels(db)["id"][0]
    assert not moved[first] and moved.any()


def test_random_labels_cannot_be_read_back_from_the_training_rows():
    db = reldl.connect(frame := clusters(count=600, size=1))
    model = reldl.fit(db, "y", model=RETRIEVAL)
    assert ((scores(model, db) > 0.5) == frame["y"].to_numpy()).mean() < 0.7


def test_a_score_is_the_same_alone_though_examples_tie_for_the_last_place():
    frame = clusters(count=40)
    frame = pl.concat([frame, frame.with_columns(pl.col("id") + 1000, ~pl.col("y").shuffle(0))])
    model = reldl.fit(reldl.connect(frame), "y", model=replace(RETRIEVAL, max_steps=30))
    db = reldl.connect(new := frame[:200].drop("y").with_columns(pl.col("a") + 0.05))
    alone = np.concatenate([scores(model, db, [key]) for key in new["id"][::5]])
    np.testing.assert_allclose(alone, scores(model, db, new["id"])[::5], atol=1e-5, rtol=0)


def test_the_stored_examples_are_bounded_and_as_the_final_weights_represent_them(monkeypatch):
    monkeypatch.setattr(recall, "_MOST_STORED", 50)
    db = reldl.connect(clusters())
    model = reldl.fit(db, "y", model=replace(RETRIEVAL, batch_size=16, learning_rate=0.1), refit=False)
    network, batches = network_of(model), []
    network.register_forward_pre_hook(lambda _, given: batches.extend(given))
    model.predict(db)
    contents, states = (
        torch.cat([x.extra(Stamps).contents for x in batches]),
        torch.cat(list(map(network.represent, batches))),
    )
    places = (bank_of(model).contents[:, None] == contents).nonzero()[:, 1]
    assert len(places) == 50
    torch.testing.assert_close(bank_of(model).states, states[places])


@pytest.mark.parametrize("across", BOTH)
@pytest.mark.slow
def test_a_killed_fit_resumes_to_the_same_bytes(across, work, tmp_path):
    model = replace(shops.QUICK, across=across, structure="learned", batch_size=64, max_steps=16)
    expected = killing.fit(None, model=model)
    work.killed(15, tmp_path, model=model)
    killing.assert_same(killing.fit(tmp_path, model=model), expected)
    assert work.steps == 32


@pytest.mark.parametrize("across", BOTH)
def test_it_trains_under_autocast(across, monkeypatch):
    monkeypatch.setattr(
        "reldl.models.training.loop.mixed_precision", lambda *_: torch.autocast("cpu", torch.bfloat16)
    )
    model = reldl.fit(
        shops.database(300), shops.CHURN, model=replace(BRIEF, across=across, structure="learned")
    )
    assert np.isfinite(scores(model, shops.database(300))).all()


@pytest.mark.parametrize(
    ("options", "message"), [({"across": "tabr"}, "retrieval"), ({"across": "saint", "channels": 6}, "heads")]
)
def test_bad_settings_are_errors(options, message):
    with pytest.raises(reldl.Error, match=message):
        reldl.GNN(**options)
