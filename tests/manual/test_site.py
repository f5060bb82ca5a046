"""The manual builds as a site, and its links also work as plain files."""

import html
import re
import subprocess
import sys

import pytest

import reldl
from tests.manual.pages import PAGES, ROOT

FENCED = re.compile(r"^```.*?^```$", re.MULTILINE | re.DOTALL)


def prose(page):
    return FENCED.sub("", page.read_text("utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert broken == []


def test_every_path_that_a_page_names_exists():
    named = re.compile(r"`((?:reldl|tests|connectors|benchmarks|docs)/[\w/]*(?:/|\.py|\.md))`")
    paths = {path for page in PAGES for path in named.findall(prose(page))}
    assert sorted(path for path in paths if not (ROOT / path).exists()) == []


@pytest.mark.slow
def test_the_site_builds_strictly_and_its_api_covers_every_public_name(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr

    page = (tmp_path / "reference" / "api.html").read_text("utf-8")
    headings = set(re.findall(r'<h\d id="([\w.]+)" class="doc doc-heading"', page))
    assert {f"reldl.{name}" for name in reldl.__all__} <= headings
    assert {f"reldl.plans.{name}" for name in reldl.plans.__all__} <= headings
    members = {".".join(heading.split(".")[-2:]) for heading in headings}
    assert {"Model.predict", "Task.from_file", "DatabaseGraph.loader", "synthetic.shop"} <= members
    assert "How to read times that have no zone." in html.unescape(page)
    assert "anomalies.anomalies" not in members, "The page shows the module in place of the function."
    assert " at 0x" not in page
    assert (tmp_path / "project" / "tasks" / "churn.sql").exists()
