"""What defines each surveyed method, against values worked by hand or an independent implementation."""

import copy
from dataclasses import replace
from math import exp, log

import numpy as np
import pytest
import torch
from pytorch_ood_peer import import_peer
from scipy import stats
from scipy.spatial.distance import cdist
from scipy.special import logit, softmax
from sklearn.linear_model import Lasso as PeerLasso
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KernelDensity
from toy_samples import draw, toy

from kinsift.openset.encoders.batches import Stream
from kinsift.openset.methods import (
    asg,
    counterfactual,
    cow,
    distribution_network,
    doc,
    doc_one_class,
    evs,
    g_openmax,
    gan_mdfm,
    objectosphere,
    odn,
    osbp,
    osnn,
    rlcn,
    srosr,
)
from kinsift.openset.methods.registry import METHODS
from kinsift.openset.numerics.digests import fingerprints
from kinsift.openset.recognizer import Run, TrainingSet
from kinsift.openset.training.generators import Generator
from kinsift.openset.training.trainer import seeded

RUN, CPU = Run(device="cpu"), torch.device("cpu")
tensor = torch.tensor


def training_set(x, y, **extra):
    return TrainingSet(np.asarray(x, np.float32), np.unique(y, return_inverse=True)[1], np.arange(len(y)), **extra)


def toy_set():
    data = toy("table")
    labels = np.unique(data.background_labels, return_inverse=True)[1]
    return training_set(
        data.x, data.y, background=data.background, background_labels=labels, unlabelled=data.unlabelled
    )


def fitted(name, data=None, **options):
    method = METHODS[name].build(**options if name == "osnn" else options | {"distance_guard": False})
    method.fit(data or toy_set(), RUN)
    return method


def changed(method, **settings):
    other = copy.deepcopy(method)
    vars(other).update(settings)
    return other


@pytest.fixture(scope="module")
def peer():
    try:
        return import_peer()
    except ModuleNotFoundError:
        pytest.skip("pytorch-ood, the oracle, is not installed")


@pytest.fixture
def logits():
    """Six labelled rows, then four of the background, which the peer labels -1."""
    return 3 * torch.randn(10, 3, generator=torch.Generator().manual_seed(0)), tensor([0, 1, 2] * 2 + [-1] * 4)


def test_evs_counts_the_shared_largest_dimensions():
    detector = evs.Signatures(top=2).fit([[9, 8, 0, 1, 2], [7, 8, 1, 0, 2], [0, 1, 5, 6, 2]], ["a", "a", "b"])
    found = detector.recognize([[0.2, 0.3, 0, 0, 0.1], [0, 0, 0, 50, 90]])
    assert (list(found.novelty), list(found.nearest)) == ([0, 0.5], ["a", "b"])


def test_the_distribution_loss_weighs_classes_equally():
    z, y = tensor([[1.0, 0], [0, 2], [3, 3]]), tensor([0, 0, 1])
    means, variances = tensor([[0.0, 0], [3, 2]]), tensor([1.0, 4])
    likelihoods = [stats.multivariate_normal(means[k], float(variances[k])).logpdf(z[y == k]).mean() for k in (0, 1)]
    loss = distribution_network.negative_log_likelihood(z, y, means, variances.log())
    assert float(loss) == pytest.approx(-np.mean(likelihoods) / 2 - log(2 * np.pi) / 2)


def test_a_class_of_one_sample_is_given_the_variance_of_the_others():
    detector = distribution_network.Gaussians().fit([[-2], [0], [2], [50]], [0, 0, 0, 1])
    found = detector.recognize([[51], [60]])
    assert found.novelty == pytest.approx(-stats.norm(50, 2).logpdf([51, 60]))
    assert list(found.published_rejects) == [False, True]


def test_osnn_is_the_ratio_to_the_nearest_of_another_class():
    rng = np.random.default_rng(0)
    x, y, queries = rng.normal(size=(60, 5)), np.arange(60) % 4, rng.normal(size=(30, 5))
    by_class = np.column_stack([cdist(queries, x[y == k]).min(1) for k in range(4)])
    found = fitted("osnn", training_set(x, y)).recognize(queries)
    assert found.novelty == pytest.approx(np.sort(by_class)[:, 0] / np.sort(by_class)[:, 1], rel=1e-5)
    assert list(found.nearest) == list(by_class.argmin(1))


def test_osnn_cuts_at_the_best_normalised_accuracy():
    ratios, known = np.array([0.1, 0.2, 0.3, 0.5, 0.6, 0.9]), np.array([1, 1, 1, 0, 1, 0], bool)
    # Going on to 0.6 would gain a quarter of the known and lose half of the unknown.
    assert osnn.best_cut(ratios, known, known) == pytest.approx(0.4)


def test_rlcn_penalises_pairs_on_the_wrong_side_of_the_margin():
    def loss(positions):
        return float(rlcn.pairwise_constraint_loss(tensor(positions)[:, None], tensor([0, 0, 1]), tau=5, gamma=2))

    assert loss([0.0, 0.1, 9]) == pytest.approx(0, abs=1e-4)
    # The like pair has d^2 = 16 against at most 3, and both unlike pairs 4 against at least 7.
    assert loss([0.0, 4, 2]) == pytest.approx((13 + 3) / 2, abs=1e-4)


def test_rlcn_bounds_follow_students_t():
    chances = np.array([0.9, 0.8, 0.85, 0.95])
    own = np.column_stack([2 * logit(chances), np.zeros(4)])
    detector = rlcn.StudentBounds(temperature=2).fit(np.vstack([own, own[:, ::-1]]), [0] * 4 + [1] * 4)
    assert detector.bounds == pytest.approx([0.875 - 2.3534 * chances.std(ddof=1) * 1.25**0.5] * 2, abs=1e-4)


def test_srosr_errors_are_those_of_scikit_learns_lasso():
    data = toy_set()
    method, queries = fitted("srosr", data, lift=0), toy("table").test[::10]
    atoms, y = method.atoms / np.linalg.norm(method.atoms, axis=1, keepdims=True), np.sort(data.y)
    for query, errors in zip(queries, method.errors(queries), strict=True):
        query = query / np.linalg.norm(query)
        code = PeerLasso(method.penalty / len(query), fit_intercept=False, max_iter=20_000).fit(atoms.T, query).coef_
        assert errors == pytest.approx([np.linalg.norm(query - (code * (y == k)) @ atoms) for k in range(4)], abs=0.05)


def test_srosrs_published_rule_passes_most_known_samples_unless_a_threshold_is_given():
    known = draw("table", range(4), 50, np.random.default_rng(1))[0]
    usual, authors = (fitted("srosr", **options).recognize(known) for options in ({}, {"threshold": 0.09}))
    assert usual.published_rejects.mean() < 0.12 < authors.published_rejects.mean()


def test_an_excluded_atom_takes_no_part_in_a_sparse_code():
    codes = srosr.Lasso(np.eye(3), 0.1, rounds=40, rho=0.3, relaxation=1.7).solve(
        np.array([[0.8, 0.6, 0.05]]), np.array([[True, False, False]])
    )
    assert codes[0] == pytest.approx([0, 0.5, 0], abs=1e-3)


def test_odin_scores_as_pytorch_ood_does(peer):
    method, x = fitted("odin", steps=20, epsilon=0.05, temperature=10), toy("table").test.astype(np.float32)
    model = torch.nn.Sequential(method.net, method.net.head)
    stepped = peer.detector.odin_preprocessing(model, tensor(x), eps=0.05 * method.spread, temperature=10)
    expected = -(model(stepped) / 10).softmax(1).amax(1).detach().numpy()
    assert method.recognize(x).novelty == pytest.approx(expected, abs=1e-5)


def test_odins_step_raises_confidence():
    method, x = fitted("odin", steps=20), toy("table").test
    assert (method.recognize(x).novelty < changed(method, epsilon=0).recognize(x).novelty).all()


def test_doc_thresholds_come_from_mirrored_gaussians():
    chances = np.array([[0.99, 0.1], [0.9, 0.1], [0.1, 0.6], [0.1, 0.9]])
    detector = doc.Sigmoids().fit(logit(chances), [0, 0, 1, 1])
    assert detector.thresholds == pytest.approx([1 - 3 * stats.norm.fit([0.99, 0.9, 1.01, 1.1])[1], 0.5])
    assert list(detector.recognize(logit([[0.7, 0.4], [0.8, 0.4], [0.7, 0.6]])).published_rejects) == [1, 0, 0]
    loss = doc.one_vs_rest_loss(tensor([[0.9, 0.2]]).logit(), tensor([0]))
    assert float(loss) == pytest.approx(-log(0.9) - log(0.8))


def test_osbp_sends_the_encoder_against_the_boundary_loss():
    plain, reversed_ = (tensor([[0.1, 0.1, 0.8]]).log().requires_grad_() for _ in range(2))
    loss = osbp.boundary_loss(osbp.reverse_gradient(reversed_, 1), 0.5)
    (loss + osbp.boundary_loss(plain, 0.5)).backward()
    assert loss.item() == pytest.approx(-(log(0.8) + log(0.2)) / 2)
    assert plain.grad[0] == pytest.approx([-0.15, -0.15, 0.3]) == -reversed_.grad[0]


def test_the_pairwise_network_finds_the_number_of_classes():
    method = fitted("ocn-pcn", steps=200)
    x, y = draw("table", [0, 1, 2], 12, np.random.default_rng(1))
    assert adjusted_rand_score(y, method.cluster(x)) == 1
    x, y = draw("table", [4, 5], 12, np.random.default_rng(1))
    assert adjusted_rand_score(y, method.cluster(x)) > 0.6
    assert list(method.cluster(x[:1])) == [0]
    with pytest.raises(ValueError, match="at most 10,000"):
        method.cluster(np.zeros((10_001, 24)))


def test_odns_emphasis_initialisation():
    weights = np.array([[4.0, 0], [0, 4], [8, 8], [0, 0]])
    assert odn.emphasis_weights(weights, np.array([[5, 1, 9, 0]]), 2)[0] == pytest.approx([(3 + 6) / 2, (3 + 4) / 2])


def test_odns_three_thresholds():
    # Accept is 4, reject 2 and the gap 3. The last output is the background's.
    detector = odn.TripletThresholds().fit([[4, -2, -2], [-2, 4, -2]], [0, 1])
    cases = {(4.5, 4, -8.5): False, (3, -1, -2): False, (3, 1, -4): True, (1.9, -1, -0.9): True, (5, -11, 6): True}
    assert list(detector.recognize(list(cases)).published_rejects) == list(cases.values())
    assert detector.novelty_score([[3, -1, -2], [5, -11, 6]]) == pytest.approx([-4 / 3, 1 / 3])


def test_odn_enrolment_keeps_old_weights_and_starts_new_ones_as_asked():
    method, data = fitted("odn", steps=40), toy("table")
    x, y = np.vstack([data.test[data.test_y == "class4"], data.x]), ["a"] * 10 + list(data.y)
    grown = training_set(x, y, background=data.background)
    assert np.isin(fingerprints(grown.x), method.seen).any()
    old, starts = method.weights["head.weight"], {}
    for initialisation in "odn", "plain":
        enrolled = changed(method, initialisation=initialisation, opening_steps=0)
        enrolled.refit(grown, RUN)
        assert enrolled.head.weights[1:5] == pytest.approx(old)
        starts[initialisation] = enrolled.head.weights[0]
    most_excited = method.outputs(grown.x[:10]).logits.mean(0).argsort()[-2:]
    assert starts["odn"] == pytest.approx((old.mean(0) + old[most_excited].mean(0)) / 2, abs=1e-6)
    assert starts["plain"] != pytest.approx(starts["odn"], abs=0.01)
    with pytest.raises(ValueError, match="one of odn, plain"):
        method.with_initialisation("other")


@pytest.mark.parametrize(("name", "weight"), [("outlier-exposure", 0.5), ("confident", 1)])
def test_the_loss_towards_uniform_is_the_divergence_from_it(name, weight, logits):
    values, y = logits
    divergence = stats.entropy(np.full((4, 3), 1 / 3), softmax(values[6:].numpy(), 1), axis=1).mean()
    known = -np.log(softmax(values.numpy(), 1)[range(6), y[:6]]).mean()
    loss = METHODS[name].build().criterion(values[:6], y[:6], values[6:])
    assert float(loss) == pytest.approx(known + weight * (divergence + log(3)), rel=1e-5)


def test_the_entropic_and_objectosphere_losses_match_pytorch_ood(peer, logits):
    values, y = logits
    entropic = METHODS["entropic"].build().criterion(values[:6], y[:6], values[6:])
    assert float(entropic) == pytest.approx(float(peer.loss.EntropicOpenSetLoss()(values, y)), rel=1e-5)
    whole = entropic + 0.3 * objectosphere.sphere_loss(values[:6], values[6:], 5)
    assert float(whole) == pytest.approx(float(peer.loss.ObjectosphereLoss(0.3, 5)(values, values, y)), rel=1e-5)


def test_the_background_ends_at_the_highest_entropy_and_in_the_spheres_centre():
    data = toy_set()
    uniform = softmax(fitted("entropic", steps=100).outputs(data.background).logits, 1)
    assert np.median(uniform.max(1)) < 0.33
    method = fitted("objectosphere", steps=100)
    known, background = (np.median(np.linalg.norm(method.embed(x), axis=1)) for x in (data.x, data.background))
    assert known > 0.9 * method.radius > 5 * background


def test_compactness_is_the_papers_multiple_of_the_variance():
    z = torch.randn(5, 3, generator=torch.Generator().manual_seed(0))
    expected = (5 / 4) ** 2 * z.var(0, correction=0).mean()
    assert float(doc_one_class.compactness(z, torch.zeros(5))) == pytest.approx(float(expected), rel=1e-5)
    assert float(doc_one_class.compactness(z, torch.arange(5))) == 0


def test_deep_one_class_features_work_for_one_class():
    data, test = toy_set(), toy("table")
    one = replace(data, x=data.x[:30], y=data.y[:30], groups=data.groups[:30])
    novelty = fitted("doc-one-class", one, steps=60).recognize(test.test).novelty
    assert np.median(novelty[test.test_y != "class0"]) > 2 * np.median(novelty[test.test_y == "class0"])


def test_g_openmax_keeps_only_misclassified_samples():
    scores = torch.eye(3).repeat(20, 1)
    assert sorted(g_openmax.misclassified(scores, torch.zeros(60, dtype=int))) == [n for n in range(60) if n % 3]


def test_g_openmax_adds_the_generated_class_to_the_unknown_one():
    # The first row lies on its class's mean, so OpenMax moves nothing, and leaves its own unknown class at zero.
    rows = np.array([[5, 0, 1], [5.5, 0, 1], [4.5, 0, 1], [0, 5, 1], [0, 5.5, 1], [0, 4.5, 1]])
    found = g_openmax.OpenMaxWithUnknown(alpha=1, tail=2).fit(rows, [0, 0, 0, 1, 1, 1]).recognize(rows[:1])
    assert found.novelty == pytest.approx([log((1 + exp(1)) / (exp(5) + 1))])


def test_asg_penalises_points_far_from_their_class_or_near_each_other():
    points, samples = tensor([[3.0], [3.5], [20]]), tensor([[0.0], [3.4], [19]])
    penalties = asg.placement_penalty(points, tensor([0, 1, 2]), samples, tensor([[21.5]]), tensor(2.0))
    assert penalties == pytest.approx([0.5 + 0.75, 0.75, 0.25])


def test_asg_finds_near_points_that_its_classifier_doubts():
    method, data = fitted("asg", steps=60), toy_set()
    with seeded(0, CPU):
        points, y, positive = method.search(method.net, data, torch.empty(0, 24), RUN)
    neighbours = np.median(np.sort(cdist(data.x, data.x))[:, 1])
    assert not positive.any()
    assert 0.5 < np.median(cdist(points, data.x).min(1)) / (method.reach * neighbours) < 1.3
    own = method.outputs(points.numpy()).logits[range(len(y)), y]
    assert np.median(own) < 0 < np.median(method.outputs(data.x).logits.max(1))


def test_the_counterfactual_score_and_search():
    rows = np.log([[6, 3], [0.5, 0.5]])
    found = counterfactual.ZeroLogit().fit(rows, [0, 1]).recognize(rows)
    assert found.novelty == pytest.approx([0.1 - 0.6, 0.5 - 0.25])
    assert list(found.published_rejects) == [False, True]
    assert float(counterfactual.known_evidence(tensor([[log(6), log(3)]]))) == pytest.approx(log(10))
    method, data = fitted("counterfactual", steps=60), toy_set()
    with seeded(0, CPU):
        parts, starts = method.train_autoencoder(method.net, data, RUN), Stream(method.net.rows(data.x))
        before = changed(method, search_steps=0).search(method.net, *parts, starts, RUN)
        after = method.search(method.net, *parts, starts, RUN)
    assert np.mean(method.recognize(after.numpy()).novelty > method.recognize(before.numpy()).novelty) > 0.9


def test_the_gradient_penalty_of_a_linear_critic():
    critic = torch.nn.Linear(2, 1)
    critic.weight.data = tensor([[3.0, 4]])
    assert counterfactual.gradient_penalty(critic, torch.ones(3, 2), torch.zeros(3, 2)).item() == pytest.approx(16)


def test_the_marginal_autoencoder_aims_at_a_shell_and_the_score_is_the_entropy():
    assert float(gan_mdfm.marginal_loss(torch.zeros(2, 4), tensor([[1.0] * 4, [0] * 4]), 1)) == 0.5
    assert gan_mdfm.Entropy().novelty_score(np.log([[0.5, 0.25, 0.25]])) == pytest.approx([1.5 * log(2)])


@pytest.mark.parametrize("name", ["gan-mdfm", "confident"])
def test_generated_samples_leave_the_classifier_unsure(name):
    method = fitted(name, steps=120)
    generated = softmax(method.net.head(tensor(method.outliers)).detach().numpy(), 1).max(1)
    assert np.median(generated) < 0.45 < 0.9 < np.median(softmax(method.outputs(toy_set().x).logits, 1).max(1))


@pytest.mark.parametrize("shape", [(5,), (1, 28, 28), (3, 5, 70), (1, 1, 1)])
def test_generated_samples_have_the_shape_and_range_of_real_ones(shape):
    x = np.random.default_rng(0).uniform(3, 7, (8, *shape)).astype(np.float32)
    method = METHODS["doc"].build()
    method.plan(training_set(x, np.arange(8) % 2))
    made = Generator(method.build(), x).sample(6)
    assert made.shape == (6, *shape)
    assert (x.min(0) - 1e-5 <= made).all() and (made <= x.max(0) + 1e-5).all()


@pytest.mark.parametrize("name", ["cow", "cow-pc"])
def test_cow_is_a_density_over_the_highest_probability_and_the_entropy(name):
    assert cow.confidence_features(np.array([[0.5, 0.25, 0.25, 0]]))[0] == pytest.approx([0.5, 1.5 * log(2)])
    method, x = fitted(name), toy("table").test[::6].astype(np.float32)
    found = method.recognize(x)
    features = cow.confidence_features(method._probabilities(x)) / method.bandwidths
    for row, nearest, novelty in zip(features, found.nearest, found.novelty, strict=True):
        points = method.points if name == "cow" else method.points[method.point_classes == nearest]
        density = KernelDensity(leaf_size=1000).fit(points / method.bandwidths).score_samples([row])[0]
        assert novelty == pytest.approx(-density - log(2 * np.pi), abs=1e-4)


def test_osbp_keeps_the_false_unknown_rate_on_known_samples_that_it_saw_unlabelled():
    rng, y = np.random.default_rng(0), np.arange(900) % 3
    x = rng.normal(size=(900, 200)) + 2 * (np.arange(200) % 20 == y[:, None])
    method = METHODS["osbp"].build(steps=150, holdout=0.25)
    held_out = method.fit(training_set(x[:600], y[:600], unlabelled=x[600:]), RUN)
    assert np.mean(method.recognize(x[600:]).novelty > np.quantile(held_out.known, 0.95)) < 0.15
