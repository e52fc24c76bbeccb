"""The surveyed methods as users meet them: on every kind of input, by their published rules, and in enrolment."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from running import records
from scipy import sparse
from toy_samples import draw, toy

from kinsift import OpenSetClassifier, load
from kinsift.openset.methods.registry import METHODS

WITHOUT_NETWORK = ["osnn", "srosr", "cow", "cow-pc"]
GENERATING = ["g-openmax", "asg", "counterfactual", "gan-mdfm", "confident"]
NAMES = [
    *WITHOUT_NETWORK,
    *GENERATING,
    *("evs", "distribution-network", "rlcn", "odin", "doc", "osbp", "ocn-pcn", "odn", "outlier-exposure"),
    *("entropic", "objectosphere", "doc-one-class", "random-projection"),
]


def fit(name, data, steps, x=None, y=None, **parameters):
    options = None if name in WITHOUT_NETWORK else {"steps": steps}
    extra = {
        None: {},
        "background": {"background": data.background},
        "labelled-background": {"background": data.background, "background_labels": data.background_labels},
        "unlabelled": {"unlabelled": data.unlabelled},
    }[METHODS[name].needs]
    model = OpenSetClassifier(name, options=options, device="cpu", **parameters)
    return model.fit(data.x if x is None else x, data.y if y is None else y, **extra)


@cache
def by_published_rule(name):
    return fit(name, toy("table"), 120, rule="published")


@pytest.mark.parametrize("kind", ["image", "sequence", "sparse"])
@pytest.mark.parametrize("name", NAMES)
def test_other_kinds_of_input_are_learned_and_saved(name, kind, tmp_path):
    data = toy(kind)
    model = fit(name, data, 50 if name in GENERATING and kind != "image" else 20)
    model.save(tmp_path / "model")
    assert np.mean((model.predict_nearest(data.test) == data.test_y)[~data.is_unseen]) > 0.7
    assert load(tmp_path / "model").novelty_score(data.test) == pytest.approx(model.novelty_score(data.test), abs=1e-5)


# Counterfactuals stay within the range of the training data, and the toy's unseen classes lie outside it.
@pytest.mark.parametrize("name", [name for name in NAMES if name != "counterfactual"])
def test_the_published_rule_rejects_unseen_classes_more_than_known_ones(name):
    data = toy("table")
    rejected = by_published_rule(name).predict(data.test) == "unknown"
    assert rejected[data.is_unseen].mean() > rejected[~data.is_unseen].mean() + 0.2


@pytest.mark.parametrize("name", NAMES)
def test_an_enrolled_class_is_named_and_the_old_ones_are_kept(name):
    data, model = toy("table"), by_published_rule(name).model_
    new = model.references_for(draw("table", [4], 8, np.random.default_rng(5))[0], ["a new class"] * 8)
    enrolled = model.with_references(model.references + new)
    nearest = enrolled.families[enrolled.judge(data.test).nearest]
    assert np.mean(nearest[data.test_y == "class4"] == "a new class") >= 0.7
    assert np.mean((nearest == data.test_y)[~data.is_unseen]) >= 0.9


@pytest.mark.parametrize("name", ["odin", "odn", "asg", "osbp"])
def test_a_very_wide_table_gives_a_small_network(name):
    data = toy("sparse")
    spread = sparse.csr_array((np.ones(24), (np.arange(24), 4001 * np.arange(24))), (24, 100_000))
    wide = type(data)(**{key: value @ spread if sparse.issparse(value) else value for key, value in vars(data).items()})
    model = fit(name, wide, 30)
    assert sum(weights.size for weights in model.model_.recognizer.weights.values()) < 200_000
    assert np.mean((model.predict_nearest(wide.test) == data.test_y)[~data.is_unseen]) > 0.9


@pytest.mark.parametrize("name", ["osnn", "srosr", "cow", "odin"])
def test_a_method_that_compares_classes_refuses_a_single_one(name):
    data = toy("table")
    with pytest.raises(ValueError, match="at least two"):
        fit(name, data, 2, data.x[:30], data.y[:30])


@pytest.mark.parametrize("name", NAMES)
def test_one_sample_per_class_does_not_make_everything_known(name):
    data = toy("table")
    model = fit(name, data, 60 if name in GENERATING else 20, data.x[::30], data.y[::30])
    assert np.isfinite(model.novelty_score(data.test)).all()
    assert "unknown" in model.predict(data.test[data.is_unseen])


def test_the_list_and_the_manual_mark_the_same_methods_as_not_confirmed():
    marked = {record["name"] for record in records("methods") if record["confirmed"] == "no"}
    section = (Path(__file__).parents[3] / "docs" / "methods.md").read_text().partition("## What is not confirmed")[2]
    assert marked == set(re.findall(r"`([a-z-]+)`", "".join(re.findall(r"^\| `.*?\|", section, re.MULTILINE))))
    assert "odn" in marked and "odin" not in marked


def test_a_wrong_option_is_named():
    data = toy("table")
    for options, words in ({"steps": 0}, "steps must be"), ({"tip": 3}, "tip"), ({"steps": 2, "top": 999}, "top must"):
        with pytest.raises(ValueError, match=words):
            OpenSetClassifier("evs", options=options).fit(data.x, data.y)
