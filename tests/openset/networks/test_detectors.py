import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy import stats
from scipy.spatial.distance import cdist

from kinsift.detectors import Centroid, Energy, KNearest, Mahalanobis, MaxLogit, MaxSoftmax, OpenMax
from kinsift.openset.detectors.registry import DETECTORS
from kinsift.openset.detectors.search import neighbours
from kinsift.openset.numerics.extreme_values import WeibullTails


def clusters(count, seed=0, gap=12):
    y = np.arange(count) % 4
    return (gap * np.eye(4)[y] + np.random.default_rng(seed).normal(size=(count, 4))).astype(np.float32), y


@pytest.mark.parametrize("name", DETECTORS)
def test_sign_labels_and_independence(name):
    values, y = clusters(200)
    labels = np.array(["a", "b", "c", "d"])[y]
    detector = DETECTORS[name]().fit(torch.tensor(values, requires_grad=True), labels)
    known = clusters(40, 1)[0]
    assert (detector.predict_nearest(known) == labels[:40]).all()
    assert detector.novelty_score(np.full((1, 4), 3.0))[0] > np.quantile(detector.novelty_score(known), 0.8)
    alone = [detector.novelty_score(row[None])[0] for row in known]
    np.testing.assert_allclose(alone, detector.novelty_score(known), rtol=1e-4)


@pytest.mark.parametrize("name", DETECTORS)
def test_classes_of_one_sample(name):
    detector = DETECTORS[name]().fit(5 * np.eye(3), [2, 5, 9])
    assert detector.predict_nearest(5 * np.eye(3)).tolist() == [2, 5, 9]
    own, other = detector.novelty_score([[5, 0, 0], [2, 2, 2]])
    assert own < other < np.inf


@pytest.mark.parametrize("k", [1, 2, 7, 50, 1003])
def test_neighbours_are_exact_far_from_the_origin(k):
    rng = np.random.default_rng(k)
    references, queries = (1000 + rng.normal(size=(count, 5)).astype(np.float32) for count in (1003, 60))
    distances, nearest = neighbours(queries, references, k)
    expected = cdist(queries, references)
    np.testing.assert_allclose(distances, np.sort(expected)[:, k - 1], rtol=1e-5)
    assert (nearest == expected.argmin(1)).all()


def test_worked_distances():
    values, labels = [[-2, 0], [2, 0], [10, -1], [10, 1]], [0, 0, 1, 1]
    assert Centroid().fit(values, labels).novelty_score([[3, 4]]) == pytest.approx([5])
    # The variances within classes are 2 and 0.5.
    score = Mahalanobis(shrinkage=0).fit(values, labels).novelty_score([[2, 1]])
    assert score == pytest.approx([2], rel=1e-3)
    assert Energy().novelty_score([[0, np.log(3)]]) == pytest.approx([-np.log(4)])
    assert MaxSoftmax().novelty_score([[0, np.log(3)]]) == pytest.approx([-0.75])


def test_weibull_fit_matches_scipy():
    samples = [2 * np.random.default_rng(size).weibull(3, size) for size in (8, 30, 200)]
    tails = WeibullTails.fit(samples, 30, origin=1)
    for number, sample in enumerate(samples):
        tail = np.sort(sample)[-30:]
        shape, _, scale = stats.weibull_min.fit(tail - tail[0] + 1, floc=0)
        expected = stats.weibull_min.cdf(tail - tail[0] + 1, shape, scale=scale)
        np.testing.assert_allclose(tails.cdf(tail, np.full(len(tail), number)), expected, atol=1e-3)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="fit this Centroid"):
        Centroid().novelty_score([[1.0]])
    with pytest.raises(ValueError, match="NaN or infinity"):
        Centroid().fit([[np.nan]], [0])
    with pytest.raises(ValueError, match="expected 4 columns"):
        Centroid().fit(*clusters(8)).novelty_score([[1, 2]])
    with pytest.raises(ValueError, match="k must lie"):
        KNearest(k=9).fit(*clusters(8))


def test_detectors_do_not_import_torch():
    subprocess.run(
        [sys.executable, "-c", "import sys, kinsift.detectors; assert 'torch' not in sys.modules"], check=True
    )


def test_agreement_with_pytorch_ood(peer):
    values, y = map(torch.tensor, clusters(2000))
    queries = torch.tensor(clusters(100, 1, gap=10)[0])

    def close(ours, theirs, **tolerance):
        np.testing.assert_allclose(ours, theirs, **{"rtol": 1e-4} | tolerance)

    for ours, name in [(MaxSoftmax(), "MaxSoftmax"), (MaxLogit(), "MaxLogit"), (Energy(), "EnergyBased")]:
        close(ours.novelty_score(queries), getattr(peer.detector, name)(None).predict_logits(queries))
    for k in (1, 50):
        theirs = peer.detector.KNN(None, k).fit_features(values, y).predict_features(queries)
        close(KNearest(k=k, normalize=True).fit(values, y).novelty_score(queries), theirs, atol=1e-5)
    theirs = peer.detector.Mahalanobis(None).fit_features(values, y).predict_features(queries)
    close(Mahalanobis().fit(values, y).novelty_score(queries) ** 2 / (2 * len(y)), theirs, rtol=1e-3)
    # Its OpenMax is sound here, where every class wins some row of the batch and no training row is misclassified.
    theirs = peer.detector.OpenMax(None, 20, 3).fit_logits(values.double(), y).predict_logits(queries.double())
    close(OpenMax(distance="euclidean").fit(values, y).novelty_score(queries), theirs, atol=5e-3)
