"""The default never names a sample that is far from all known ones, also in what the known families share."""

import numpy as np
import pytest
from released_models import FOLDER, unpacked
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_wine
from toy_samples import toy

from kinsift import OpenSetClassifier, load
from kinsift.features.column_scales import ColumnScales
from kinsift.features.sequences import SequenceFeatures
from kinsift.features.tables import TableFeatures
from kinsift.openset.numerics.digests import row_digests


def moved(rows, training, column, deviations):
    """With one column so many standard deviations beyond the training range: below it, if that is negative."""
    values, rows = training[:, column], rows.copy()
    rows[:, column] = (values.max() if deviations > 0 else values.min()) + deviations * values.std()
    return rows


def are_far(featurizer, training, samples):
    x = featurizer.fit(training).transform(training)
    return featurizer.far_rows(x, row_digests(x), 0.05).overshoot(featurizer.transform(samples)) > 0


@pytest.mark.parametrize("table", [load_wine, load_breast_cancer])
def test_a_row_with_any_one_column_far_out_is_unknown(table):
    x, y = table(return_X_y=True)
    model = OpenSetClassifier(options={"trees": 24}).fit(x[::2], y[::2])
    assert np.mean(model.predict(x[1::2]) == -1) < 0.1
    far = [moved(x[1::20], x[::2], column, side) for column in range(x.shape[1]) for side in (-25, 25)]
    assert set(model.predict(np.vstack(far))) == {-1}


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_a_normal_column_allows_six_deviations_in_any_unit(form, unit):
    x = np.random.default_rng(0).normal(size=(300, 3))
    rows = np.vstack([moved(x[:1], x, 1, deviations) for deviations in (5.9, -5.9, 6.1, -6.1)])
    assert are_far(TableFeatures(damped=True), form(unit * x), form(unit * rows)).tolist() == [False, False, True, True]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("tail", ["lognormal", "pareto", "rare"])
def test_heavy_tailed_counts_are_not_taken_for_far(form, tail):
    rng, shape = np.random.default_rng(0), (4000, 100)
    counts = {
        "lognormal": rng.lognormal(2, 2.5, shape),
        "pareto": 10 * rng.pareto(0.7, shape),
        "rare": rng.lognormal(3, 2, shape) * (rng.random(shape) < 0.002),
    }[tail].round()
    assert are_far(TableFeatures(damped=True), form(counts[:1000]), form(counts[1000:])).mean() < 0.01


def test_heavy_tails_do_not_blind_the_other_columns():
    rng = np.random.default_rng(0)
    x = np.hstack([rng.normal(size=(1000, 1)), rng.lognormal(2, 2, (1000, 30)).round()])
    assert are_far(TableFeatures(damped=True), x, moved(x[:5], x, 0, 25)).all()


@pytest.mark.parametrize("damped", [False, True])
def test_scaling_can_be_undone(damped):
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(5, 2, 200), rng.lognormal(0, 2, 200), np.zeros(200)])
    scales, rows = ColumnScales.of_dense(x, damped), np.array([[-40, 1e6, 30], [5, -3, 0]])
    assert scales.unscale(scales.scale_dense(rows), np.arange(3)) == pytest.approx(rows, rel=1e-4)


def test_a_far_family_is_named_once_it_is_enrolled():
    data = toy("table")
    model = OpenSetClassifier(options={"trees": 24}).fit(data.x, data.y)
    far = data.x[:30] + 25 * np.eye(24)[23]
    assert set(model.predict(far)) == {"unknown"}
    assert np.mean(model.enroll(far[:15], "far").predict(far[15:]) == "far") > 0.8


@pytest.mark.filterwarnings("ignore::kinsift.OutdatedModelWarning")
@pytest.mark.parametrize("format", ["format-1", "format-2"])
def test_a_released_model_gains_the_guard(format, tmp_path):
    model, data = load(unpacked(FOLDER / format, "table", tmp_path)), toy("table")
    far = [moved(data.x[::5], data.x[::5], column, 25) for column in range(24)]
    assert set(model.predict(np.vstack(far))) == {"unknown"}


def test_a_trace_of_mostly_new_calls_is_far_unless_a_known_one_is_like_it():
    traces, new_calls = toy("sequence").x, [f"new{number}" for number in range(40)] * 3
    samples = [traces[0], [*traces[0], "new"], traces[0] + new_calls]
    featurizer = SequenceFeatures(longest=2)
    assert are_far(featurizer, traces, samples).tolist() == [False, False, True]
    x = featurizer.transform([*traces, traces[1] + new_calls])
    assert not featurizer.far_rows(x, row_digests(x), 0.05).overshoot(featurizer.transform(samples)).any()


def test_traces_that_each_have_tokens_of_their_own_are_not_far():
    traces = [["open", "read", *(f"file{row}-{number}" for number in range(8))] for row in range(80)]
    assert not are_far(SequenceFeatures(longest=2), traces[:40], traces[40:]).any()
