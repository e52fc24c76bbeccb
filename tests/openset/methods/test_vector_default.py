from dataclasses import fields, replace

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_digits, make_blobs
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.feature_selection import f_classif
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import roc_auc_score

from kinsift import OpenSetClassifier, load
from kinsift.errors import ModelError, SettingError
from kinsift.openset.calibration import calibrate
from kinsift.openset.methods.defaults.vectors.forest import Forest
from kinsift.openset.methods.defaults.vectors.fusion import PRIOR, learn_weights
from kinsift.openset.methods.defaults.vectors.local_kernel import LocalKernel
from kinsift.openset.methods.defaults.vectors.method import VectorDefault, vector_default
from kinsift.openset.methods.defaults.vectors.scorer import Scorer
from kinsift.openset.methods.defaults.vectors.settings import ScoringSettings
from kinsift.openset.numerics import distances
from kinsift.openset.numerics.dense_views import Columns
from kinsift.openset.numerics.whitening import Whitening
from kinsift.openset.recognizer import Run, TrainingSet
from kinsift.openset.thinning import fair_shares
from kinsift.openset.trials import plan_trials


def fit(x, y, groups=None, **options):
    model = vector_default(**options)
    data = TrainingSet(x.astype(np.float32), np.asarray(y), np.arange(len(y)) if groups is None else groups)
    return model, calibrate(model.fit(data, Run()), 0.05)


def test_it_errs_less_than_a_forest_on_digits():
    x, y = load_digits(return_X_y=True)
    tested = np.arange(len(y)) % 2 == 0
    trained = ~tested & (y < 7)
    model, _ = fit(x[trained], y[trained], trees=60)
    forest = RandomForestClassifier(60, random_state=0).fit(x[trained], y[trained])
    ours = roc_auc_score(y[tested] >= 7, model.recognize(x[tested]).novelty)
    theirs = roc_auc_score(y[tested] >= 7, -forest.predict_proba(x[tested]).max(axis=1))
    assert 1 - ours < 0.75 * (1 - theirs)


@pytest.mark.parametrize("copies", [1, 3])
def test_about_the_promised_share_of_fresh_samples_is_rejected(copies):
    x, y = make_blobs(1600, 10, centers=4, cluster_std=5, random_state=0)
    rows = np.tile(np.arange(600), copies)
    model, calibration = fit(x[rows], y[rows], groups=rows, trees=40)
    assert 0.02 < np.mean(model.recognize(x[600:]).novelty > calibration.threshold) < 0.08


def test_a_point_far_out_along_one_idle_column_is_unknown_even_where_classes_overlap():
    rng = np.random.default_rng(0)
    y = np.arange(300) % 3
    x = rng.normal(size=(300, 8))
    x[:, 0] += 1.5 * y
    model, calibration = fit(x, y, trees=40)
    assert (model.recognize(x + 1000 * np.eye(8)[7]).novelty > calibration.threshold).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_family_enrolled_from_one_sample_is_named(seed):
    x, y = make_blobs(600, 12, centers=6, random_state=seed)
    old, new = np.flatnonzero(y < 5), np.flatnonzero(y == 5)
    model = OpenSetClassifier(options={"trees": 40}).fit(x[old], y[old])
    assert (model.predict(x[new]) == -1).mean() > 0.95
    model.enroll(x[new[:1]], 5)
    assert (model.predict_nearest(x[new[1:]]) == 5).all()
    assert (model.predict(x[new[1:]]) == 5).mean() > 0.8


def test_five_samples_teach_most_of_a_family_and_few_strangers_gain_a_name():
    x, y = make_blobs(1500, 12, centers=10, cluster_std=3, random_state=0)
    model = OpenSetClassifier(options={"trees": 60}).fit(x[y < 6], y[y < 6])
    named_before = np.mean(model.predict(x[y > 6]) != -1)
    model.enroll(x[y == 6][:5], 6)
    assert np.mean(model.predict(x[y == 6][5:]) == 6) > 0.85
    assert np.mean(model.predict(x[y > 6]) != -1) < named_before + 0.02


def test_a_boost_gives_a_small_family_more_of_its_own_and_changes_no_score():
    x, y = load_digits(return_X_y=True)
    rows = np.append(np.flatnonzero(y < 8)[::3], np.flatnonzero(y == 8)[:5])
    model, _ = fit(x[rows], y[rows], trees=60)
    boosted = model.recognize(x)
    model.class_boosts = np.ones(9)
    plain = model.recognize(x)
    assert boosted.novelty.tolist() == plain.novelty.tolist()
    assert np.mean(boosted.nearest[y == 8] == 8) > np.mean(plain.nearest[y == 8] == 8) + 0.2
    assert np.mean((boosted.nearest == y)[y < 8]) > 0.97


def test_the_cascade_ranks_nearly_as_well_as_the_full_search_and_row_by_row_alike(monkeypatch):
    x, y = load_digits(return_X_y=True)
    tested = np.arange(len(y)) % 3 == 0
    trained = ~tested & (y < 7)
    screened, full = (fit(x[trained], y[trained], trees=60, cascade=cascade)[0] for cascade in (True, False))
    assert screened.screen and not full.screen
    errors = [1 - roc_auc_score(y[tested] >= 7, model.recognize(x[tested]).novelty) for model in (screened, full)]
    assert errors[0] < errors[1] + 0.003

    searched, search = [], LocalKernel.fit_around
    monkeypatch.setattr(LocalKernel, "fit_around", lambda *given: searched.append(len(given[1])) or search(*given))
    together = screened.recognize(x[tested][:200]).novelty
    assert 0 < sum(searched) < 0.7 * 200 * len(screened.screen.searched_views)
    assert together.tolist() == [screened.recognize(row[None]).novelty[0] for row in x[tested][:200]]


def test_hundreds_of_tiny_families():
    x, y = make_blobs([4] * 450, 32, cluster_std=4, shuffle=False, random_state=0)
    tested = np.arange(len(y)) % 4 == 0
    model, _ = fit(x[~tested & (y < 300)], y[~tested & (y < 300)], trees=30)
    found = model.recognize(x[tested])
    assert np.mean(found.nearest[:300] == np.arange(300)) > 0.95
    assert roc_auc_score(y[tested] >= 300, found.novelty) > 0.97


@pytest.mark.parametrize("labels", [[0, 0], [0, 1], [0, 0, 1], [0, 1, 2], [0, 0, 0, 1, 1, 1], list(range(20))])
def test_the_smallest_training_sets_name_their_own_rows_and_reject_far_ones(labels):
    x = np.random.default_rng(0).normal(0, 0.1, (len(labels), 20)) + 5 * np.eye(20)[labels]
    model, calibration = fit(x, labels)
    own = model.recognize(x)
    assert list(own.nearest) == labels
    assert own.novelty.max() <= calibration.threshold < model.recognize(x + 100).novelty.min()


def test_rows_that_are_all_equal_give_finite_scores():
    model, _ = fit(np.zeros((6, 3)), [0, 1, 2] * 2, groups=np.zeros(6, int))
    same, other = model.recognize(np.array([[0, 0, 0], [9, 9, 9]])).novelty
    assert -np.inf < same < other < np.inf


def test_a_row_that_two_families_share_has_a_runner_up():
    x, y = make_blobs(90, 5, centers=3, random_state=0)
    model, _ = fit(np.vstack([x, np.full((8, 5), 20)]), [*y, *[0, 2] * 4])
    found = model.recognize(np.vstack([np.full(5, 20), x]))
    assert {found.nearest[0], found.runner_up[0]} == {0, 2}
    assert (found.runner_up[1:] == -1).all()


def test_a_wide_sparse_table_is_never_made_dense():
    y = np.arange(60) % 3
    columns = np.column_stack([y * 400_000, np.random.default_rng(0).integers(1, 400_000, 60)])
    x = sparse.csr_array((np.ones(120), columns.ravel(), np.arange(0, 121, 2)), shape=(60, 1_000_000))
    model, _ = fit(x, y, trees=10)
    assert list(model.recognize(x).nearest) == list(y)
    assert model.embed(x).shape == (60, 512)


def test_large_classes_are_cut_first():
    assert list(fair_shares(np.array([1, 100, 7, 50]), 40, least=2)) == [1, 16, 7, 16]
    assert list(fair_shares(np.array([1, 100, 7]), 3, least=4)) == [1, 4, 4]
    assert list(fair_shares(np.array([1, 100, 7]), 108, least=4)) == [1, 100, 7]
    model, _ = fit(*make_blobs([200, 200, 3], random_state=0), max_rows=43, trees=5)
    assert list(np.diff(model.ensemble.starts)) == [20, 20, 3]


@pytest.mark.parametrize("options", [{"trees": 0}, {"max_rows": "many"}, {"neighbours": 5}])
def test_senseless_options_are_refused(options):
    with pytest.raises(ValueError, match="whole number"):
        vector_default(**options)


@pytest.mark.parametrize("name", ["panel", "ensemble", "weights"])
def test_learned_state_is_no_option(name):
    with pytest.raises(SettingError, match=f"no option {name}: it takes .*trees"):
        vector_default(**{name: 7})


OTHER_SCORING = {
    "neighbours": 16,
    "local_classes": 2,
    "sharpness": 3.0,
    "ridge": 1.0,
    "scale_pairs": 64,
    "shortlist": 7,
    "pivots": 40,
    "shortlist_votes": 0.9,
    "log_floor": 0.5,
    "runner_up_ratio": 0.1,
}


def test_changing_any_default_moves_a_new_models_answers_and_no_saved_ones(tmp_path, monkeypatch):
    assert set(OTHER_SCORING) == {field.name for field in fields(ScoringSettings)}
    x, y = make_blobs(900, 6, centers=40, cluster_std=6, random_state=0)

    def trained():
        return OpenSetClassifier(options={"trees": 10, "cascade": False}).fit(x[:800], y[:800])

    def answers(model):
        found = model.model_.recognizer.recognize(model.model_.featurizer.transform(x[800:]))
        return found.novelty.tolist(), found.runner_up.tolist()

    (model := trained()).save(tmp_path / "model")
    before = answers(model)
    for name, value in OTHER_SCORING.items():
        monkeypatch.setitem(VectorDefault.__init__.__kwdefaults__, name, value)
        monkeypatch.setattr(ScoringSettings, name, value)
        assert answers(load(tmp_path / "model")) == before
    assert answers(trained()) != before

    earlier = before
    for count in range(1, len(OTHER_SCORING) + 1):  # and each of them does matter
        changed = load(tmp_path / "model")
        vars(changed.model_.recognizer).update(list(OTHER_SCORING.items())[:count])
        assert answers(changed) != earlier, list(OTHER_SCORING)[count - 1]
        earlier = answers(changed)


@pytest.mark.parametrize("seed", range(5))
def test_trials_never_learn_from_what_they_score(seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(60, size=150)
    y = np.unique(rng.geometric(0.3, 60)[groups], return_inverse=True)[1]
    row_trials, _, class_trials = plan_trials(y, np.unique(groups, return_inverse=True)[1], rng)
    assert (len(row_trials), len(class_trials)) == (5, 3)
    for learned, known, strangers in row_trials + class_trials:
        assert not np.isin(groups[known], groups[learned]).any()
        assert np.isin(y[known], y[learned]).all()
        assert not np.isin(y[strangers], y[learned]).any()


@pytest.mark.parametrize(
    ("metric", "name", "unit"),
    [
        (distances.MANHATTAN, "cityblock", 1),
        (distances.SQUARED, "sqeuclidean", 1),
        (distances.MISMATCHES, "hamming", 37),
    ],
)
def test_the_local_fit_is_kernel_ridge_on_the_nearest_rows_of_each_class(metric, name, unit):
    rng = np.random.default_rng(0)
    sizes = [5, 1, 8] if name == "hamming" else [150, 1, 12]  # whole distances tie, so there every row must be taken
    y = np.repeat(range(3), sizes)
    rows, queries = (3 * rng.random((n, 37), "f4") for n in (len(y), 4))
    if name == "hamming":
        rows, queries = rows.astype("u2"), queries.astype("u2")
    kernel = LocalKernel(rows, np.cumsum([0, *sizes]), metric, ScoringSettings())
    assert kernel.mean_distance == pytest.approx(unit * cdist(rows, rows, name).mean(), rel=0.03)
    found = kernel.fit_around(queries, np.empty(0, int))
    gaps, among = (unit * cdist(each, rows, name) / kernel.mean_distance for each in (queries, rows))
    for query, gap in enumerate(gaps):
        order = gap.argsort()
        near = np.concatenate([order[y[order] == label][:8] for label in range(3)])
        ridge = KernelRidge(0.1, kernel="precomputed").fit(np.exp(-1.5 * among[near][:, near]), np.eye(3)[y[near]])
        expected = ridge.predict(np.exp(-1.5 * gap[None, near]))
        assert found.fitted[query] == pytest.approx(expected[0, found.classes[query]], abs=1e-4)
        assert found.misfit[query] == pytest.approx(cdist(expected, np.eye(3), "sqeuclidean").min(), abs=1e-4)
        assert found.gap[query] == pytest.approx(gap.min(), rel=1e-5)


def test_among_many_classes_the_nearest_and_the_favoured_are_searched():
    rng = np.random.default_rng(0)
    y = np.repeat(range(70), rng.integers(1, 12, 70))
    rows, queries = (rng.random((n, 5), "f4") for n in (len(y), 9))
    kernel = LocalKernel(rows, np.cumsum([0, *np.bincount(y)]), distances.SQUARED, ScoringSettings())
    by_class = np.minimum.reduceat(cdist(queries, rows), kernel.starts[:-1], axis=1).argsort(axis=1)
    assert np.array_equal(kernel.fit_around(queries, np.empty(0, int)).classes, by_class[:, :6])
    farthest = (by_class[:, -16:] + 70 * np.arange(9)[:, None]).ravel()
    assert np.array_equal(kernel.fit_around(queries, farthest).classes, by_class[:, -16:-10])


def test_the_forest_votes_like_scikit_learns_extra_trees():
    x, y = make_blobs([150, 40, 15], 9, cluster_std=8, shuffle=False, random_state=0)
    x, queries = x.astype("f4"), np.random.default_rng(0).normal(0, 10, (200, 9)).astype("f4")
    forest = Forest.grow(x, y, 400, np.random.default_rng(0))
    peer = ExtraTreesClassifier(400, criterion="entropy", class_weight="balanced", random_state=0).fit(x, y)
    assert np.abs(forest.votes(forest.leaves(queries), 3) - peer.predict_proba(queries)).mean() < 0.03
    assert np.array_equal(forest.votes(forest.leaves(x), 3), np.eye(3)[y])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_columns_rank_as_in_an_analysis_of_variance_and_the_sketch_keeps_distances(form):
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1], 30)
    x = (rng.normal(size=(60, 3000)) + y[:, None] * (np.arange(3000) < 5) * 2).astype("f4")
    columns = Columns.choose(form(x), y)
    assert set(columns.telling[:5]) == set(range(5))
    assert len(set(columns.telling) & set(np.argsort(-f_classif(x, y)[0])[:1024])) > 1020
    assert pdist(columns.sketch(form(x))) == pytest.approx(pdist(x), rel=0.15)


def test_many_classes_move_the_weights_to_the_member_that_tells_and_few_do_not():
    rng = np.random.default_rng(0)
    trial = rng.normal(size=(500, 6)), rng.normal(size=(500, 6)) + 3 * np.eye(6)[3]
    assert learn_weights([trial], 6, 500, rng)[3] > 0.6
    assert learn_weights([trial], 6, 3, rng) == pytest.approx(PRIOR[:6], abs=0.2)


@pytest.mark.parametrize(
    ("part", "value"), [("target", 0), ("target", 10**6), ("column", 99), ("column", -7), ("roots", -1), ("starts", -9)]
)
def test_a_model_with_false_links_is_refused_before_compiled_code_follows_them(part, value):
    x, y = make_blobs(30, random_state=0)
    ensemble = fit(x, y, trees=3)[0].ensemble
    getattr(ensemble if part == "starts" else ensemble.forest, part)[0] = value
    with pytest.raises(ModelError, match="damaged"):
        scorer = Scorer(replace(ensemble, forest=replace(ensemble.forest)), ScoringSettings())
        scorer.in_chunks(x, scorer.full_scores)


def test_whitened_directions_give_cosines_under_the_shrunk_covariance_within_classes():
    rng = np.random.default_rng(0)
    parts = [rng.normal(shift, 1, (size, 3)) @ [[1, 2, 0], [0, 1, 0], [0, 3, 1]] for shift, size in [(0, 40), (3, 9)]]
    x = np.vstack(parts)
    within = sum(np.cov(part.T, bias=True) for part in parts)
    centred = x - sum(part.mean(axis=0) for part in parts) / 2
    products = centred @ np.linalg.inv(within + np.trace(within) / 3 * np.eye(3)) @ centred.T
    directions = Whitening.fit(x, np.array([0, 40, 49])).directions(x)
    lengths = np.sqrt(products.diagonal())
    assert directions @ directions.T == pytest.approx(products / np.outer(lengths, lengths), abs=1e-5)
