import numpy as np
import pandas as pd
import pytest
from compiled import program
from input_files import zipped
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import silhouette_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from kinsift import OpenSetClassifier, load
from kinsift.api.inputs import kind_of
from kinsift.errors import SettingError, UnreadableInputWarning

EXCEPTIONS = {"check_classifiers_classes": "it trains on the label -1, which is the default label for unknowns"}
RNG = np.random.default_rng(0)
Y = np.repeat(np.arange(3), 20)
X = 5 * np.eye(3)[Y] + RNG.normal(0, 0.3, (60, 3))
CENTRES_AND_FAR = np.vstack([5 * np.eye(3), [[-90, 80, 70]]])


@parametrize_with_checks([OpenSetClassifier()], expected_failed_checks=lambda _: EXCEPTIONS)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("labels", "chosen", "expected"),
    [
        (Y, None, [0, 1, 2, -1]),
        (Y.astype(np.uint8), None, [0, 1, 2, -1]),
        (pd.Series(list("abc"), dtype="category")[Y], None, ["a", "b", "c", "unknown"]),
        (Y - 1, "new", [-1, 0, 1, "new"]),
    ],
)
def test_the_unknown_label_suits_the_labels_and_is_saved(labels, chosen, expected, tmp_path):
    model = OpenSetClassifier(unknown_label=chosen).fit(X, labels)
    model.save(tmp_path / "model")
    for fitted in (model, load(tmp_path / "model")):
        assert fitted.predict(CENTRES_AND_FAR).tolist() == expected
        assert fitted.unknown_label_ == expected[-1]
        assert fitted.predict_nearest(CENTRES_AND_FAR)[-1] in expected[:3]
        assert (fitted.novelty_score(CENTRES_AND_FAR) > fitted.threshold_).tolist() == [False, False, False, True]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (Y - 1, "unknown_label="),
        (["a", "unknown"] * 30, "unknown_label="),
        (["a", None] * 30, "missing"),
        (Y[1:], "59"),
    ],
)
def test_unfit_labels_are_refused(labels, message):
    with pytest.raises(ValueError, match=message):
        OpenSetClassifier().fit(X, labels)


def test_unknown_is_the_right_answer_for_an_unseen_label():
    model = OpenSetClassifier().fit(X, Y)
    assert (model.score(CENTRES_AND_FAR, [0, 1, 2, 77]), model.score(CENTRES_AND_FAR, [0, 1, 77, 2])) == (1, 0.5)
    assert model.p_value(CENTRES_AND_FAR)[-1] < 0.05


def test_pipelines_and_grid_search():
    pipeline = make_pipeline(StandardScaler(), OpenSetClassifier())
    search = GridSearchCV(pipeline, {"opensetclassifier__false_unknown_rate": [0.05, 0.9]}, cv=2).fit(X, Y)
    assert search.predict(CENTRES_AND_FAR).tolist() == [0, 1, 2, -1]
    with pytest.raises(NotFittedError):
        clone(search.best_estimator_[-1]).predict(X)


def test_columns_are_matched_by_name():
    frame = pd.DataFrame(X, columns=list("pqr"))
    model = OpenSetClassifier().fit(frame, Y)
    assert list(model.feature_names_in_) == list("pqr")
    np.testing.assert_array_equal(model.novelty_score(frame[list("rpq")]), model.novelty_score(frame))
    assert not hasattr(model.fit(X, Y), "feature_names_in_")


@pytest.mark.parametrize(
    ("samples", "kind"),
    [
        ([[1, 2], [3, 4]], "table"),
        (sparse.csr_array(X), "table"),
        (np.zeros((2, 4, 4, 3)), "image"),
        ([np.zeros((4, 4))] * 2, "image"),
        ([["a"], ["b"]], "sequence"),
        (pd.Series([[1], [2, 3]]), "sequence"),
        ([sparse.eye_array(2)], "graph"),
        (np.array(["a.exe"]), "program"),
    ],
)
def test_the_kind_is_told_from_the_samples(samples, kind):
    assert kind_of(samples) == kind


def test_sequences_of_numbers_can_be_declared():
    traces = [[10 * label + token for token in RNG.integers(3, size=30).tolist()] for label in Y]
    model = OpenSetClassifier(kind="sequence").fit(traces, Y)
    assert model.predict([traces[0], [77, 78]]).tolist() == [0, -1]


def test_paths_are_programs_and_an_unreadable_one_keeps_its_place(tmp_path):
    (junk := tmp_path / "junk").write_text("junk")
    (archive := tmp_path / "one.zip").write_bytes(zipped({"x": program("birch", 1).read_bytes()}, "secret"))
    families = ["alder", "birch", "cedar"] * 3
    paths = [program(family, number // 3) for number, family in enumerate(families)]
    with pytest.warns(UnreadableInputWarning, match="junk"):
        model = OpenSetClassifier(passwords="secret").fit([junk, *paths], ["lost", *families])
        found = model.predict([paths[0], junk, str(archive), program("dogwood")])
    assert model.classes_.tolist() == ["alder", "birch", "cedar"]
    assert found.tolist() == ["alder", "unknown", "birch", "unknown"]
    with pytest.raises(ValueError, match="list of paths"):
        model.predict(X)


@pytest.mark.parametrize("method", ["default", "osnn"])
def test_probabilities_follow_the_nearest_class_also_after_a_renaming(method):
    model = OpenSetClassifier(method).fit(X, Y).rename(0, 9)
    between = np.array([[0, 2.6, 2.4]])
    probabilities = model.predict_proba(np.vstack([CENTRES_AND_FAR[:3], between]))
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert probabilities[:3] == pytest.approx(np.eye(3)[[2, 0, 1]], abs=0.05)
    assert probabilities[3, 2] < probabilities[3, :2].min()
    assert model.decision_function(between) == pytest.approx(np.log(probabilities[3:]))


def test_the_nearest_classs_probability_is_the_verdicts_confidence():
    model = OpenSetClassifier().fit(X, Y)
    assert model.predict_proba(X + 0.5).max(axis=1) == pytest.approx(
        [each.confidence for each in model.classify(X + 0.5)]
    )


def test_novelty_scores_and_single_options_pass_through_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), OpenSetClassifier(options={"max_rows": 999}))
    search = GridSearchCV(pipeline, {"opensetclassifier__options__trees": [31]}, cv=2).fit(X, Y)
    best = search.best_estimator_[-1]
    assert best.options == {"max_rows": 999, "trees": 31}
    assert best.get_params()["options__trees"] == len(best.model_.recognizer.ensemble.forest.roots) == 31
    assert pipeline[-1].options == {"max_rows": 999}
    assert (-search.score_samples(CENTRES_AND_FAR) > best.threshold_).tolist() == [False, False, False, True]


@pytest.mark.parametrize("settings", [{}, {"method": "osnn", "rule": "published"}])
def test_an_assigned_threshold_decides_and_is_saved(settings, tmp_path):
    model = OpenSetClassifier(**settings).fit(X, Y)
    scores = model.novelty_score(X + 0.1)
    model.threshold_ = np.median(scores)
    model.save(tmp_path / "model")
    for each in (model, load(tmp_path / "model")):
        assert np.array_equal(each.predict(X + 0.1) == -1, scores > np.median(scores))
    model.threshold_ = -1e9
    assert {each.verdict for each in model.classify(X)} == {"unknown"}


def test_embeddings_keep_the_classes_apart():
    assert silhouette_score(OpenSetClassifier().fit(X, Y).embed(X + 0.1), Y) > 0.8


@pytest.mark.parametrize(("weights", "expected"), [([3, 1], 0), ([0.1, 0.9], 1), ([0, 1e6], 1)])
def test_the_heavier_of_two_labels_of_a_sample_wins(weights, expected):
    x, y = np.vstack([X, np.full((2, 3), 9)]), [*Y, 0, 1]
    model = OpenSetClassifier().fit(x, y, sample_weight=[np.mean(weights)] * 60 + weights)
    assert model.predict(x[-1:]).tolist() == [expected]


@pytest.mark.parametrize("settings", [{"options": 3}, {"options": {1: 2}}, {"false_unknown_rate": None}])
def test_a_parameter_of_the_wrong_type_is_named(settings):
    with pytest.raises(SettingError, match=next(iter(settings))):
        OpenSetClassifier(**settings).fit(X, Y)
