"""Row encoders: from a table's TensorFrame to `[rows, channels]`."""

from collections.abc import Callable

from torch import nn

from reldl.nn.config import GNN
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
from reldl.nn.rows import RowEncoder, TableStats

_DEEP: dict[str, Callable[[TableStats, GNN], nn.Module]] = {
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


def row_encoder(table: str, stats: TableStats, config: GNN) -> nn.Module:
    """Its output is a new tensor, to which the caller may add in place."""
    choice = config.encoder_of(table)
    # Rows without columns are all alike, and a bias says all that there is to say.
    if choice == "linear" or not stats:
        return RowEncoder(stats, config.channels, config.numbers)
    if callable(choice):
        return UserEncoder(choice, table, stats, config.channels)
    return _DEEP[choice](stats, config)
