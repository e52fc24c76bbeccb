"""The example package of docs/plugins.md, installed beside kinsift and used through the command."""

import json
import os
import re
import tomllib
from pathlib import Path

import pytest
from running import process
from toy_samples import toy

from kinsift import OpenSetClassifier, SettingError, load
from kinsift._util.entry_points import registered

PAGE = (Path(__file__).parents[1] / "docs" / "plugins.md").read_text()


def block(language, number=0):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[number]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    (info := folder / "site" / "my_plugin-1.0.dist-info").mkdir(parents=True)
    (folder / "site" / "my_plugin.py").write_text(block("python"))
    (folder / "site" / "my_losses.py").write_text(block("python", 1))
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: my-plugin\nVersion: 1.0\n")
    groups = tomllib.loads(block("toml"))["project"]["entry-points"]
    lines = [f"[{group}]\n{name} = {home}\n" for group, entries in groups.items() for name, home in entries.items()]
    (info / "entry_points.txt").write_text("".join(lines))
    data = toy("sequence")
    for name, traces, labels in (("train", data.x, data.y), ("test", data.test[5::10], data.test_y[5::10])):
        for number, (trace, label) in enumerate(zip(traces, labels, strict=True)):
            (folder / name / label).mkdir(parents=True, exist_ok=True)
            (folder / name / label / f"{number}.log").write_text("\n".join(["CALLS", *trace]))
    return folder


def with_plugin(folder, *arguments):
    path = os.pathsep.join(filter(None, [str(folder / "site"), os.environ.get("PYTHONPATH")]))
    done = process(*arguments, env=os.environ | {"PYTHONPATH": path})
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_an_outside_method_reader_and_output_work_and_the_model_names_what_it_needs(folder):
    model = folder / "method"
    assert "nearest-mean" in with_plugin(folder, "methods")
    settings = "--method", "nearest-mean", "--option", "metric=cosine", "--false-unknown-rate", 0.01
    with_plugin(folder, "train", folder / "train", "-o", model, *settings)
    lines = with_plugin(folder, "classify", model, folder / "test", "--format", "names").splitlines()
    assert lines == [*(f"known class{number}" for number in range(4)), "unknown None", "unknown None"]
    without = process("classify", model, folder / "test")
    assert without.returncode == 2
    assert "methods:nearest-mean" in without.stderr


def test_an_outside_detector_is_saved_and_loaded(folder):
    model = folder / "detector"
    with_plugin(folder, "train", folder / "train", "-o", model, "--detector", "norm", "--option", "steps=40")
    lines = with_plugin(folder, "classify", model, folder / "test", "--format", "jsonl").splitlines()
    assert [json.loads(line)["nearest"] for line in lines[:4]] == [f"class{number}" for number in range(4)]


@pytest.fixture
def installed(folder, monkeypatch):
    monkeypatch.syspath_prepend(folder / "site")
    registered.cache_clear()
    yield
    registered.cache_clear()


def test_an_outside_loss_is_taken_by_name_or_as_a_module(installed, tmp_path):
    from my_losses import CompactLoss

    data = toy("table")

    def scores(model):
        return model.set_params(device="cpu").fit(data.x, data.y).novelty_score(data.test).tolist()

    def by_name(**loss_options):
        return OpenSetClassifier(loss="compact+mmf", options={"steps": 10, "loss_options": loss_options})

    assert scores(by_name()) == scores(by_name(weight=0.1)) != scores(by_name(weight=9))
    with pytest.raises(SettingError, match="it takes weight"):
        scores(by_name(margin=1))
    model = OpenSetClassifier(loss=CompactLoss(4, 64, 3.0), options={"steps": 10})
    first = scores(model)
    model.save(tmp_path / "model")
    assert scores(load(tmp_path / "model")) == first
