import pytest
import torch

import reldl


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"conv": "sagee"}, "Did you mean 'sage'"),
        ({"encoder": "tabnett"}, "Did you mean 'tabnet'"),
        ({"encoder": {"orders": "ft"}}, "Unknown encoder 'ft'"),
        ({"encoder": torch.nn.Identity()}, "is a finished Identity"),
        ({"numbers": "periodical"}, "Did you mean 'periodic'"),
        ({"text": None}, "`text` is None"),
        ({"sampling": "oldest"}, "'recent', 'uniform'"),
        ({"neighbors": 16}, "one count for each hop"),
        ({"neighbors": (4, 0)}, "`neighbors` holds 0"),
        ({"channels": 2.5}, "`channels` holds 2.5"),
        ({"conv": "hgt", "channels": 10}, "do not divide among 4 `heads`"),
        ({"dropout": 1}, "`dropout` is 1"),
        ({"learning_rate": 0}, "positive number"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(reldl.Error, match=message):
        reldl.GNN(**options)
