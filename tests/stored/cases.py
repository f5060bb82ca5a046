"""What is fitted to make the stored files, and what is then observed of a model. It uses only public names."""

import json
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

import numpy as np
import polars as pl
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch_frame.nn import MLP
from torch_geometric.nn import GraphConv

import reldl
from reldl import Task, plans
from reldl.nn.rows import stype_encoders
from tests.stored import databases
from tests.stored.databases import LINKED_SHOP, SIMPLE_SHOP, WHOLE_SHOP, people, shop

CUTOFFS = {
    "train": ["2023-06-01", "2023-07-01", "2023-08-01", "2023-09-01"],
    "val": ["2023-10-02"],
    "test": ["2023-11-02"],
}
_IN_WINDOW = "orders.placed_at >= $cutoff AND orders.placed_at < $until"
_PROFILE = ["age", "region", "tags", "bio", "taste"]
_OBSERVED_ROWS = 16


def _per_customer(label, join="LEFT JOIN", **options):
    sql = f"""
        SELECT customers.customer_id, {label}
        FROM customers {join} orders ON orders.customer_id = customers.customer_id AND {_IN_WINDOW}
        WHERE joined_at < $cutoff GROUP BY ALL
    """
    return Task(sql, entity="customers", **{"horizon": "30d", "cutoffs": CUTOFFS} | options)


CHURN = _per_customer("count(order_id) = 0")
_SPEND = _per_customer("coalesce(sum(amount), 0) ** 2")
_RANKING = _per_customer("list(DISTINCT product_id)", "JOIN", target="products", k=4)


def _network(**options):
    """Small, and trained hard enough that weights which start at zero move the scores."""
    small = {"channels": 8, "neighbors": (4, 2), "aggregates": 0}
    brief = {"max_steps": 30, "learning_rate": 0.02, "precision": "float32"}
    return reldl.GNN(**small | brief | options)


_TREES = reldl.Trees(leaves=4, min_examples=5, learning_rate=0.2, max_rounds=10)


def own_conv(channels):
    return GraphConv(channels, channels, aggr="max")


def own_encoder(col_stats, col_names_dict, channels):
    return MLP(8, channels, 2, col_stats, col_names_dict, stype_encoders())


def own_text(texts):
    return np.array([[len(text), text.count("e"), text.count("r")] for text in texts], float)


@dataclass(frozen=True)
class Case:
    """One call of `fit`."""

    data: str
    """The folder of `data/` that the model scores."""
    connect: Callable
    task: Task | str | Callable
    """Or a function from the database to the task."""
    model: object
    """Or a function from the folder that holds the stored encoders."""
    options: dict = field(default_factory=dict)
    plans: Callable = lambda folder: ()
    """From the folder that holds the stored encoders."""
    own: dict = field(default_factory=dict)
    """What `load` needs again."""
    in_depth: bool = False
    """Whether the costlier answers are stored too."""

    def fit(self, folder, **options):
        db = self.connect()
        task = self.task(db) if callable(self.task) else self.task
        model = self.model(folder) if callable(self.model) else self.model
        return reldl.fit(
            db, task, model=model, plans=self.plans(folder), device="cpu", **self.options, **options
        )


def _on_shop(task, model, schema=SIMPLE_SHOP, **settings):
    return Case("shop", partial(shop, schema), task, model, **settings)


def _on_people(task, model, columns=_PROFILE, declared=None, **settings):
    label = task if isinstance(task, str) else task.to_dict()["column"]
    return Case("people", partial(people, [*columns, label], **declared or {}), task, model, **settings)


def _layer(conv, customers, orders, numbers="linear", **options):
    """Products keep the "linear" encoder, so that it meets every encoding of numbers too."""
    encoders = {"customers": customers, "orders": orders}
    return _on_shop(CHURN, _network(conv=conv, encoder=encoders, numbers=numbers, **options))


def _with_encoder(plan, name, *others):
    return lambda folder: [plan(reldl.Pretrained.load(folder / f"{name}.encoder")), *others]


def _given_labels(db):
    labels = _per_customer("count(order_id)").labels(db).with_columns(weight=1 + pl.col("customer_id") % 3)
    return Task.from_labels(labels, entity="customers", horizon="30d", metric="mae")


ENCODERS = {
    "links": lambda: reldl.pretrain(shop(SIMPLE_SHOP), CHURN, model=_network(aggregates=8), device="cpu"),
    "cells": lambda: reldl.pretrain(
        people(_PROFILE), "people", objectives=["cells", "contrast"], model=_network(), device="cpu"
    ),
}

MODELS = {
    # Layers, row encoders and encodings of numbers.
    "sage": _layer("sage", "mlp", "resnet", sampling="uniform"),
    "rgcn": _layer("rgcn", "ft_transformer", "tabnet", "piecewise", bases=2),
    "hgt": _layer("hgt", "tab_transformer", "node", "periodic", heads=2),
    "gcn": _layer("gcn", "trompt", "gandalf"),
    "gat": _layer("gat", "excelformer", "dcn", heads=2),
    "gin": _layer("gin", "fignn", "linear", "piecewise"),
    "han": _layer("han", "t2g", "linear", "periodic", heads=2),
    "ggnn": _layer("ggnn", "linear", "linear", neighbors=(3, 2, 2)),
    "transformer": _layer("transformer", "linear", "linear", heads=2),
    "learned_sage": _on_shop(CHURN, _network(structure="learned", sparsity=0.001), in_depth=True),
    "learned_gcn": _on_shop(CHURN, _network(conv="gcn", structure="learned", sparsity=0.001)),
    "own_parts": _on_shop(
        CHURN,
        _network(conv=own_conv, encoder={"customers": own_encoder}, text=own_text),
        own={"conv": own_conv, "encoder": own_encoder, "text": own_text},
    ),
    # Objectives and sorts of task.
    "binary_whole_schema": Case(
        "shop",
        partial(shop, WHOLE_SHOP, timezone="Asia/Tokyo"),
        _per_customer("count(order_id) = 0", gap="2d"),
        _network(aggregates=12),
        options={"seed": 7},
        in_depth=True,
    ),
    "skewed_mean_trees": _on_shop(_SPEND, _TREES, WHOLE_SHOP, in_depth=True),
    "multiclass_retrieval": _on_shop(
        _per_customer("min(channel), count(*) AS weight", "JOIN"), _network(across="retrieval", aggregates=4)
    ),
    "multilabel_trees": _on_shop(_per_customer("list(DISTINCT channel)", "JOIN"), _TREES, in_depth=True),
    "multilabel_retrieval": _on_shop(
        _per_customer("list(DISTINCT channel)", "JOIN"), _network(across="retrieval")
    ),
    "median_given_labels": _on_shop(_given_labels, _network(across="retrieval")),
    "population_saint": _on_shop(
        Task(
            f"SELECT customer_id, avg(amount) FROM orders WHERE {_IN_WINDOW} GROUP BY ALL",
            entity="customers",
            horizon="1mo",
            population="SELECT DISTINCT customer_id FROM orders WHERE placed_at < $cutoff AND amount > 30",
        ),
        _network(across="saint", heads=2),
    ),
    "per_row": _on_shop(
        Task(
            "SELECT order_id, rating > 3 FROM orders WHERE order_id % 3 = 0", entity="orders", horizon="10d"
        ),
        _TREES,
        WHOLE_SHOP,
    ),
    "blend": _on_people("income", "auto", ["age", "region"], in_depth=True),
    "multiclass_trees": _on_people(Task.from_column("grade", kind="multiclass"), _TREES, in_depth=True),
    "rescaled": Case("readings", partial(databases.connect, "readings"), "outcome", _TREES),
    # Rankings.
    "ranking_trees": _on_shop(_RANKING, _TREES, WHOLE_SHOP, in_depth=True),
    "ranking_towers": _on_shop(_RANKING, _network(), in_depth=True),
    "ranking_no_repeats": _on_shop(
        _per_customer("list(DISTINCT product_id)", "JOIN", target="products", k=3, repeats=False), _network()
    ),
    "ranking_own_table": _on_shop(
        _per_customer("[max(nullif(referrer_id, customers.customer_id))]", "JOIN", target="customers", k=2),
        _TREES,
        WHOLE_SHOP,
    ),
    "ranking_blend": _on_shop(
        _RANKING,
        "auto",
        {
            "customers": {"primary_key": "customer_id", "time": "joined_at", "foreign_keys": {}},
            "orders": {"primary_key": "order_id", "time": "placed_at"}
            | {"foreign_keys": SIMPLE_SHOP["orders"]["foreign_keys"]},
            "products": {"primary_key": "product_id", "time": None},
        },
    ),
    # Built edges.
    "edges_shop": _on_shop(CHURN, _network(aggregates=8), LINKED_SHOP),
    "edges_lone_table": _on_people(
        Task.from_column("answer", kind="binary"),
        _network(aggregates=8, across="retrieval"),
        declared={"shared": ["region", "tags"], "nearest": {"k": 3}},
        in_depth=True,
    ),
    "edges_with_history": Case(
        "payments", databases.payments, Task.from_column("fraud", horizon="7d"), _network(aggregates=8)
    ),
    # Plans that leave something in the file.
    "frozen_links": _on_shop(CHURN, _network(aggregates=8), plans=_with_encoder(plans.Frozen, "links")),
    "frozen_cells": _on_people("income", _TREES, plans=_with_encoder(plans.Frozen, "cells")),
    "fine_tuned": _on_shop(
        CHURN, _network(aggregates=8), plans=_with_encoder(plans.FineTune, "links", plans.Auxiliary())
    ),
    "distilled": _on_shop(
        CHURN, _TREES, plans=lambda folder: [plans.ColumnSelection(3), plans.Distillation(_network())]
    ),
}

CHECKPOINTS = {
    # Killed in the refit, with two forests and one network finished.
    "refit": MODELS["blend"],
    # Killed after some checks on the validation labels.
    "plans": _on_shop(
        CHURN,
        lambda folder: reldl.Pretrained.load(folder / "links.encoder").config,
        plans=_with_encoder(plans.FineTune, "links", plans.EdgeDropping(0.1), "balanced"),
    ),
}
STEPS_LEFT = 3
"""Of the network that each of those fits was training when it was killed."""

SCORES_AT = datetime(2023, 11, 15)
SCORE_TABLES = {"churn_scores": "sage", "listed_products": "ranking_trees"}
"""Each with the model whose scores it holds."""


@contextmanager
def after_each_step(action):
    """Call `action` with the number of steps that networks have taken."""
    steps = 0

    def hook(optimizer, *_):
        nonlocal steps
        # Calibration and probes use L-BFGS.
        if not isinstance(optimizer, torch.optim.LBFGS):
            steps += 1
            action(steps)

    with register_optimizer_step_post_hook(hook):
        yield


def observe(model, case):
    """What a user can see of a model, as JSON values."""
    db = databases.connect(case.data)
    scores = model.predict(db)
    sample = scores.gather_every(max(scores.height // _OBSERVED_ROWS, 1))
    seen = {
        "kind": model.kind,
        "fitted": [model.fitted_at, model.fitted_by],
        "task": model.task.to_dict(),
        "schema": model.schema.to_dict(),
        "notes": model.notes,
        "history": model.history,
        "audit": model.audit(),
        "scored": scores.height,
        "scores": sample,
        "metrics": dict(model.evaluate()),
        "baselines": model.evaluate().others,
    }
    key_column = scores.columns[0]
    few = sample[key_column].head(3)
    if model.kind != "ranking":
        seen["importance"] = model.importance()
        seen["features"] = model.features(db, few)
    if case.in_depth:
        seen["feeds"] = model.feeds(db).select("table", "last_row", "silence", "allowed", "stalled")
        seen["drift"] = model.drift(db, scores).sort("table", "column")
        seen["validation"] = dict(model.evaluate("val"))
        seen["baselines_again"] = model.evaluate(db=db).others
        seen["explanation"] = _explanation(model.explain(db, few[1]))
    if case.in_depth and model.kind == "regression":
        seen["quantiles"] = model.predict(db, few, quantiles=[0.1, 0.9])
    return json.loads(json.dumps(seen, default=_plain))


def _explanation(explanation):
    if isinstance(explanation, pl.DataFrame):
        return explanation
    effects = explanation.columns.filter(pl.col("effect").abs() > 0.01 * pl.col("effect").abs().max())
    return {
        "score": explanation.score,
        "baseline": explanation.baseline,
        "columns": effects.select("table", "column", "effect").sort("table", "column"),
    }


def _plain(value):
    return value.to_dict(as_series=False) if isinstance(value, pl.DataFrame) else str(value)
