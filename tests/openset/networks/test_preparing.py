"""The adversarial autoencoder and the meta-learners. The conformance suite covers them as methods."""

import numpy as np
import pytest
import torch
from scipy import stats
from toy_samples import toy

from kinsift import OpenSetClassifier, load
from kinsift.openset.methods.aae import adversarial_autoencoder
from kinsift.openset.methods.meta_learning import Labelled, _embedded, _logits, maml
from kinsift.openset.recognizer import Run, TrainingSet
from kinsift.openset.training.inner_rules import LSTMStep, log_and_sign

META = pytest.mark.parametrize("method", ["maml", "meta-lstm"])
SMALL = {"steps": 20, "dimension": 8, "encoder_options": {"hidden": [32]}}


def test_the_adversary_makes_skewed_codes_normal():
    x = np.random.default_rng(0).exponential(size=(600, 1)).astype(np.float32)
    gaps = []
    for weight in (0, 1):
        torch.manual_seed(0)
        method = adversarial_autoencoder(dimension=1, steps=300, adversarial_weight=weight)
        method.encoder_options, method.learning_rate = {"hidden": [32], "input_dropout": 0}, 0.01
        method.plan(TrainingSet(x, np.arange(600) % 2, np.arange(600)))
        net = method.build()
        decoder = method.pretrain(net, x, Run(device="cpu"))
        with torch.no_grad():
            codes = net(torch.tensor(x))
            assert np.corrcoef(decoder(codes)[:, 0], x[:, 0])[0, 1] > 0.95
        gaps.append(stats.kstest(codes[:, 0], "norm").statistic)
    assert gaps[1] < 0.7 * gaps[0]


def test_pretraining_learns_from_the_unlabelled_images():
    data, scores = toy("image"), []
    for unlabelled in (data.unlabelled, data.background):
        model = OpenSetClassifier("aae", encoder="cnn", loss="ii+mmf", options={"steps": 4})
        scores.append(model.fit(data.x, data.y, unlabelled=unlabelled).novelty_score(data.test))
    assert model.model_.recipe.name == "aae, encoder cnn, loss ii+mmf"
    assert not np.allclose(*scores, atol=1e-3)


def test_mamls_gradient_passes_through_the_inner_steps():
    torch.manual_seed(0)
    method = maml(dimension=4, inner_rate=0.3, encoder_options={"hidden": [5]})
    method.plan(TrainingSet(np.zeros((2, 3)), np.arange(2), np.arange(2)))
    net, y = method.build().double().eval(), torch.tensor([0, 0, 1, 1])
    support, query = torch.randn(2, 4, 3).double()

    def loss():
        weights = method._adapted(net, Labelled(support, y), meta_training=True)
        logits = _logits(_embedded(net, weights, query), _embedded(net, weights, support), y)
        return torch.nn.functional.cross_entropy(logits, y)

    weight = next(net.encoder.parameters())
    direction, before = torch.randn_like(weight), loss()
    slope = (torch.autograd.grad(before, weight)[0] * direction).sum().item()
    weight.data += 1e-7 * direction
    assert (loss() - before).item() / 1e-7 == pytest.approx(slope, rel=1e-3)


def test_the_lstm_starts_as_gradient_descent():
    weight, gradient = torch.randn(2, 3, 4)
    stepped, _ = LSTMStep(0.1, 8)({"w": weight}, (gradient,), torch.tensor(1.0), None)
    torch.testing.assert_close(stepped["w"], weight - 0.1 * gradient, atol=0.02, rtol=0)
    expected = [[0.1, -1], [-1, 0.5], [-1, 0]]
    assert log_and_sign(torch.tensor([-np.e, np.exp(-10) / 2, 0])).numpy() == pytest.approx(np.array(expected))


@META
def test_enrolling_adapts_the_weights_and_removing_undoes_it(method, tmp_path):
    data = toy("table")
    OpenSetClassifier(method, options=SMALL).fit(data.x, data.y).save(tmp_path / "model")
    base, rows = load(tmp_path / "model").model_, np.flatnonzero(data.test_y == "class5")
    enrolled = base.with_references(base.references + base.references_for(data.test[rows[:3]], ["class5"] * 3))
    x = base.featurizer.transform(data.test)
    assert not np.allclose(enrolled.recognizer.embed(x), base.recognizer.embed(x), atol=1e-4)
    assert np.mean(enrolled.families[enrolled.judge(data.test[rows[3:]]).nearest] == "class5") > 0.8
    assert len(enrolled.calibration.known) == len(base.calibration.known)  # what it adapted to is not held out
    assert np.array_equal(enrolled.with_references(base.references).recognizer.embed(x), base.recognizer.embed(x))


@META
def test_meta_learners_take_images_and_families_of_one(method):
    data = toy("image")
    rows = np.r_[0:6, 30:36, 60]
    model = OpenSetClassifier(method, options={"steps": 2, "dimension": 8}).fit(data.x[rows], data.y[rows])
    assert (model.predict_nearest(data.x[rows]) == data.y[rows]).all()
