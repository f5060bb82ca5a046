import numpy as np
import pytest
import torch

import reldl
from reldl.features.graph.build import graph_of
from reldl.features.graph.sampler import seed_visits
from reldl.models.scoring.fitted_gnn import FittedGNN, NetworkContext
from reldl.models.training.loader import Loader, resident
from reldl.utils.times import DAY, NEVER, to_instant
from tests import shops


def loader_and_network():
    snapshot, cpu = shops.database(300).snapshot(), torch.device("cpu")
    context = NetworkContext(snapshot.schema, "customers", 1, DAY, 0, cpu)
    gnn = FittedGNN.untrained(context, reldl.GNN(channels=8), snapshot, NEVER, np.zeros((1, 0)))
    return gnn.loader(snapshot), gnn.network.eval()


def test_merging_equal_rows_encodes_fewer_and_changes_no_output():
    plain, network = loader_and_network()
    merging = Loader(plain.sampler, plain._frames, DAY, plain.device, merge=True)
    nodes = graph_of(shops.database(300).snapshot()).nodes["customers"]
    seeds = seed_visits(nodes, np.arange(200), np.full(200, to_instant("2023-12-01")))
    one, other = (x.batch(seeds, np.zeros((200, 0), np.float32)) for x in (plain, merging))
    assert len(other.tables["orders"].frame) == 3 < len(one.tables["orders"].frame)
    torch.testing.assert_close(network(one), network(other))


@pytest.mark.parametrize(("free", "expected"), [(0, 0), (16_000, 2), (10**9, 3)])
def test_the_smallest_tables_go_to_a_gpu_while_they_fit(free, expected, monkeypatch):
    frames, moved = loader_and_network()[0]._frames, object()
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free, free))
    monkeypatch.setattr(type(frames["orders"]), "to", lambda *_: moved)
    placed = resident(frames, torch.device("cuda", 0))
    assert [x for x in placed if placed[x] is moved] == ["customers", "orders", "order_items"][:expected]
