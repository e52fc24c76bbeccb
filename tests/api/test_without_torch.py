"""The plain install has no PyTorch."""

import subprocess
import sys

import pytest

WITHOUT_TORCH = """
import sys

class NoTorch:
    def find_spec(self, name, path=None, target=None):
        if name == "torch":
            raise ModuleNotFoundError("No module named 'torch'", name=name)

sys.meta_path.insert(0, NoTorch())
import kinsift
x, y = [[row, row // 10 * 50] for row in range(30)], [row // 10 for row in range(30)]
"""


def run(code):
    return subprocess.run([sys.executable, "-c", WITHOUT_TORCH + code], capture_output=True, text=True, check=False)


def test_the_default_for_tables_needs_none():
    done = run("model = kinsift.OpenSetClassifier().fit(x, y); model.explain(x[:1]); print(model.predict(x[10:11]))")
    assert (done.stdout, done.returncode) == ("[1]\n", 0), done.stderr


@pytest.mark.parametrize(
    "code", ["kinsift.OpenSetClassifier('ii+mmf').fit(x, y)", "import kinsift.losses", "kinsift.tune"]
)
def test_what_needs_it_says_how_to_get_it(code):
    assert run(code).stderr.endswith("this needs PyTorch: pip install 'kinsift[torch]'\n")
