import numpy as np
import pytest

from reldl.features.linking import search as index
from reldl.features.linking.search import fit_centroids, search


def brute_force(points, ends, k):
    distances = np.square(points[:, None] - points).sum(2)
    found = np.full((len(points), k), -1)
    for i, end in enumerate(ends):
        best = sorted((j for j in range(end) if j != i), key=lambda j: (distances[i, j], -j))[:k]
        found[i, : len(best)] = best
    return found


@pytest.mark.parametrize("cells", [1, 7])
def test_probing_every_cell_is_brute_force_ties_included(cells):
    random = np.random.default_rng(cells)
    points, ends = random.integers(0, 4, (600, 3)).astype(np.float32), random.integers(0, 601, 600)
    found, _ = search(points, points[:cells], ends, np.arange(600), 5)
    np.testing.assert_array_equal(found, brute_force(points, ends, 5))


def test_an_approximate_search_is_close_and_ignores_later_points(monkeypatch):
    monkeypatch.setattr(index, "EXACT_UP_TO", 100)
    monkeypatch.setattr(index, "_PROBES", 6)
    points, each = np.random.default_rng(0).normal(size=(8000, 8)).astype(np.float32), np.arange(8000)
    centroids = fit_centroids(points)
    found, distances = search(points, centroids, each, each, 4)
    exact, _ = search(points, centroids[:1], each, each, 4)
    assert 0.6 < (exact[:, :, None] == found[:, None]).any(2).mean() < 1
    early = search(points[:3001], centroids, each[:3001], each[:3001], 4)
    np.testing.assert_array_equal(early[0], found[:3001])
    np.testing.assert_array_equal(early[1], distances[:3001])


def test_centroids_settle_on_clusters_and_never_repeat(monkeypatch):
    monkeypatch.setattr(index, "EXACT_UP_TO", 100)
    corners = np.random.default_rng(0).integers(0, 2, (3000, 3)).astype(np.float32)
    centroids = fit_centroids(corners)
    assert len(centroids) == 8
    np.testing.assert_array_equal(np.unique(centroids, axis=0), np.unique(corners, axis=0))
    monkeypatch.setattr(index, "_MOST_CELLS", 2)
    line = np.r_[np.linspace(-1, 1, 1500), np.linspace(99, 101, 1500)].astype(np.float32)[:, None]
    np.testing.assert_allclose(np.sort(fit_centroids(line)[:, 0]), [0, 100], atol=0.3)
