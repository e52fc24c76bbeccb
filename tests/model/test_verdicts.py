"""Whoever finds a bad sample names it. Any other exception is a failure, never a verdict."""

import sys

import numpy as np
import pandas as pd
import pytest
from running import process
from scipy import sparse
from toy_samples import take, toy

import kinsift
from kinsift import OpenSetClassifier


def fitted(kind):
    data = toy(kind)
    options = {"steps": 2, "effort": "light", "mirror": False} if kind == "image" else {"trees": 5}
    return OpenSetClassifier(options=options).fit(data.x, data.y), take(data.test, range(8))


def spoiled(kind, x, rows):
    x = list(x) if isinstance(x, list) else x.astype(float)
    for row in rows:
        x[row] = {"sequence": ["open", 1.5], "graph": sparse.csr_array((2, 3))}.get(kind, np.inf)
    return x


@pytest.mark.parametrize("kind", ["table", "sequence", "graph", "image"])
def test_bad_samples_are_named_and_the_others_keep_their_verdicts_and_order(kind):
    (model, x), bad = fitted(kind), [0, 3, 4, 7]
    clean, found = model.classify(x), model.classify(spoiled(kind, x, bad))
    assert [verdict.id for verdict in found] == list("01234567")
    assert [row for row, verdict in enumerate(found) if verdict.verdict == "error"] == bad
    assert all(found[row].score == pytest.approx(clean[row].score, abs=1e-4) for row in range(8) if row not in bad)
    with pytest.raises(kinsift.UnfitSamplesError) as raised:
        model.predict(spoiled(kind, x, bad))
    assert list(raised.value.reasons) == bad


def test_rows_that_are_bad_in_different_columns_each_get_their_own_reason():
    data = toy("table")
    model = OpenSetClassifier(options={"trees": 5}).fit(pd.DataFrame(data.x).add_prefix("c"), data.y)
    rows = pd.DataFrame(data.test[:4]).add_prefix("c").astype(object)
    rows.loc[1, "c2"], rows.loc[3, "c0"] = "oops", "broken"
    reasons = [verdict.reason if verdict.verdict == "error" else None for verdict in model.classify(rows)]
    assert (reasons[0], reasons[2]) == (None, None)
    assert "'c2'" in reasons[1] and "'oops'" in reasons[1]
    assert "'c0'" in reasons[3] and "'broken'" in reasons[3]


def test_a_fault_while_scoring_is_no_verdict(monkeypatch):
    model, x = fitted("table")
    monkeypatch.setattr(type(model.model_.recognizer), "recognize", lambda *_: np.ones(2) + np.ones(3))
    with pytest.raises(ValueError, match="broadcast"):
        model.classify(x)


@pytest.mark.parametrize("debug", [[], ["--debug"]])
def test_the_command_fails_on_a_fault_and_shows_where_with_debug(world, debug, monkeypatch):
    script = (
        "from kinsift.cli.main import run; from kinsift.model.model import Model;"
        "Model.judge_vectors = lambda *_: int('a bug'); run()"
    )
    monkeypatch.setattr("running.COMMAND", [sys.executable, "-c", script])
    done = process("classify", world / "model", world / "new", "--format", "jsonl", *debug)
    assert (done.returncode, done.stdout) == (1, "")
    assert "internal error: ValueError" in done.stderr
    assert ("Traceback" in done.stderr) == bool(debug)


def test_the_documented_errors_and_warnings_are_exported():
    for error in (kinsift.InputError, kinsift.SettingError, kinsift.ModelError):
        assert issubclass(error, kinsift.KinsiftError) and issubclass(error, ValueError)
    for warning in (kinsift.UnreadableInputWarning, kinsift.EvaluationWarning, kinsift.ExtractorMismatchWarning):
        assert issubclass(warning, kinsift.KinsiftWarning)
