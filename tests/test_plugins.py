"""The example package of docs/plugins.md, installed beside kinsift and used through the command."""

import json
import os
import re
import tomllib
from pathlib import Path

import pytest
from running import process
from toy_samples import toy

PAGE = (Path(__file__).parents[1] / "docs" / "plugins.md").read_text()


def block(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    (info := folder / "site" / "my_plugin-1.0.dist-info").mkdir(parents=True)
    (folder / "site" / "my_plugin.py").write_text(block("python"))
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
