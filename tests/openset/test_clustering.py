import numpy as np
import pytest

from kinsift.openset import clustering
from kinsift.openset.clustering import cluster_vectors


@pytest.mark.parametrize("most_vectors", [8000, 200])
def test_groups_that_lie_in_one_direction_stay_apart(most_vectors, monkeypatch):
    monkeypatch.setattr(clustering, "MOST_VECTORS", most_vectors)
    rng = np.random.default_rng(0)
    centres = rng.permutation(np.repeat([-40, -20, 30, 10_000], [200, 200, 200, 3]))
    labels = cluster_vectors(rng.normal(centres[:, None], 1, (len(centres), 8)), np.full(len(centres), 5.0))
    assert all(len(set(centres[labels == label])) == 1 for label in range(labels.max() + 1))
    for centre in (-40, -20, 30):
        assert np.bincount(labels[centres == centre] + 1)[1:].max() > 190
