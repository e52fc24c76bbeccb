"""A user's own encoder, frozen in whole or in part."""

import numpy as np
import pytest
import torch
from torch import nn
from toy_samples import toy

from kinsift import OpenSetClassifier, load
from kinsift.errors import SettingError

DATA = toy("table")


def pretrained():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(24, 16), nn.BatchNorm1d(16), nn.Dropout(0.5)).requires_grad_(False)


@pytest.mark.parametrize(("loss", "detector"), [("ii+mmf", None), ("ce", "energy"), ("arcface", "centroid")])
def test_a_frozen_encoder_stays_as_it_is_and_names_the_classes(loss, detector, tmp_path):
    encoder = pretrained()
    model = OpenSetClassifier(encoder=encoder, loss=loss, detector=detector, options={"steps": 150}).fit(DATA.x, DATA.y)
    torch.testing.assert_close(model.model_.recognizer.net.encoder.state_dict(), encoder.state_dict(), rtol=0, atol=0)
    assert np.mean((model.predict_nearest(DATA.test) == DATA.test_y)[~DATA.is_unseen]) > 0.9
    model.save(tmp_path / "model")
    again = load(tmp_path / "model", encoder=encoder)
    assert again.novelty_score(DATA.test) == pytest.approx(model.novelty_score(DATA.test), abs=1e-5)


def test_only_the_layers_that_are_not_frozen_learn():
    encoder = nn.Sequential(pretrained(), nn.Linear(16, 8))
    trained = OpenSetClassifier(encoder=encoder, options={"steps": 5}).fit(DATA.x, DATA.y).model_.recognizer.net.encoder
    torch.testing.assert_close(trained[0].state_dict(), encoder[0].state_dict(), rtol=0, atol=0)
    assert not torch.equal(trained[1].weight, encoder[1].weight)


@pytest.mark.parametrize("method", ["maml", "meta-lstm", "aae"])
def test_a_method_that_works_on_the_encoder_refuses_a_frozen_one(method):
    extra = {"unlabelled": DATA.unlabelled} if method == "aae" else {}
    with pytest.raises(SettingError, match="cannot take a frozen one"):
        OpenSetClassifier(method, encoder=pretrained()).fit(DATA.x, DATA.y, **extra)
