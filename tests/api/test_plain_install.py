"""The plain install has no PyTorch, pandas, pyarrow or Pillow. Here they are hidden, from the workers too."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

SITECUSTOMIZE = """
import sys

class Hider:
    def find_spec(self, name, path=None, target=None):
        if name in ("torch", "pandas", "pyarrow", "PIL", "matplotlib"):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)

sys.meta_path.insert(0, Hider())
"""
ARRAYS = """
import kinsift
x, y = [[row, row // 10 * 50] for row in range(30)], [row // 10 for row in range(30)]
"""
COMMANDS = """
import json, sys
from kinsift.cli.main import app
for command in json.loads(sys.argv[1]):
    assert not app(command, standalone_mode=False), command
"""


@pytest.fixture
def python(tmp_path):
    (hider := tmp_path / "hider").mkdir()
    (hider / "sitecustomize.py").write_text(SITECUSTOMIZE)
    path = os.pathsep.join(filter(None, [str(hider), os.environ.get("PYTHONPATH")]))

    def run(*arguments):
        command, environment = [sys.executable, *map(str, arguments)], os.environ | {"PYTHONPATH": path}
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=environment, check=False)

    return run


def test_none_of_them_is_required():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert not [each for each in project["dependencies"] if each.startswith(("torch", "pandas", "pyarrow", "pillow"))]


def test_the_commands_on_programs_need_none(python, world, tmp_path):
    files = sorted((world / "train").glob("*/*"))
    rows = [f"{file.name};{file.parent.name};{number % 4 + 1} March 2024" for number, file in enumerate(files)]
    (tmp_path / "labels.csv").write_text("\r\n".join(["Our samples", "", "File;Family;Date", *rows]), "utf-16")
    train, new, elm = (str(world / name) for name in ("train", "new", "unseen/elm"))
    labelled = [train, "--labels", "labels.csv"]
    commands = [
        ["train", *labelled, "-o", "model"],
        *(["classify", "model", new, "--format", format] for format in ("table", "csv", "jsonl", "misp", "stix")),
        ["explain", "model", new],
        ["discover", "model", elm, "--rules", "rules.yar"],
        ["report", "model", new, elm, "-o", "report.html"],
        ["enroll", "model", elm, "--family", "elm"],
        *([name, "model"] for name in ("rescan", "status", "audit", "info", "upgrade")),
        ["similar", "model", str(files[0])],
        ["export", "model", "--family", "elm", "-o", "exported"],
        ["remove", "model", "elm"],
        ["extract", new],
        ["evaluate", *labelled, "--splits", "1", "--by", "month", "--scores", "scores.csv"],
    ]
    done = python("-c", COMMANDS, json.dumps(commands))
    assert done.returncode == 0, done.stderr
    assert "Learned 4 families from 16 samples" in done.stderr
    assert (tmp_path / "scores.csv").read_text().splitlines()[1].startswith("default,0,")


def test_arrays_need_none(python):
    code = """
model = kinsift.OpenSetClassifier().fit(x, y, groups=[None, float("nan"), *range(28)])
model.explain(x[:1])
print(model.predict(x[10:11]), len(kinsift.evaluate(x, y, splits=1, baselines=False).score_columns["row"]) > 10)
"""
    done = python("-c", ARRAYS + code)
    assert (done.stdout, done.returncode) == ("[1] True\n", 0), done.stderr


@pytest.mark.parametrize(
    "code", ["kinsift.OpenSetClassifier('ii+mmf').fit(x, y)", "import kinsift.losses", "kinsift.tune"]
)
def test_what_needs_pytorch_says_how_to_get_it(python, code):
    assert python("-c", ARRAYS + code).stderr.endswith("this needs PyTorch: pip install 'kinsift[torch]'\n")


@pytest.mark.parametrize(
    ("name", "content", "extra"),
    [("table.csv", b"a,b,family\n1,2,x\n3,4,y\n", "tables"), ("picture.pgm", b"P5\n1 1\n255\n\0", "images")],
)
def test_a_table_or_a_picture_names_its_extra(python, tmp_path, name, content, extra):
    (tmp_path / "samples" / "x").mkdir(parents=True)
    (tmp_path / "samples" / "x" / name).write_bytes(content)
    done = python("-m", "kinsift", "train", "samples", "-o", "model")
    assert done.returncode == 2
    assert f"pip install 'kinsift[{extra}]'" in done.stderr.splitlines()[-1]
    assert "damaged" not in done.stderr
