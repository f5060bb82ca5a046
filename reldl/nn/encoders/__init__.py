"""Row encoders: from a table's TensorFrame to `[rows, channels]`."""

from torch import nn

from reldl.nn.encoders.dense import DcnEncoder, MlpEncoder
from reldl.nn.encoders.fignn import FiGnnEncoder
from reldl.nn.encoders.gandalf import GandalfEncoder
from reldl.nn.encoders.node import NodeEncoder
from reldl.nn.encoders.resnet import ResNetEncoder
from reldl.nn.encoders.t2g import T2gEncoder
from reldl.nn.encoders.tabnet import TabNetEncoder
from reldl.nn.encoders.transformers import (
    ExcelFormerEncoder,
    FtTransformerEncoder,
    TabTransformerEncoder,
    TromptEncoder,
)
from reldl.nn.encoders.user import UserEncoder
from reldl.nn.part import Part, Settings
from reldl.nn.rows import LinearRowEncoder, TableStats

ENCODERS: dict[str, type[Part]] = {
    "linear": LinearRowEncoder,
    "mlp": MlpEncoder,
    "resnet": ResNetEncoder,
    "ft_transformer": FtTransformerEncoder,
    "tab_transformer": TabTransformerEncoder,
    "tabnet": TabNetEncoder,
    "trompt": TromptEncoder,
    "excelformer": ExcelFormerEncoder,
    "node": NodeEncoder,
    "gandalf": GandalfEncoder,
    "dcn": DcnEncoder,
    "fignn": FiGnnEncoder,
    "t2g": T2gEncoder,
}
"""The choices for `encoder`. Each is made from a table's statistics and the settings."""


def row_encoder(table: str, stats: TableStats, config: Settings) -> nn.Module:
    """Its output is a new tensor, to which the caller may add in place."""
    choice = config.encoder_of(table)
    # Rows without columns are all alike, and a bias says all that there is to say.
    if not stats:
        return LinearRowEncoder(stats, config)
    if callable(choice):
        return UserEncoder(choice, table, stats, config.channels)
    return ENCODERS[choice](stats, config)
