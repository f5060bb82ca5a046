"""Where warnings point."""

import pytest

from reldl.utils.caller import warn


def test_a_warning_points_past_every_frame_of_reldl():
    inside = {"__name__": "reldl.api.model", "warn": warn}
    exec("def outer(): inner()\ndef inner(): warn('Careful.', FutureWarning)", inside)
    with pytest.warns(FutureWarning, match="Careful") as caught:
        inside["outer"]()
    assert caught[0].filename == __file__
