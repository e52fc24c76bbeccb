"""What a researcher relies on: settings that count, refitting, probabilities, and word of a fit that failed."""

import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.datasets import load_digits
from toy_samples import toy

from kinsift import FailedFitWarning, OpenSetClassifier, SettingError, UnusedSettingWarning, load
from kinsift.detectors import KNearest
from kinsift.losses import ArcFaceLoss, CenterLoss, IILoss, MinFLoss, TripletCenterLoss, TripletLoss, WithMMF
from kinsift.model.file.container import read_tree
from kinsift.model.file.migrations.format_2_recipes import with_given_parts
from kinsift.model.file.schema import decode
from kinsift.openset.methods.defaults.vectors.scorer import Scorer
from kinsift.openset.methods.defaults.vectors.settings import ScoringSettings
from kinsift.openset.wrong_names import least_confidence

pytestmark = pytest.mark.filterwarnings("error::kinsift.KinsiftWarning")


class OwnLoss(IILoss):
    pass


def saved_and_loaded(path, **parts):
    data = toy("table")
    model = OpenSetClassifier(**parts, options={"steps": 5, "dimension": 8}, device="cpu").fit(data.x, data.y)
    model.save(path)
    return model, load(path).set_params(device="cpu")


def test_a_rate_that_a_published_rule_ignores_is_warned_of():
    data = toy("table")
    preset = OpenSetClassifier("ii+mmf", options={"steps": 5}).fit(data.x, data.y)
    with pytest.warns(UnusedSettingWarning, match="calibrated"):
        preset.set_params(false_unknown_rate=0.5).fit(data.x, data.y)
    preset.set_params(rule="calibrated").fit(data.x, data.y)
    assert np.mean(preset.predict(data.test[~data.is_unseen]) == "unknown") > 0.25


@pytest.mark.parametrize(
    "parts",
    [
        {"detector": KNearest(k=3)},
        {"loss": WithMMF(TripletLoss(margin=7, mining="hard"), 0.9, MinFLoss("mean"))},
        {"loss": ArcFaceLoss(4, 8, margin=0.1)},
        {"loss": CenterLoss(4, 8)},
        {"loss": TripletCenterLoss(4, 8, margin=1)},
    ],
    ids=lambda parts: type(*parts.values()).__name__,
)
def test_a_loaded_model_of_objects_refits_to_the_same_scores(parts, tmp_path):
    data = toy("table")
    model, loaded = saved_and_loaded(tmp_path / "model", **parts)
    random_state = torch.get_rng_state()
    again = clone(loaded).fit(data.x, data.y)
    assert np.array_equal(again.novelty_score(data.test), model.novelty_score(data.test))
    assert torch.equal(torch.get_rng_state(), random_state)
    again.save(tmp_path / "again")
    assert load(tmp_path / "again").model_.recipe.name == model.model_.recipe.name


@pytest.mark.parametrize("loss", [OwnLoss(), WithMMF(OwnLoss())])
def test_a_loss_of_ones_own_is_asked_for_again(loss, tmp_path):
    data = toy("table")
    model, loaded = saved_and_loaded(tmp_path / "model", loss=loss)
    with pytest.raises(SettingError, match=r"OwnLoss.*set_params"):
        clone(loaded).fit(data.x, data.y)
    again = clone(loaded).set_params(loss=loss).fit(data.x, data.y)
    assert np.array_equal(again.novelty_score(data.test), model.novelty_score(data.test))


def test_an_older_recipe_gets_its_detector_back_from_the_network(tmp_path):
    saved_and_loaded(tmp_path / "model", loss=IILoss(), detector=KNearest(k=3))
    tree, arrays = read_tree(tmp_path / "model")[:2]
    tree["recipe"] |= {"loss": "IILoss", "detector": "KNearest"}
    recipe = decode(with_given_parts(tree)["recipe"], arrays)
    assert (recipe.detector.k, recipe.loss.name, recipe.loss.arguments) == (3, "IILoss", None)


@pytest.mark.parametrize("method", ["cow", "osnn", "srosr", "odin"])
def test_probabilities_match_the_accuracy(method):
    x, y = load_digits(return_X_y=True)
    model = OpenSetClassifier(method, options={"steps": 60} if method == "odin" else None).fit(x[::4], y[::4])
    probabilities = model.predict_proba(x[1::4])
    accuracy = np.mean(probabilities.argmax(axis=1) == y[1::4])
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.07)


def test_openmax_on_few_samples_says_that_it_failed_and_a_sound_detector_does_not():
    rng = np.random.default_rng(0)
    y = np.repeat(range(17), 5)
    x = rng.normal(size=(17, 64))[y] + rng.normal(size=(len(y), 64))
    OpenSetClassifier(detector="max-softmax", options={"steps": 100}).fit(x, y)
    with pytest.warns(FailedFitWarning, match="wrong way round"):
        OpenSetClassifier(detector="openmax", options={"steps": 100}).fit(x, y)


def test_the_default_says_that_random_labels_part_nothing():
    x = np.random.default_rng(0).normal(size=(300, 5))
    with pytest.warns(FailedFitWarning, match="look like the known ones"):
        OpenSetClassifier(options={"trees": 24}).fit(x, np.arange(300) % 6)


def test_a_setting_that_only_the_trial_cannot_meet_does_not_stop_the_fit():
    data = toy("table")
    with warnings.catch_warnings(action="ignore"):
        model = OpenSetClassifier(detector=KNearest(k=20), options={"steps": 2}).fit(data.x[::5], data.y[::5])
    assert len(model.classes_) == 4


@pytest.mark.parametrize(("accepted", "expected"), [(0, 0.9), (15, 0.9), (30, 0.923), (100, 0.95)])
def test_names_must_be_surer_where_many_strangers_would_get_one(accepted, expected):
    confidence = np.append(np.linspace(0.99, 0.89, 30), np.full(70, 0.99))
    assert least_confidence(confidence, np.arange(100) < accepted) == pytest.approx(expected, abs=0.002)


def test_threads_that_ask_at_once_lay_out_the_kernels_once(monkeypatch):
    layouts = []

    def slowly(scorer):
        layouts.append(scorer)
        time.sleep(0.05)
        return {"plain": object()}

    monkeypatch.setattr(Scorer, "_new_kernels", slowly)
    scorer = Scorer(None, ScoringSettings())
    with ThreadPoolExecutor(4) as pool:
        kernels = list(pool.map(lambda _: scorer.kernels["plain"], range(4)))
    assert len(layouts) == len(set(kernels)) == 1
