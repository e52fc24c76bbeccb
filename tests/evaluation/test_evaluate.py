import json

import numpy as np
import pandas as pd
import pytest
import typer
from compiled import lay_out
from scipy import sparse
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from typer.testing import CliRunner

from kinsift import OpenSetClassifier
from kinsift.cli.evaluate import evaluate as command
from kinsift.errors import EvaluationWarning, SettingError
from kinsift.evaluation import baselines
from kinsift.evaluation.api import evaluate
from kinsift.evaluation.splits import make_splits, one_per_group, time_cutoff
from kinsift.features.leaks import leaking_columns

pytestmark = pytest.mark.filterwarnings("ignore::kinsift.evaluation.api.EvaluationWarning")


@pytest.fixture(autouse=True)
def small_forest(monkeypatch):
    monkeypatch.setattr(baselines, "TREES", 30)


def blobs(spread=0.3, size=20):
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(6), size)
    return 3 * np.eye(6)[y] + rng.normal(0, spread, (len(y), 6)), y


def run(*arguments):
    app = typer.Typer()
    app.command()(command)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("dated", [False, True])
def test_splits_never_leak(seed, dated):
    rng = np.random.default_rng(seed)
    families, groups = rng.integers(9, size=300), rng.integers(2000, size=300)
    dates = np.array([f"2020-01-{day:02}" for day in rng.integers(1, 29, 300)]) if dated else None
    splits = make_splits(families, groups, dates >= time_cutoff(dates) if dated else None, 3, seed)
    held_out = [set(families[split.test]) - set(families[split.train]) for split in splits]
    assert sorted(family for part in held_out for family in part) == list(range(9))
    for split in splits:
        assert not set(groups[split.train]) & set(groups[split.test])
        assert 0.15 < 1 - len(split.train) / np.isin(families, families[split.train]).sum() < 0.4
        assert not dated or max(dates[split.train]) < min(dates[split.test])


def test_duplicates_count_once_per_family():
    assert one_per_group(np.array([0, 0, 1, 0]), np.array([5, 5, 5, 6]), np.array([1, 0, 2, 3])).tolist() == [1, 2, 3]


def test_separable_classes_score_high_and_noise_scores_as_chance():
    x, y = blobs()
    summary = evaluate(x, y, splits=3).summary
    assert {record["method"] for record in summary} == {"default", "nearest-neighbour", "forest"}
    assert [record["auroc"] for record in summary] == sorted((record["auroc"] for record in summary), reverse=True)
    assert all(0.9 < record["auroc"] <= record["auroc_high"] for record in summary)
    for record in evaluate(*blobs(spread=1000, size=60), [], splits=3).summary:
        assert 0.4 < record["auroc"] < 0.6
        assert record["known_rejected"] < 0.12


def test_copies_change_nothing_and_are_counted():
    x, y = blobs(spread=2)
    with pytest.warns(EvaluationWarning, match="240 of 360 samples are duplicates"):
        copied = evaluate(np.tile(x, (3, 1)), np.tile(y, 3), [], splits=3)
    assert copied.description.startswith("120 distinct samples in 6 families")
    assert copied.summary[0]["auroc"] < 0.8


def test_sparse_and_dense_neighbours_agree():
    x, y = blobs()
    dense, thin = (
        baselines.nearest_neighbour(form(x[::2]), y[::2], form(x[1::2]), 0) for form in (np.array, sparse.csr_array)
    )
    np.testing.assert_allclose(dense.novelty, thin.novelty, atol=1e-5)
    assert (dense.nearest == y[1::2]).all()


def test_leaking_columns_are_named_and_honest_ones_are_not():
    x, y = blobs()
    table = pd.DataFrame(x).assign(code=y * 7 % 11, row=range(len(y)), name=[f"f{n}" for n in y], constant=1)
    assert leaking_columns(table, y) == ["code", "row", "name"]
    assert leaking_columns(sparse.csr_array(np.c_[x, y]), y) == ["x6"]


def test_a_method_that_cannot_run_costs_only_itself():
    methods = {"fine": OpenSetClassifier(), "unfit": OpenSetClassifier(views="code")}
    result = evaluate(*blobs(), methods, splits=1, baselines=False)
    assert [record["method"] for record in result.summary] == ["fine"]
    assert "unfit was left out: views apply only to programs" in result.warnings[-1]


def test_a_pipeline_is_fitted_on_each_split_with_its_extra_samples():
    x, y = blobs()
    exposed = OpenSetClassifier("outlier-exposure", options={"steps": 20})
    methods = {
        "plain": exposed,
        "unchanged": make_pipeline(FunctionTransformer(), exposed),
        "blinded": make_pipeline(FunctionTransformer(lambda rows: rows[:, :1]), exposed),
    }
    result = evaluate(x, y, methods, splits=1, baselines=False, background=-x)
    plain, unchanged, blinded = ({**run, "method": "", "seconds": 0} for run in result.runs)
    assert plain == unchanged
    assert blinded["oscr"] < plain["oscr"] - 0.2


def test_any_estimator_with_score_samples_is_ranked_at_a_calibrated_threshold():
    density = make_pipeline(StandardScaler(), KernelDensity(bandwidth=0.5))
    [record] = evaluate(*blobs(size=80), density, splits=3, baselines=False, false_unknown_rate=0.2).summary
    assert record["method"] == "Pipeline"
    assert record["oscr"] > 0.99
    assert 0.08 < record["known_rejected"] < 0.3
    with pytest.raises(SettingError, match="StandardScaler cannot be evaluated"):
        evaluate(*blobs(), StandardScaler())


def test_an_estimator_need_not_be_scikit_learns():
    class Flat:
        def fit(self, x, y):
            pass

        def score_samples(self, x):
            return np.zeros(len(x))

    [record] = evaluate(*blobs(), Flat(), splits=1, baselines=False).summary
    assert (record["method"], record["auroc"]) == ("Flat", 0.5)


def test_refusals_name_the_cause():
    x, y = blobs()
    with pytest.raises(ValueError, match="at least 3"):
        evaluate(x, y % 2)
    with pytest.raises(ValueError, match="needs dates"):
        evaluate(x, y, split_by="time")


def test_the_command_splits_a_dated_table_by_time(tmp_path):
    x, y = blobs()
    dates = [f"{day}/01/2024" for day in np.tile(np.arange(1, 21), 6)]
    pd.DataFrame(x).add_prefix("c").assign(family=y, date=dates, leak=y).to_csv(tmp_path / "t.csv", index=False)
    done = run(tmp_path / "t.csv", "--splits", 2)
    assert "tests on samples from 2024-01-16 on" in done.stderr
    assert "may leak the label: leak." in done.stderr
    assert all(name in done.stdout for name in ("auroc", "oscr", "f1_overall", "unknown_named", "forest"))


def test_the_command_evaluates_programs(tmp_path):
    done = run(lay_out(tmp_path), "--splits", 3, "--format", "jsonl", "--no-cache")
    records = {record["method"]: record for record in map(json.loads, done.stdout.splitlines())}
    assert len(records) == 3
    assert records["default"]["auroc"] > 0.9
