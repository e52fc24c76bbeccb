import numpy as np
import pytest
from scipy import sparse

from kinsift.openset.calibration import calibrate
from kinsift.openset.clustering import cluster_token_sets
from kinsift.openset.methods.defaults.programs.neighbours import TokenNeighbours
from kinsift.openset.recognizer import Run, TrainingSet

SECOND = 1 << 58


def rows(sets):
    sets = [np.unique(np.array(list(each), np.int64)) for each in sets]
    bounds = np.cumsum([0, *map(len, sets)])
    return sparse.csr_array((np.ones(bounds[-1], bool), np.concatenate(sets), bounds), (len(sets), 1 << 62))


def fitted(sets, y, background=None):
    recognizer = TokenNeighbours()
    recognizer.fit(TrainingSet(rows(sets), np.array(y), np.arange(len(y)), background and rows(background)), Run())
    return recognizer


def families(rng, count, each, kept=0.8, first=0):
    """Each sample holds most of its family's tokens in two channels, a runtime that all hold, and some noise."""
    sets = []
    for family in range(first, first + count):
        own = np.concatenate([1000 * (family + 1) + np.arange(40) + channel for channel in (0, SECOND)])
        sets += [[*own[rng.random(80) < kept], *range(200), *rng.integers(1 << 40, 1 << 50, 5)] for _ in range(each)]
    return sets, np.repeat(np.arange(count), each)


def test_worked_example():
    # Token 1 is in both classes and weighs 1/8; 2 and 3 are in one; 9 is in none and weighs 1.
    found = fitted([[1, 2, 3], [1, 4]], [0, 1]).recognize(rows([[1, 2, 9, 10]]))
    assert found.novelty[0] == pytest.approx(1 - 1.125 / 2.625 * (2.625 / 3.625) ** 0.1)
    assert found.nearest[0] == 0


def test_a_shared_runtime_earns_no_name_and_goodware_counts_for_no_family():
    runtime, stranger = list(range(100, 300)), rows([[*range(100, 300), 7]])
    sets = [[*runtime, *range(10, 30)], list(range(30, 50))]
    assert fitted(sets, [0, 1]).recognize(stranger).novelty[0] < 0.2
    assert fitted(sets, [0, 1], [runtime]).recognize(stranger).novelty[0] == 1
    many = [[*runtime, *range(1000 * n, 1000 * n + 20)] for n in range(1, 7)]
    assert fitted(many, range(6)).recognize(stranger).novelty[0] > 0.85


def test_a_channel_of_noise_gets_little_weight():
    rng = np.random.default_rng(0)
    sets = [[*range(100 * (n // 5), 100 * (n // 5) + 30), *(SECOND + rng.integers(0, 3000, 30))] for n in range(50)]
    useful, noise = fitted(sets, np.arange(50) // 5).weights
    assert useful > 5 * noise


def test_a_sample_that_fits_two_classes_has_a_runner_up():
    recognizer = fitted([range(10), range(10, 20), range(20, 30)], [0, 1, 2])
    found = recognizer.recognize(rows([range(20), range(12)]))
    assert {found.nearest[0], found.runner_up[0]} == {0, 1}
    assert found.runner_up[1] == -1


def test_shares_add_up_to_the_similarity():
    rng = np.random.default_rng(1)
    sets, y = families(rng, 5, 3)
    recognizer = fitted(sets, y)
    for query in families(rng, 5, 1)[0]:
        tokens = rows([query]).indices
        (nearest, *_), (similarity, *_) = recognizer.neighbours(tokens, 1)
        assert recognizer.shares(tokens, nearest).sum() == pytest.approx(similarity)


def test_a_huge_family_finds_the_same_neighbour_as_a_full_search():
    rng = np.random.default_rng(2)
    sets, y = families(rng, 2, 400)
    recognizer = fitted(sets, y)
    for row in (5, 399, 640):
        assert recognizer.neighbours(rows([sets[row]]).indices, 1)[0][0] == row


def test_empty_sets_are_as_novel_as_can_be():
    assert fitted([[], [1]], [0, 1]).recognize(rows([[], [SECOND]])).novelty.tolist() == [1, 1]
    assert fitted([[]], [0]).recognize(rows([[3]])).novelty.tolist() == [1]


@pytest.mark.parametrize(("count", "each", "kept"), [(6, 5, 0.6), (3, 500, 0.9), (400, 3, 0.55)])
def test_clusters_are_the_planted_families_at_any_size(count, each, kept):
    from sklearn.metrics import adjusted_rand_score

    rng = np.random.default_rng(3)
    known = fitted(*families(rng, 10, 2))
    sets, truth = families(rng, count, each, kept, first=50)
    assert adjusted_rand_score(truth, cluster_token_sets(rows(sets), known)) == 1


def test_wrong_labels_do_not_get_every_stranger_a_name():
    rng = np.random.default_rng(4)
    sets, y = families(rng, 10, 6)
    for row, odd in zip(range(0, 60, 6), families(rng, 10, 1, first=20)[0], strict=True):
        sets[row] = odd
    recognizer = TokenNeighbours()
    threshold = calibrate(recognizer.fit(TrainingSet(rows(sets), y, np.arange(60)), Run()), 0.05).threshold
    assert (recognizer.recognize(rows(families(rng, 10, 1, first=40)[0])).novelty > threshold).all()


def test_emphasis_shares_out_the_weight_of_a_classs_own_tokens_only():
    x = rows([[1, 2, 3], [1, 4]]).astype(np.uint8)
    x.data[:3] = 200, 30, 10
    recognizer = TokenNeighbours()
    recognizer.fit(TrainingSet(x, np.arange(2), np.arange(2)), Run())
    assert 1 - recognizer.recognize(rows([[1, 2], [3]])).novelty == pytest.approx([1.625 / 2.625, 0.5 / 2.625])


def test_a_huge_set_is_not_named_for_holding_a_small_one():
    recognizer = fitted([range(20), range(20, 40)], [0, 1])
    grown, huge = recognizer.recognize(rows([[*range(20), *range(100, 100 + extra)] for extra in (40, 20_000)])).novelty
    assert grown < 0.15 < 0.9 < huge
