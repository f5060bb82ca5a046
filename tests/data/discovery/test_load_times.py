"""Feeds that lag, by the load times that they record."""

import numpy as np
import pytest

from reldl.utils.times import DAY
from tests.data.discovery.builders import connect, days

TODAY = 200
HAPPENED = np.arange(0, TODAY, 0.1)
LAGS = np.random.default_rng(0).uniform(1, 3, len(HAPPENED))


def feed(loaded, **options):
    """The rows that had been loaded by today."""
    is_there = loaded <= TODAY
    events = {"event_at": days(HAPPENED[is_there]), "loaded_at": days(loaded[is_there])}
    return connect({"events": events}, **options)


@pytest.mark.parametrize("first_load", [0, 60], ids=["from the start", "with imported history"])
def test_a_feed_that_lags_is_delayed_until_its_declaration_says_otherwise(first_load):
    loaded = np.maximum(HAPPENED + LAGS, first_load)
    schema = feed(loaded).schema
    (decision,) = schema.decisions
    assert schema["events"].time == "event_at" and schema["events"].delay.longest == 3 * DAY
    assert decision.withholds and "loaded_at" in decision.evidence
    assert not feed(loaded, schema=decision.declaration).schema["events"].delay


@pytest.mark.parametrize(
    "loaded",
    [
        HAPPENED + 0.001,
        np.full(len(HAPPENED), TODAY),
        np.ceil(HAPPENED) + 0.1,
        np.where(HAPPENED + LAGS <= TODAY, HAPPENED + LAGS, HAPPENED),
    ],
    ids=["at once", "copied whole", "each night", "stamped again on update"],
)
def test_other_load_times_delay_nothing(loaded):
    assert not feed(loaded).schema["events"].delay
