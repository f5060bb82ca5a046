"""Fit and score churn on a synthetic shop database, read from a SQLite URL."""

import tempfile
from pathlib import Path

import polars as pl

import reldl

with tempfile.TemporaryDirectory() as folder:
    url = reldl.synthetic.write_shop(Path(folder, "shop.sqlite"), customers=5000)
    db = reldl.connect(url)
    print("A synthetic shop:", db.schema, sep="\n")

    churn = reldl.Task(reldl.synthetic.CHURN, entity="customers", horizon="30d")
    model = reldl.fit(db, churn)
    print(model.evaluate())

    model.save(Path(folder, "churn.reldl"))
    scores = reldl.load(Path(folder, "churn.reldl")).predict(db)
    with pl.Config(ascii_tables=True):  # Not every console has characters for boxes.
        print(
            "Likeliest to leave:", scores.sort("prediction", descending=True).head().drop("cutoff"), sep="\n"
        )
