from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from kinsift._util import large_arrays
from kinsift.kinship.channels.channel import ChannelWeight
from kinsift.kinship.matching import amending, neighbours, token_index
from kinsift.kinship.matching.neighbours import TokenNeighbours
from kinsift.kinship.matching.similarity import Similarity, Sizes
from kinsift.kinship.matching.token_index import TokenIndex
from kinsift.kinship.token_sets import CHANNEL_SHIFT, COLUMNS, IDENTITY_CHANNEL, as_rows, halved, token_values
from kinsift.openset.calibration import calibrate
from kinsift.openset.recognizer import Run, TrainingSet

SECOND = 1 << CHANNEL_SHIFT
IDENTITY = IDENTITY_CHANNEL << CHANNEL_SHIFT
TWO_CHANNELS = {"functions": ChannelWeight(1.0, 2.0), "instruction pairs": ChannelWeight(0.5, 4.0)}
PLAIN = Similarity(TWO_CHANNELS, chance=0, growth=0.3, rarity=3.0)


def rows(sets):
    sets = [np.unique(np.array(list(each), np.int64)) for each in sets]
    bounds = np.cumsum([0, *map(len, sets)])
    return sparse.csr_array((np.ones(bounds[-1], np.uint32), np.concatenate(sets), bounds), (len(sets), COLUMNS))


def fitted(sets, y, background=None):
    recognizer = TokenNeighbours(similarity=PLAIN, least_similarity=0.2)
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
    found = fitted([[1, 2, 3, SECOND], [1, 4]], [0, 1]).recognize(rows([[1, 2, 9, 10, SECOND]]))
    first, second = 1.125 / (2.125**0.7 * 3.125**0.3 + 2), 0.5 * 1 / (1 + 4)
    assert found.novelty[0] == pytest.approx((1 - first) * (1 - second))
    assert found.nearest[0] == 0


def test_as_many_shared_tokens_as_chance_gives_are_no_evidence():
    shared, sizes = np.array([2.0, 5.0]), Sizes(np.array([8.0, 8.0]), np.ones(2))
    assert replace(PLAIN, chance=2).evidence(shared, sizes, sizes, channel=0) == pytest.approx([0, 3 / (8 + 2)])


def test_a_shared_runtime_earns_no_name_and_goodware_counts_for_no_family():
    runtime, stranger = list(range(100, 300)), rows([[*range(100, 300), 7]])
    sets = [[*runtime, *range(10, 30)], list(range(30, 50))]
    assert fitted(sets, [0, 1]).recognize(stranger).novelty[0] < 0.2
    assert fitted(sets, [0, 1], [runtime]).recognize(stranger).novelty[0] == 1
    many = [[*runtime, *range(1000 * n, 1000 * n + 20)] for n in range(1, 7)]
    assert fitted(many, range(6)).recognize(stranger).novelty[0] > 0.8


def test_a_channel_that_one_side_lacks_is_no_difference():
    both, first_only = [*range(50), *(SECOND + np.arange(50))], range(50)
    lacking = fitted([both], [0]).recognize(rows([first_only])).novelty
    assert lacking == pytest.approx(fitted([first_only], [0]).recognize(rows([first_only])).novelty)
    assert lacking == pytest.approx(fitted([first_only], [0]).recognize(rows([both])).novelty)


def test_a_few_tokens_are_weak_evidence_but_the_sample_itself_scores_zero():
    recognizer = fitted([[1, IDENTITY + 7], range(10, 200)], [0, 1])
    assert recognizer.recognize(rows([[1, IDENTITY + 8], [1, IDENTITY + 7]])).novelty == pytest.approx([2 / 3, 0])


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
        tokens = rows([query])
        (nearest, *_), (similarity, *_) = recognizer.neighbours(tokens, 1)
        assert recognizer.shares(tokens, nearest).sum() == pytest.approx(similarity)


def test_a_huge_family_finds_the_same_neighbour_as_a_full_search():
    rng = np.random.default_rng(2)
    sets, y = families(rng, 2, 400)
    recognizer = fitted(sets, y)
    for row in (5, 399, 640):
        assert recognizer.neighbours(rows([sets[row]]), 1)[0][0] == row


def test_empty_sets_are_as_novel_as_can_be():
    assert fitted([[], [1]], [0, 1]).recognize(rows([[], [SECOND]])).novelty.tolist() == [1, 1]
    assert fitted([[]], [0]).recognize(rows([[3]])).novelty.tolist() == [1]


@pytest.mark.parametrize(("count", "each", "kept"), [(6, 5, 0.6), (3, 500, 0.9), (400, 3, 0.55)])
def test_clusters_are_the_planted_families_at_any_size(count, each, kept):
    from sklearn.metrics import adjusted_rand_score

    rng = np.random.default_rng(3)
    known = fitted(*families(rng, 10, 2))
    sets, truth = families(rng, count, each, kept, first=50)
    assert adjusted_rand_score(truth, known.group(rows(sets))) == 1


def test_wrong_labels_do_not_get_every_stranger_a_name():
    rng = np.random.default_rng(4)
    sets, y = families(rng, 10, 6)
    for row, odd in zip(range(0, 60, 6), families(rng, 10, 1, first=20)[0], strict=True):
        sets[row] = odd
    recognizer = TokenNeighbours(similarity=PLAIN, least_similarity=0.2)
    threshold = calibrate(recognizer.fit(TrainingSet(rows(sets), y, np.arange(60)), Run()), 0.05).threshold
    assert (recognizer.recognize(rows(families(rng, 10, 1, first=40)[0])).novelty > threshold).all()


def test_a_huge_set_is_not_named_for_holding_a_small_one():
    recognizer = fitted([range(20), range(20, 40)], [0, 1])
    grown, huge = recognizer.recognize(rows([[*range(20), *range(100, 100 + extra)] for extra in (40, 20_000)])).novelty
    assert grown < 0.4 < 0.85 < huge


def sampled(tokens, most):
    tokens = np.unique(tokens)
    kept, halvings = halved(tokens, most)
    return as_rows([tokens[kept]], [token_values(np.full(kept.sum(), -1), halvings=halvings)])


@pytest.mark.parametrize(("first", "second", "shared"), [(4000, 4000, 2000), (3000, 12_000, 2500), (300, 1500, 280)])
def test_samples_of_large_sets_are_about_as_alike_as_the_whole_sets(first, second, shared):
    exact = shared / (first**0.7 * second**0.3 + 2)
    found = []
    for seed in range(20):
        tokens = np.random.default_rng(seed).integers(1 << CHANNEL_SHIFT, size=first + second - shared)
        query, known = sampled(tokens[:first], 384), sampled(tokens[-second:], 384)
        assert max(query.nnz, known.nnz) <= 384
        recognizer = TokenNeighbours(similarity=PLAIN)
        recognizer.fit(TrainingSet(known, np.zeros(1, int), np.zeros(1, int)), Run())
        found.append(1 - recognizer.recognize(query).novelty[0])
        assert recognizer.similarities(query, known)[0] == pytest.approx(found[-1])
    assert np.mean(found) == pytest.approx(exact, abs=0.03)
    assert np.std(found) < 0.06


def training_set(sets, y):
    return TrainingSet(rows(sets), np.unique(y, return_inverse=True)[1], np.arange(len(y)))


@pytest.mark.parametrize("seed", range(6))
def test_an_index_that_is_amended_again_and_again_is_the_one_that_would_be_built(seed, monkeypatch):
    monkeypatch.setattr(large_arrays, "MOST_BYTES_IN_MEMORY", 1000)
    monkeypatch.setattr(large_arrays, "_ENTRIES_AT_ONCE", 3000)
    monkeypatch.setattr(token_index, "_SORTED_AT_ONCE", 3000)
    monkeypatch.setattr(amending, "_SHORT_LIST", 2)
    monkeypatch.setattr(amending, "_GROWTH", 2)
    monkeypatch.setattr(neighbours, "MOST_UNMEASURED", 10)
    rng = np.random.default_rng(seed)
    sets, y = families(rng, 12, 8)
    sets = [[*each, *rng.integers(300, 340, 6)] for each in sets]  # held by a few classes each
    sets[1] = sets[0]
    y[[20, 50, -1]] = -1, -2, -3  # classes of one, which hold another's tokens
    order = rng.permutation(len(y)) if seed % 2 else np.arange(len(y))
    x, y, common = rows([sets[row] for row in order]), y[order], np.array([3, 305])
    x.data[x.indices >= SECOND] = token_values(np.array([-1]), halvings=1)

    def present():
        kept = np.flatnonzero((rng.random(len(y)) < np.where(y < 0, 0.5, 0.9)) | np.isin(order, [0, 1]))
        return TrainingSet(x[kept], np.unique(y[kept], return_inverse=True)[1], kept, rows([common]))

    amended = TokenNeighbours(similarity=PLAIN, longest_list=3)
    amended.fit(present(), Run())
    for data in (present() for _ in range(4)):
        assert amended.amend(data)
        index, built = amended.index, TokenIndex.build(data.x, data.y, common, PLAIN, 3)
        np.testing.assert_equal(vars(index.folded().built), vars(built.built))
        np.testing.assert_equal((index.totals, index.steps), (built.totals, built.steps))
        for tokens in (x[[row]].indices for row in range(0, len(y), 5)):
            np.testing.assert_equal(index.holders_of(tokens), holders := built.holders_of(tokens))
            weights = PLAIN.token_weights(holders)
            np.testing.assert_equal(index.candidates(tokens, weights), built.candidates(tokens, weights))


def test_changes_add_up_to_a_refit_and_a_merger_needs_one():
    sets, y = families(np.random.default_rng(0), 6, 5)
    recognizer = TokenNeighbours(similarity=PLAIN)
    recognizer.fit(training_set(sets[:25], y[:25]), Run())
    assert not recognizer.amend(training_set(sets[:25], y[:25].clip(1)))
    assert [recognizer.amend(training_set(sets[:count], y[:count])) for count in (26, 27, 28)] == [True, True, False]
