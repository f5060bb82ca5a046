"""Every Python block of the manual runs."""

import dataclasses
import warnings
from functools import partial
from pathlib import Path

import pytest

import reldl
from reldl.nn.layers import CONVS
from tests.manual.pages import PAGES, ROOT, SHOP_PAGE, Shop, blocks, run, uses_the_shop

README = ROOT / "README.md"
RUN_ELSEWHERE = (README, SHOP_PAGE)
TAKE_SECONDS = ("reldl.fit(", "reldl.pretrain(", "reldl.impute(", "reldl.anomalies(", "multiprocessing")


def case(page: Path):
    is_slow = any(call in block.code for block in blocks(page) for call in TAKE_SECONDS)
    marks = [pytest.mark.slow] if is_slow else []
    return pytest.param(page, id=page.relative_to(ROOT).as_posix(), marks=marks)


def train_briefly(monkeypatch):
    """Stop networks after a few steps. Other tests check what networks learn."""
    fit = reldl.fit
    brief_network = reldl.GNN(max_steps=8)

    def brief(member):
        if isinstance(member, list):
            return [brief(listed) for listed in member]
        if isinstance(member, reldl.GNN):
            return dataclasses.replace(member, max_steps=8)
        if member in CONVS:
            return dataclasses.replace(brief_network, conv=member)
        return [brief_network, "trees"] if member == "auto" else member

    def brief_fit(db, task, *, model="auto", **options):
        return fit(db, task, model=brief(model), **options)

    monkeypatch.setattr(reldl, "fit", brief_fit)
    monkeypatch.setattr(reldl, "pretrain", partial(reldl.pretrain, model=brief_network))


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return Shop(tmp_path_factory.mktemp("shop"))


@pytest.mark.parametrize("page", [case(page) for page in PAGES if blocks(page) and page not in RUN_ELSEWHERE])
def test_a_page_runs_and_prints_where_it_shows_an_output(page, shop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if uses_the_shop(page):
        train_briefly(monkeypatch)
    with warnings.catch_warnings():
        printed = run(page, shop.copy_here() if uses_the_shop(page) else {})
    for block in blocks(page):
        if block.output is not None:
            assert printed[block.line], f"The block at line {block.line} prints nothing."
            assert block.output.stop > block.output.start, f"Fill in the output under line {block.line}."


@pytest.mark.slow
def test_the_readmes_example_runs_twice_in_one_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(README, first := {})
    run(README, names := {})
    assert names["scores"].equals(first["scores"])
    assert "churn_scores" not in names["db"].schema.tables
    assert names["model"].evaluate()["auroc"] > 0.85
    assert reldl.load("churn.reldl").predict(names["db"]).equals(names["scores"])


def test_no_block_is_overlooked_and_few_are_not_run():
    not_run = 0
    for page in PAGES:
        text = page.read_text("utf-8")
        assert len(blocks(page)) == text.count("```py") + text.count("<!-- set-up\n"), page
        not_run += sum(block.needs is not None for block in blocks(page))
    assert not_run <= 4
