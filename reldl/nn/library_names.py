"""The stored names of the tensors in PyG's and pytorch-frame's modules. See `stored_names.py`."""

from torch import nn
from torch_frame import nn as frame
from torch_frame.nn.conv import excelformer_conv, tab_transformer_conv
from torch_frame.nn.models import resnet, tabnet
from torch_geometric import nn as pyg

_UNCHANGED: dict[type[nn.Module], tuple[str, ...]] = {
    pyg.Linear: ("weight", "bias"),
    pyg.HeteroLinear: ("weight",),
    pyg.HeteroDictLinear: ("lins",),
    pyg.SAGEConv: ("lin_l",),
    pyg.RGCNConv: ("weight", "comp", "root", "bias"),
    pyg.HGTConv: ("kqv_lin", "out_lin", "k_rel", "v_rel", "skip", "p_rel"),
    pyg.GCNConv: ("lin",),
    pyg.GATConv: ("att_src", "att_dst", "lin"),
    pyg.GINConv: ("eps", "nn"),
    pyg.HANConv: ("q", "k_lin", "proj", "lin_src", "lin_dst"),
    pyg.GatedGraphConv: ("weight", "rnn"),
    frame.LinearEncoder: ("weight", "bias", "mean", "std"),
    frame.LinearBucketEncoder: ("weight", "bias", "boundaries"),
    frame.LinearPeriodicEncoder: ("linear_in", "linear_out", "mean", "std"),
    frame.EmbeddingEncoder: ("offset", "emb"),
    frame.MultiCategoricalEmbeddingEncoder: ("embs",),
    frame.TimestampEncoder: (
        "weight",
        "bias",
        "min_year",
        "max_values",
        "positional_encoding",
        "cyclic_encoding",
    ),
    frame.PositionalEncoding: ("mult_term",),
    frame.CyclicEncoding: ("mult_term",),
    frame.LinearEmbeddingEncoder: ("biases", "weight_list"),
    resnet.FCResidualBlock: ("lin1", "lin2", "norm1", "norm2"),
    frame.FTTransformerConvs: ("cls_embedding", "transformer"),
    frame.TabTransformerConv: ("norm_1", "attn", "norm_2", "ffn"),
    tab_transformer_conv.SelfAttention: ("lin_q", "lin_k", "lin_v", "lin_out"),
    tab_transformer_conv.FFN: ("lin_1", "lin_2"),
    tabnet.FeatureTransformer: ("shared_glu_block", "dependent"),
    tabnet.GLUBlock: ("glu_layers",),
    tabnet.GLULayer: ("lin",),
    frame.TromptConv: (
        "embedding_column",
        "embedding_prompt",
        "weight",
        "lin",
        "group_norm",
        "layer_norm_e_column",
        "layer_norm_e_prompt",
    ),
    frame.TromptDecoder: ("lin_attn", "mlp"),
    frame.ExcelFormerConv: ("norm_1", "DiaM", "norm_2", "AiuM"),
    excelformer_conv.DiaM: ("seq_ids", "lin_q", "lin_k", "lin_v", "lin_out"),
    excelformer_conv.AiuM: ("lin_1", "lin_2"),
    frame.ExcelFormerDecoder: ("lin_f", "activation", "lin_d"),
}

LIBRARY_TABLES = {kind: {name: name for name in names} for kind, names in _UNCHANGED.items()}
"""From attribute to stored step. If a library renames an attribute, add its new name here with the old step."""
