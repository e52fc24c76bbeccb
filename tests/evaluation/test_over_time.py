"""Each sample's scores, a cut date, and the figures by period."""

import datetime
import io

import numpy as np
import pandas as pd
import pytest
from running import kinsift
from sklearn.metrics import roc_auc_score

from kinsift import evaluate
from kinsift.errors import InputError, SettingError
from kinsift.evaluation import baselines
from kinsift.evaluation.result import Evaluation

pytestmark = pytest.mark.filterwarnings("ignore::kinsift.EvaluationWarning")

FAMILY = np.repeat(np.arange(6), 24)
Y = np.array([f"=family{number}" for number in FAMILY])
X = 3 * np.eye(6)[FAMILY] + np.random.default_rng(0).normal(0, 1, (len(Y), 6))
DATES = np.tile([f"{year}-{month:02}-15" for year in (2023, 2024) for month in range(1, 13)], 6)


@pytest.fixture(autouse=True)
def small_forest(monkeypatch):
    monkeypatch.setattr(baselines, "TREES", 30)


@pytest.mark.parametrize("cut_date", ["2023-11-01", "1 November 2023", datetime.date(2023, 11, 1)])
def test_the_scores_are_those_of_the_samples_from_the_cut_date_on(cut_date):
    dates = [None, *DATES[1:]]  # so that rows are renumbered
    result = evaluate(X, Y, [], dates=dates, cut_date=cut_date, splits=2)
    assert result.cut_date == "2023-11-01"
    for run in result.runs:
        scores = result.scores.query(f"method == '{run['method']}' and split == {run['split']}")
        assert sorted(scores["row"]) == np.flatnonzero(DATES >= "2023-11").tolist()
        assert scores["family"].tolist() == Y[scores["row"]].tolist()
        assert scores["date"].tolist() == DATES[scores["row"]].tolist()
        assert roc_auc_score(scores["unknown"], scores["novelty"]) == pytest.approx(run["auroc"])
        assert np.mean((scores["nearest"] == scores["family"])[~scores["unknown"]]) > 0.7


def test_worked_periods_and_their_area():
    rows = [
        ("2024-01-02", "a", False, "a", 0.1, False),
        ("2024-01-31T23:00:00", "x", True, "a", 0.9, True),
        ("2024-02-05", "a", False, "b", 0.2, False),
        ("2024-04-01", "a", False, "a", 0.8, True),
        ("2024-04-02", "x", True, "a", 0.7, True),
    ]
    scores = pd.DataFrame(rows, columns=["date", "family", "unknown", "nearest", "novelty", "rejected"])
    scores = scores.assign(method="m", split=0, row=range(5))
    result = Evaluation(score_columns={name: scores[name].to_numpy() for name in scores}, cut_date="2024-01-01")
    assert [list(record.values())[1:] for record in result.by_period()] == [
        ["2024-01", 2, 1.0, 1.0, 0.0, 0.0, 0.0],
        ["2024-02", 1, 0.0, None, 0.0, 1.0, None],
        ["2024-04", 2, 0.5, 0.0, 1.0, 0.0, 0.0],
    ]
    [by_month], [by_year] = result.area_under_time(), result.area_under_time("year")
    assert (by_month["accuracy"], by_month["auroc"]) == pytest.approx(((0.5 + 2 * 0.25) / 3, 0.5))
    assert by_year["accuracy"] == pytest.approx(0.6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cut_date": "01/02/2024"}, "could be two"),
        ({"cut_date": "2030-01-01"}, "run from 2023-01-15 to 2024-12-15"),
        ({"cut_date": "2024-01-01", "split_by": "random"}, "needs a split by time"),
        ({"splits": "3"}, "splits must be a whole number"),
    ],
)
def test_unfit_settings_are_refused(settings, message):
    with pytest.raises(SettingError, match=message):
        evaluate(X, Y, [], dates=DATES, **settings)


def test_periods_need_dates():
    with pytest.raises(InputError, match="need a split by time"):
        evaluate(X, Y, [], splits=1).by_period()


def test_the_command_writes_periods_scores_and_a_plot_and_replaces_nothing_else(tmp_path):
    pytest.importorskip("matplotlib", reason="plots are an extra")
    table, scores, plot = tmp_path / "samples.csv", tmp_path / "scores.csv", tmp_path / "curve.png"
    pd.DataFrame(X).add_prefix("c").assign(family=Y, date=DATES).to_csv(table, index=False)
    common = "evaluate", table, "--method", "osnn", "--no-baselines", "--splits", 1, "--cut-date", "2023-11-01"
    outputs = "--scores", scores, "--plot", plot
    assert "2024-12" in kinsift(*common, "--by", "month", *outputs).stdout
    years = pd.read_csv(io.StringIO(kinsift(*common, "--by", "year", "--format", "csv", *outputs).stdout))
    assert years["period"].tolist() == ["2023", "2024", "area"]
    assert years["samples"].tolist() == [12, 72, 84]
    assert years["accuracy"][2] == pytest.approx(years["accuracy"][:2].mean())
    written = pd.read_csv(scores)
    assert len(written) == 84
    assert not written["family"].str.startswith("=").any()
    assert plot.read_bytes().startswith(b"\x89PNG")
    for option, other in ("--scores", table), ("--scores", plot), ("--plot", scores):
        with pytest.raises(SettingError, match="choose another name"):
            kinsift(*common, option, other)
