import copy

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from torch import nn

from kinsift import OpenSetClassifier, load
from kinsift.features.images import ImageFeatures
from kinsift.losses import TripletCenterLoss
from kinsift.openset.detectors.registry import DETECTORS
from kinsift.openset.losses.registry import LOSSES
from kinsift.openset.methods import presets
from kinsift.openset.methods.defaults.images import image_default
from kinsift.openset.methods.networks.network import network
from kinsift.openset.methods.presets import preset
from kinsift.openset.recognizer import Run, TrainingSet
from kinsift.openset.training.augmentation import augmented
from kinsift.openset.training.muon import Muon

CENTRES = 2 * np.random.default_rng(0).normal(size=(6, 20))
CPU = Run(device="cpu")


def blobs(sizes, seed=1):
    y = np.repeat(np.arange(len(sizes)), sizes)
    x = CENTRES[y] + np.random.default_rng(seed).normal(size=(len(y), 20))
    return TrainingSet(x.astype(np.float32), y, np.arange(len(y)))


@pytest.mark.parametrize(("loss", "detector"), list(zip([*LOSSES, "ii+mmf"], DETECTORS, strict=True)))
def test_combinations_learn_and_take_up_a_new_class(loss, detector):
    model = network(None, loss, detector, steps=60, dimension=16)
    model.fit(blobs([40, 40, 40, 1]), CPU)
    test = blobs([20, 20, 20], seed=2)
    assert np.mean(model.recognize(test.x).nearest == test.y) > 0.9

    # The new class sorts first, which renumbers the others.
    more, weights = blobs([40, 40, 40, 1, 8]), copy.deepcopy(model.weights)
    model.refit(TrainingSet(more.x, (more.y + 1) % 5, more.groups), CPU)
    test = blobs([20, 20, 20, 0, 20], seed=2)
    assert np.mean(model.recognize(test.x).nearest == (test.y + 1) % 5) > 0.85
    np.testing.assert_equal(model.weights, weights)


def test_held_out_scores_are_like_those_of_new_samples_despite_duplicates():
    data, model = blobs([150] * 4), network(steps=100)
    twice = TrainingSet(*(np.concatenate([part, part]) for part in (data.x, data.y, data.groups)))
    held_out = model.fit(twice, CPU).known
    fresh = model.recognize(blobs([100] * 4, seed=2).x).novelty
    assert held_out.min() > 0
    assert 0.3 < np.mean(fresh > np.median(held_out)) < 0.7


def test_refitting_forgets_earlier_refits():
    data, model = blobs([30, 30, 30]), network(None, "ce", "max-logit", steps=20)
    first = model.fit(data, CPU).known, model.recognize(data.x).novelty
    model.refit(blobs([30, 30, 30, 5]), CPU)
    np.testing.assert_array_equal(model.refit(data, CPU).known, first[0])
    np.testing.assert_array_equal(model.recognize(data.x).novelty, first[1])


def test_own_modules_are_copied_and_needed_again_on_load(tmp_path):
    data, encoder = blobs([20, 20, 20]), nn.Sequential(nn.Linear(20, 8), nn.ReLU(), nn.Linear(8, 5))
    before = copy.deepcopy(encoder.state_dict())
    model = OpenSetClassifier(encoder=encoder, loss=TripletCenterLoss(3, 5), options={"steps": 20}, random_state=0)
    model.fit(data.x, data.y).save(tmp_path / "model")
    torch.testing.assert_close(encoder.state_dict(), before)
    np.testing.assert_allclose(
        load(tmp_path / "model", encoder=encoder).novelty_score(data.x), model.novelty_score(data.x), atol=1e-5
    )
    with pytest.raises(ValueError, match="encoder=module"):
        load(tmp_path / "model").novelty_score(data.x)
    with pytest.raises(ValueError, match="do not fit this encoder"):
        load(tmp_path / "model", encoder=nn.Linear(20, 5)).novelty_score(data.x)


@pytest.mark.parametrize(
    ("shape", "classes", "by_angle"), [((1, 8, 8), 2, True), ((1, 8, 8), 1, False), ((9,), 2, False)]
)
def test_the_default_detector_compares_pictures_of_several_classes_by_angle(shape, classes, by_angle):
    x, queries = np.random.default_rng(0).random((2, 20, *shape), np.float32)
    model = network(steps=5)
    model.fit(TrainingSet(x, np.arange(20) % classes, np.arange(20)), CPU)
    embedded = model.embed(queries), model.embed(x)
    distances = np.sqrt(2 * cdist(*embedded, "cosine")) if by_angle else cdist(*embedded)
    assert model.recognize(queries).novelty == pytest.approx(distances.min(1), rel=1e-3)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="no option stepz"):
        network(stepz=3)
    with pytest.raises(ValueError, match="takes images"):
        network("cnn").fit(blobs([5, 5]), CPU)
    with pytest.raises(ValueError, match="must turn a float32 batch"):
        network(nn.Linear(3, 3)).fit(blobs([5, 5]), CPU)


def test_the_published_threshold_rejects_one_training_sample_in_a_hundred():
    data, model = blobs([100, 100, 100]), preset("ii+mmf", steps=30, holdout=0)
    model.fit(data, CPU)
    assert model.recognize(data.x).published_rejects.sum() == 3
    assert model.embed(data.x).shape == (300, 6)


@pytest.mark.parametrize(("name", "updates"), [("ce", 1), ("ce+mmf", 2), ("ce+minf", 2), ("ii+mmf", 1)])
def test_only_cross_entropy_takes_two_updates_a_batch(name, updates, monkeypatch):
    counts = []
    monkeypatch.setattr(presets.PaperNetwork, "optimize", lambda self, given, *_, **__: counts.append(len(given)))
    preset(name).fit(blobs([5, 5]), CPU)
    assert counts == [updates]


@pytest.mark.parametrize(
    ("shape", "weights"),
    [
        ((1, 28, 28), [(32, 1, 4, 4), (64, 32, 4, 4), (256, 64 * 8 * 8), (128, 256), (6, 128)]),
        ((1, 32, 32), [(32, 1, 4, 4), (64, 32, 4, 4), (256, 64 * 9 * 9), (128, 256), (6, 128)]),
        ((1, 63, 63), [(32, 1, 4, 4), (64, 32, 4, 4), (256, 64 * 17 * 17), (6, 256)]),
        ((1453,), [(64, 1453), (6, 64)]),
    ],
)
def test_the_shape_picks_the_papers_network(shape, weights):
    model = preset("ii", steps=1)
    model.fit(TrainingSet(np.random.default_rng(0).random((4, *shape)), np.arange(4) % 2, np.arange(4)), CPU)
    assert [
        w.shape for name, w in model.network.weights.items() if name.startswith("encoder") and w.ndim > 1
    ] == weights


def test_image_layouts_and_types_give_the_same_array():
    images = np.random.default_rng(0).integers(256, size=(4, 3, 8, 6), dtype=np.uint8)
    forms = [images, np.moveaxis(images, 1, 3), images.astype(float), images.tolist()]
    for fitted_on in forms:
        features = ImageFeatures().fit(fitted_on)
        for form in forms:
            np.testing.assert_array_equal(features.transform(form), images, strict=True)
    for wrong, message in [(images[:, 0], "as in training"), (images / 255, "another scale"), (images * np.nan, "NaN")]:
        with pytest.raises(ValueError, match=message):
            features.transform(wrong)


def test_poses_match_numpy():
    images = torch.rand(8, 3, 6, 6)
    turns, mirrored = torch.arange(8) % 4, torch.arange(8) >= 4
    for image, turn, mirror, found in zip(
        images.numpy(), turns, mirrored, augmented(images, turns, mirrored), strict=True
    ):
        np.testing.assert_array_equal(found, np.rot90(image[..., ::-1] if mirror else image, int(turn), (1, 2)))


def test_a_muon_step_has_nearly_equal_singular_values():
    weight = torch.zeros(4, 2, 3, 3, requires_grad=True)
    directions = torch.linalg.qr(torch.randn(18, 4)).Q.T
    weight.grad = (torch.tensor([[20.0], [5], [2], [1]]) * directions).view(4, 2, 3, 3)
    Muon([weight], 1.0, 0.0).step()
    along = -(weight.detach().flatten(1) * directions).sum(1)
    assert ((along > 0.6) & (along < 1.3)).all()


def bars(columns, count, seed):
    """Each class has a bright bar in a place of its own. A place of None is a diagonal."""
    y = np.arange(count) % len(columns)
    x = np.random.default_rng(seed).integers(60, size=(count, 1, 16, 16), dtype=np.uint8)
    for image, label in zip(x, y, strict=True):
        image[0, np.arange(16), np.arange(16) if columns[label] is None else columns[label]] = 255
    return TrainingSet(x, y, np.arange(count))


@pytest.mark.parametrize("effort", [None, "heavy"])
def test_the_image_default_sees_what_a_mirror_would_confuse_and_enrols(effort):
    model = image_default(steps=40, effort=effort)
    held_out = model.fit(bars([2, 13], 80, 0), CPU).known
    assert not model.network.mirror
    test = bars([2, 13, None], 60, 1)
    found, is_new = model.recognize(test.x), test.y == 2
    assert (found.nearest == test.y)[~is_new].all()
    assert found.novelty[is_new].min() > max(held_out.max(), found.novelty[~is_new].max())
    model.refit(bars([2, 13, None], 9, 2), CPU)
    assert (model.recognize(test.x).nearest == test.y).all()
