"""An option that is unknown, unused or of the wrong type is refused in plain words."""

import re

import numpy as np
import pytest
from released_models import node_graph
from torch import nn
from toy_samples import toy

from kinsift import NodeClassifier, OpenSetClassifier, detectors, embeddings, encoders, losses
from kinsift.errors import SettingError
from kinsift.model.recipe import Recipe
from kinsift.openset.detectors.registry import DETECTORS
from kinsift.openset.encoders.registry import ENCODERS, GRAPH_ENCODERS, TRACE_ENCODERS
from kinsift.openset.losses.registry import LOSSES
from kinsift.openset.methods.registry import METHODS

# No option takes any of these.
UNFIT_VALUES = ["nonsense", object(), [None], np.nan, np.ones((2, 2)), {1: 2}]


def fit(kind, options=None, **parts):
    if parts.get("encoder") in list(GRAPH_ENCODERS):
        pytest.importorskip("torch_geometric", reason="the graph encoders are an extra")
    return OpenSetClassifier(**parts, options=options).fit(toy(kind).x, toy(kind).y)


def listed_options(attempt):
    """The names that the refusal of an unknown one lists."""
    with pytest.raises(SettingError, match="has no option misspelt: it takes") as refusal:
        attempt({"misspelt": 1})
    names = str(refusal.value).partition("it takes ")[2]
    return [] if names == "none" else names.split(", ")


def assert_refuses_unfit_values(attempt):
    for name in listed_options(attempt):
        for value in UNFIT_VALUES:
            with pytest.raises(SettingError, match=re.escape(name)):
                attempt({name: value})


def kind_for(encoder):
    return "graph" if encoder in GRAPH_ENCODERS else "sequence" if encoder in TRACE_ENCODERS else "image"


@pytest.mark.parametrize(
    ("kind", "method"), [("image", "default"), *(("table", name) for name in METHODS if name != "default")]
)
def test_each_option_of_a_method_refuses_unfit_values(kind, method):
    assert_refuses_unfit_values(lambda options: Recipe(method, options=options).build(kind))


@pytest.mark.parametrize("encoder", ENCODERS)
def test_each_option_of_an_encoder_refuses_unfit_values(encoder):
    assert_refuses_unfit_values(lambda options: fit(kind_for(encoder), {"encoder_options": options}, encoder=encoder))


@pytest.mark.parametrize("loss", LOSSES)
def test_each_option_of_a_loss_refuses_unfit_values(loss):
    assert_refuses_unfit_values(lambda options: fit("table", {"loss_options": options}, loss=loss))


@pytest.mark.parametrize("detector", [None, *DETECTORS])
def test_each_option_of_a_detector_refuses_unfit_values(detector):
    assert_refuses_unfit_values(
        lambda options: fit("table", {"detector_options": options}, encoder="mlp", detector=detector)
    )


def test_each_option_of_token_vectors_refuses_unfit_values():
    assert_refuses_unfit_values(
        lambda options: fit("sequence", {"vectors": "glove", "vector_options": options}, encoder="gru")
    )


@pytest.mark.parametrize(
    ("kind", "parts", "options", "message"),
    [
        ("table", {"method": "doc"}, {"loss": "triplet+mmf"}, "doc has no option loss: it takes alpha, batch_size"),
        ("table", {"method": "doc"}, {"detector": "knn"}, "no option detector"),
        ("table", {"method": "doc"}, {"encoder": "gcn"}, "the encoder is one of mlp"),
        ("table", {"method": "entropic"}, {"start_bias": 1}, "no option start_bias"),
        ("table", {"method": "osnn"}, {"threshold": 0.5}, "osnn has no option threshold: it takes none"),
        ("table", {"method": "cow"}, {"threshold": 0.5}, "no option threshold"),
        ("table", {"method": "odin"}, {"spread": 2}, "no option spread"),
        ("table", {"method": "ocn-pcn"}, {"stopping_height": 2}, "no option stopping_height"),
        ("table", {"method": "random-projection"}, {"loss": "ii"}, "no option loss: it takes .*most_features"),
        ("table", {"method": "ii"}, {"name": "ce"}, "no option name"),
        ("table", {"method": "ii"}, {"loss": "ce"}, "no option loss"),
        ("table", {"method": "ii"}, {"mmf_weight": 1}, "the loss ii has none"),
        ("table", {"method": "ce+mmf"}, {"mmf_weight": 1}, "an update of its own"),
        ("table", {"method": "ii"}, {"shift": "False"}, "shift must be true or false"),
        ("table", {"loss": "triplet"}, {"mmf_weight": 1}, "the loss triplet has none"),
        ("table", {"loss": "ce"}, {"loss_options": {"margin": 1}}, "the loss ce has no option margin"),
        ("table", {"loss": "ii"}, {"loss": "ce"}, "given twice"),
        ("table", {"loss": 3}, {}, "loss must be text"),
        ("table", {"encoder": "mlp"}, {"weights": {}}, "no option weights"),
        ("table", {"encoder": "mlp"}, {"device": "cpu"}, "no option device"),
        ("table", {"encoder": "mlp"}, {"encoder_options": {"dimension": 3}}, "no option dimension"),
        ("table", {"encoder": "mlp"}, {"encoder_options": {"hidden": 3}}, "hidden must be a list"),
        ("table", {"encoder": "mlp"}, {"learning_rate": -1}, "learning_rate must be a number above 0"),
        ("table", {"encoder": nn.Linear(24, 3)}, {"dimension": 8}, "cannot change an encoder of your own"),
        ("table", {"encoder": nn.Linear}, {}, "encoder must be text"),
        ("table", {"detector": "knn"}, {"detector_options": {"references": 1}}, "no option references"),
        ("table", {"detector": detectors.KNearest()}, {"detector_options": {"k": 2}}, "go with a detector's name"),
        ("image", {}, {"mmf_weight": 1}, "the loss ce has none"),
        ("image", {}, {"learning_rate": 1}, "no option learning_rate"),
        ("graph", {"encoder": "gcn"}, {"neighbours": 3}, "the encoder gcn has no option neighbours"),
        ("graph", {"encoder": "gcn"}, {"encoder_options": {"coarse_clusters": 3}}, "no option coarse_clusters"),
        ("sequence", {"encoder": "gru"}, {"vector_options": {"window": 2}}, "only where vectors is"),
        ("sequence", {"encoder": "gru"}, {"keep_loops": "yes"}, "keep_loops must be true or false"),
    ],
)
def test_an_option_that_would_do_nothing_or_harm_is_refused(kind, parts, options, message):
    with pytest.raises(SettingError, match=message):
        fit(kind, options, **parts)


@pytest.mark.parametrize(
    "settings",
    [{"options": {"graph": 1}}, {"options": {"encoder_options": {"readout": "sum"}}}, {"options": 3}, {"device": 0}],
)
def test_the_node_classifier_refuses_them_too(settings):
    with pytest.raises(SettingError):
        NodeClassifier(**settings).fit(*node_graph())


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: detectors.KNearest(k="3"),
        lambda: detectors.Energy(temperature=0),
        lambda: losses.TripletLoss(mining="easy"),
        lambda: losses.WithMMF("ii"),
        lambda: encoders.ResNet((1, 8, 8), blocks=1.5),
        lambda: embeddings.DNGR(hidden=3).fit(np.ones((3, 3))),
    ],
)
def test_the_public_parts_refuse_them_too(attempt):
    with pytest.raises(SettingError, match="must be"):
        attempt()


def test_numpys_numbers_are_numbers():
    options = {"steps": np.int64(2), "learning_rate": np.float32(0.01), "weight_decay": 0}
    assert fit("table", options, encoder="mlp").model_.recognizer.steps == 2
