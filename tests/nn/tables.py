"""Small tables, as the row encoders take them."""

from datetime import datetime

import numpy as np
import polars as pl
import torch

import reldl
from reldl.features.encoding.columns import Category, Number
from reldl.features.encoding.tables import TableEncoding
from reldl.nn.encoders import row_encoder
from reldl.nn.rows import RowEncoder
from reldl.utils.times import NEVER

COLUMNS = {
    "number": [1.0, None, 3.0, 7.0],
    "category": ["a", "b", None, "a"],
    "time": [datetime(1990, 5, 1, 3), None, datetime(1985, 12, 31), datetime(2001, 1, 1)],
    "list": [["x", "y"], [], None, ["y"]],
    "text": ["a red box", None, "", "the green lamp"],
    "vector": [[1.0, 2.0], None, [0.0, 5.0], [3.0, 3.0]],
}


def encoded(kinds, rows, make=lambda stats: RowEncoder(stats, 5)):
    frame = pl.DataFrame({"id": range(4), **{kind: COLUMNS[kind] for kind in kinds}})
    schema = {"t": {"primary_key": "id", "time": None, "types": {kind: kind for kind in kinds}}}
    snapshot = reldl.connect({"t": frame}, schema=schema).snapshot()
    encoding = TableEncoding.fit(snapshot, "t", NEVER)
    torch.manual_seed(0)
    encoder = make(encoding.stats)
    for parameter in encoder.parameters():
        torch.nn.init.normal_(parameter)
    return encoder, encoding.encode(snapshot.frames["t"], np.array(rows, np.int64))


def table(count, categories=0, rows=64, **options):
    """An encoder for random columns, their frame, and their statistics."""
    random = np.random.default_rng(0)
    frame = pl.DataFrame(
        {f"n{i}": random.normal(size=rows) for i in range(count)}
        | {f"c{i}": random.integers(0, 3, rows) for i in range(categories)}
    )
    encoding = TableEncoding({x.name: (Number if x.name[0] == "n" else Category).fit(x) for x in frame})
    torch.manual_seed(0)
    encoder = row_encoder("t", encoding.stats, reldl.GNN(channels=16, dropout=0, **options))
    stats = {name: x for columns in encoding.stats.values() for name, x in columns.items()}
    return encoder, encoding.encode(frame, np.arange(rows)), stats
