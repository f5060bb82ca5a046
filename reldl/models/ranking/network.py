"""The network of a ranking model: two towers, and a head for the pairs that have met."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from reldl.data.schema import Schema
from reldl.features.graph.context import context_width
from reldl.models.ranking.history import RankingSpec
from reldl.nn.batch import Batch, TableBatch
from reldl.nn.config import GNN
from reldl.nn.encoders import row_encoder
from reldl.nn.network import Network
from reldl.nn.rows import TableStats
from reldl.nn.stored_names import same_names

_LOG_SCALE = 8
"""About the size of the logarithm of an item's share."""


@dataclass(frozen=True)
class Items:
    """Items as of some cutoffs: their rows, and the features of their events."""

    rows: TableBatch
    features: Tensor


@dataclass(frozen=True, kw_only=True)
class CandidateBatch(Batch):
    """A batch of entities, with the items that are scored for each."""

    latest: TableBatch
    """The items of each seed's latest events, metapath by metapath."""
    latest_shares: Tensor
    """`[seeds, metapaths, events]`: their weights in a mean."""
    filled: Tensor
    """`[seeds, candidates]`. What follows has a row for each place that holds an item."""
    items: Items
    met: Tensor
    """The rows of the pairs that have met before."""
    pairs: Tensor
    """Their features."""


class RankingNetwork(Network):
    """Gives `[seeds, 1, candidates]` logits. No weight belongs to one entity or item, so new ones need no training.

    A pair that has not met scores `entity · item`. The entity's vector comes from the graph and from the
    columns of its latest items; the item's from its columns and its popularity at the cutoff.
    """

    stored_names = Network.stored_names | same_names(
        "item_rows", "item_activity", "item_head", "taste", "pair_head"
    )

    def __init__(self, schema: Schema, spec: RankingSpec, stats: dict[str, TableStats], config: GNN) -> None:
        width = config.channels
        super().__init__(schema, spec.entity, stats, 0, config, width + 1)
        self.item_rows = row_encoder(spec.target, stats[spec.target], config)
        self.item_activity = nn.Linear(context_width(schema, spec.target) + spec.item_width, width)
        self.item_head = nn.Linear(width, width + 1)
        self.taste = nn.Linear(width * len(spec.metapaths), width)
        self.pair_head = nn.Sequential(
            nn.Linear(spec.pair_width + width + 1, width),
            nn.ReLU(),
            nn.Linear(width, width // 2 + 1),
            nn.ReLU(),
            nn.Linear(width // 2 + 1, 1),
        )

    def forward(self, batch: Batch) -> Tensor:
        assert isinstance(batch, CandidateBatch)
        states, items = self.item_tower(batch.items)
        entities = self.entity_tower(batch).index_select(0, batch.filled.nonzero()[:, 0])
        logits = (entities * items).sum(1).float()
        # A pair that has met gets its logit from the pair head, which also reads what the towers made of it.
        met_states = states.index_select(0, batch.met)
        met_logits = (logits[:, None] / _LOG_SCALE).index_select(0, batch.met)
        familiar = self.pair_head(torch.cat([batch.pairs, met_states, met_logits], 1))[:, 0].float()
        logits = logits.index_copy(0, batch.met, familiar)
        return logits.new_zeros(batch.filled.shape).masked_scatter(batch.filled, logits)[:, None]

    def represent(self, batch: Batch) -> Tensor:
        return self._entities(batch)[0]

    def entity_tower(self, batch: CandidateBatch) -> Tensor:
        """The last two places add the entity's appetite and the item's popularity to the product."""
        states, tastes = self._entities(batch)
        vectors, bias = self.head(states).split(self.width, 1)
        # With its taste added, an entity favours items like its latest from the first step on.
        return torch.cat([(vectors + tastes.mean(1)) / self.width**0.5, bias, torch.ones_like(bias)], 1)

    def item_tower(self, items: Items) -> tuple[Tensor, Tensor]:
        """The items' states and their vectors."""
        columns = self._columns(items.rows)
        shares = items.features[:, :1]
        others = items.features[:, 1:]
        activity = torch.cat([items.rows.context, shares / _LOG_SCALE + 1, others], 1)
        states = (columns + self.item_activity(activity)).relu()
        vectors, bias = self.item_head(states).split(self.width, 1)
        return states, torch.cat([vectors + columns, torch.ones_like(bias), bias + shares], 1)

    def _entities(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The seeds' states, and their tastes: `[seeds, metapaths, width]` means of their latest items."""
        assert isinstance(batch, CandidateBatch)
        latest = self._columns(batch.latest).view(*batch.latest_shares.shape, self.width)
        tastes = (latest * batch.latest_shares[..., None]).sum(2)
        return super().represent(batch) + self.taste(tastes.flatten(1)), tastes

    def _columns(self, part: TableBatch) -> Tensor:
        """Normalised, since a product of two small encodings would learn very slowly."""
        rows = layer_norm(self.item_rows(part.frame), [self.width]) / 2
        return rows if part.places is None else rows.index_select(0, part.places)
