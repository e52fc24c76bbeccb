"""A saved model holds all that its scores depend on: changing the defaults in the source moves none of them."""

import dataclasses
import inspect

import numpy as np
import pytest
from library_classes import classes_in, modules_in
from released_models import CASES, FOLDER, node_graph, queries, unpacked
from toy_samples import take, toy

from kinsift import NodeClassifier, OpenSetClassifier, load
from kinsift._util.fields import setting_names
from kinsift._util.importing import imported
from kinsift.openset.encoders.registry import ENCODERS

PACKAGES = [
    *(f"kinsift.openset.{name}" for name in ("methods", "detectors", "encoders", "losses", "training")),
    "kinsift.features.packed",
]
# The paper's layer is defined by its kernel and padding, and the other two defaults are tested beside their own code.
LEFT_ALONE = ("pooled_convolution", "defaults.vectors")
OTHER_CHOICE = {"sum": "coarsen", "cat": "max", "none": "global", "eucos": "euclidean"}

# The released models set their encoders' sizes. These leave them to the defaults.
FRESH = [
    ("table", {"encoder": "mlp"}, {}),
    ("table", {"method": "odin"}, {}),
    ("table", {"method": "openmax"}, {}),
    ("image", {"encoder": "resnet"}, {}),
    ("image", {"encoder": "paper-cnn"}, {}),
    ("large image", {"encoder": "cnn"}, {}),
    ("large image", {"encoder": "pooled-cnn"}, {}),
    ("graph", {"encoder": "jknet"}, {"readout": "coarsen"}),
    ("graph", {"encoder": "graphsage"}, {"readout": "recurrent"}),
    ("long sequence", {"encoder": "lstm"}, {"attention": "local"}),
]


def samples(kind, first=0):
    data = toy(kind.split()[-1])
    x = take(data.x, range(first, 120, 10))
    if kind == "large image":
        x = np.pad(x, ((0, 0), (0, 25), (0, 25)))
    if kind == "long sequence":
        x = [trace * 20 + trace[::-1] for trace in x]
    return x, data.y[::10]


def altered(value):
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value + 1 if isinstance(value, int) else value * 0.7
    if type(value) is tuple:
        return tuple(map(altered, value))
    return OTHER_CHOICE.get(value, value) if isinstance(value, str) else value


def alter_default_arguments(function, patch):
    function = inspect.unwrap(function)
    patch.setattr(function, "__defaults__", altered(function.__defaults__))
    keywords = function.__kwdefaults__ or {}
    patch.setattr(function, "__kwdefaults__", {name: altered(value) for name, value in keywords.items()})


def alter_settings(cls, patch):
    alter_default_arguments(cls.__init__, patch)
    for field in dataclasses.fields(cls):
        if field.name in setting_names(cls) and field.name in vars(cls):
            patch.setattr(field, "default", altered(field.default))
            patch.setattr(cls, field.name, field.default)


def alter_every_default(patch):
    """Module constants, the defaults of settings, and the encoders' default arguments."""
    for module in list(modules_in(*PACKAGES)):
        if any(part in module.__name__ for part in LEFT_ALONE):
            continue
        for name, value in list(vars(module).items()):
            if name.isupper():
                patch.setattr(module, name, altered(value))
        for cls in filter(dataclasses.is_dataclass, classes_in(module)):
            if cls.__name__ not in ("Update", "Stream"):
                alter_settings(cls, patch)
    for constructor in {imported(home, "kinsift.openset.encoders").__init__ for home in ENCODERS.values()}:
        alter_default_arguments(constructor, patch)


@pytest.mark.filterwarnings("ignore::kinsift.ExtractorMismatchWarning")
def test_changing_every_default_moves_no_saved_models_score(tmp_path, monkeypatch):
    pytest.importorskip("torch_geometric", reason="graph encoders need the extra `learned`")
    folder, asked = FOLDER / "format-1", []
    for name, case in CASES.items():
        if (folder / f"{name}.zst").exists():
            asked.append((load, unpacked(folder, name, tmp_path), queries(folder, case)))
    for number, (kind, parts, options) in enumerate(FRESH):
        x, y = samples(kind)
        OpenSetClassifier(**parts, options={"steps": 2} | options).fit(x, y).save(tmp_path / str(number))
        asked.append((load, tmp_path / str(number), samples(kind, first=5)[0]))
    graph, labels = node_graph()
    NodeClassifier("jknet", options={"steps": 2}).fit(graph, labels).save(tmp_path / "nodes")
    asked.append((NodeClassifier.load, tmp_path / "nodes", graph))

    def scores():
        return {path.name: open_model(path).novelty_score(x).tolist() for open_model, path, x in asked}

    def freshly_fitted():
        return OpenSetClassifier(encoder="mlp", options={"steps": 2}).fit(*samples("table")).threshold_

    before, threshold = scores(), freshly_fitted()
    alter_every_default(monkeypatch)
    assert freshly_fitted() != threshold, "the defaults did not change"
    assert scores() == before
