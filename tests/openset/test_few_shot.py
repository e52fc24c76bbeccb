import numpy as np

from kinsift.openset.detectors.few_shot import FewShotNearest
from kinsift.openset.detectors.knn import KNearest


def blobs(labels, rng):
    return 8 * np.eye(4)[labels] + rng.normal(size=(len(labels), 4))


def test_a_class_of_five_is_named_at_the_large_classes_threshold():
    rng, y = np.random.default_rng(0), np.repeat([0, 1, 2], [1000, 1000, 5])
    x, named = blobs(y, rng), []
    for detector in (KNearest(k=3).fit(x, y), FewShotNearest(k=3).fit(x, y)):
        threshold = np.quantile(detector.novelty_score(blobs([0, 1] * 300, rng)), 0.95)
        found = detector.recognize(blobs([2] * 300, rng))
        named.append(np.mean((found.novelty <= threshold) & (found.nearest == 2)))
        assert (detector.novelty_score(blobs([3] * 300, rng)) > threshold).all()
    assert named[0] < 0.2
    assert named[1] > 0.8


def test_without_a_small_class_it_is_the_plain_detector():
    rng, y = np.random.default_rng(1), np.repeat([0, 1], 200)
    x, queries = blobs(y, rng), blobs([0, 3] * 10, rng)
    assert np.array_equal(*(kind(k=3).fit(x, y).novelty_score(queries) for kind in (KNearest, FewShotNearest)))
