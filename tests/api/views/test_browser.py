"""The report as headless Chromium lays it out. Skipped without Chromium, unless RELDL_REQUIRE_SERVERS=1."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import reldl
from tests.api.views.samples import HOSTILE, hostile_model, wide_database

FLAGS = """
--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --window-size=1000,800 --dump-dom
""".split()  # noqa: SIM905


@pytest.fixture
def measure(tmp_path):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        stop = pytest.fail if os.environ.get("RELDL_REQUIRE_SERVERS") == "1" else pytest.skip
        stop("chromium is not installed (apt-get install chromium)")

    def measure(model, dark):
        file = tmp_path / "report.html"
        model.report(file)
        # The report forbids scripts. Without that rule ours can run, and so would any that leaked from the data.
        page, rules = re.subn('<meta http-equiv="Content-Security-Policy"[^>]*>', "", file.read_text("utf-8"))
        assert rules == 1
        file.write_text(
            f"{page}<script>{Path(__file__).with_name('measure.js').read_text()}</script>", "utf-8"
        )
        options = [
            f"--user-data-dir={tmp_path / 'profile'}",
            f"--blink-settings=preferredColorScheme={1 - dark}",
        ]
        options += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
        command = [program, *FLAGS, *options, file.as_uri()]
        shown = subprocess.run(command, capture_output=True, check=True, encoding="utf-8", timeout=120).stdout
        found = json.loads(html.unescape(re.search("<body[^>]*>(.*)</body>", shown, re.DOTALL)[1]))
        assert {name: x for name, x in found["faults"].items() if x} == {}
        assert found["dark"] == dark and found["contrast"] > 0.7 and found["smallest"] > 8.5
        return found

    return measure


@pytest.mark.slow
def test_the_report_is_whole_and_legible_in_a_light_theme_whatever_the_names(measure):
    found = measure(hostile_model(), dark=False)
    assert found["title"] == f"Model of {HOSTILE}"
    sections = [heading.split()[0] for heading in found["headings"]]
    assert sections == ["Task", "Metrics", "Importance", "Data", "Audit", "Assumptions", "Training"]


@pytest.mark.slow
def test_the_report_of_forty_tables_is_legible_in_a_dark_theme(measure):
    task = reldl.Task("SELECT id, amount > 0.5 FROM invoices", entity="invoices", horizon="1d")
    model = reldl.fit(wide_database(200), task, model=reldl.Trees(max_rounds=20))
    assert measure(model, dark=True)["tables"] == 40
