import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.preprocessing import StandardScaler

from kinsift.features.tables import TableFeatures

pytestmark = pytest.mark.filterwarnings("error")
FRAME = pd.DataFrame({"Size": [1.0, 2.0, None, 3.0], "kind": ["dll", "exe", "DLL ", None], "signed": [True, False] * 2})


def named(features, frame):
    return pd.DataFrame(features.transform(frame), columns=features.names)


def test_symmetric_columns_are_standardised_and_skewed_counts_take_logarithms_first():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(50, 3, 500), rng.normal(0, 9, 500), np.floor(rng.lognormal(1, 2, 500))])
    expected = StandardScaler().fit_transform(np.column_stack([x[:, :2], np.log1p(x[:, 2])]))
    assert TableFeatures().fit(x).transform(x) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("unit", [1e-200, 1e-3, 1e9, 1e200])
def test_units_make_no_difference(unit):
    x = np.random.default_rng(0).lognormal(0, [0.1, 2], (100, 2))
    assert TableFeatures().fit(x * unit).transform(x * unit) == pytest.approx(TableFeatures().fit(x).transform(x), 1e-4)


def test_extreme_values_stay_finite_and_far():
    x = np.array([[0, 7, np.nan, -1e-9], [0, 7, np.nan, 1e-9]])
    scaled = TableFeatures().fit(x).transform(np.full((1, 4), 1e308))
    assert np.isfinite(scaled).all()
    assert (scaled[0, :4] > 100).all()


def test_gaps_and_categories():
    features = TableFeatures().fit(FRAME)
    vectors = named(features, FRAME)
    assert list(vectors["Size"]) == pytest.approx([-(1.5**0.5), 0, 0, 1.5**0.5])
    assert list(vectors["Size is missing"]) == [0, 0, 1, 0]
    assert list(vectors["kind = dll"]) == [1, 0, 1, 0]
    assert list(vectors["kind = (missing)"]) == [0, 0, 0, 1]
    assert dict(zip(features.names, features.sources, strict=True))["kind = exe"] == "kind"


def test_a_new_category_sets_a_flag_that_no_training_row_has():
    features = TableFeatures().fit(FRAME)
    unused = ~features.transform(FRAME).any(axis=0)
    assert features.transform(FRAME.assign(kind="driver"))[:, unused].sum(axis=1).tolist() == [1] * 4


@pytest.mark.parametrize(
    "variant",
    [
        FRAME[["signed", "kind", "Size"]].assign(note="extra"),
        FRAME.rename(columns={"Size": " size", "kind": "KIND"}),
        FRAME.convert_dtypes(),
        FRAME.assign(kind=["\uff44ll", "exe.", " Dll", "n/a"]),
        FRAME.astype(object),
        FRAME.assign(Size=["1", " 2.0", "", "3"], kind=FRAME.kind.astype("category")),
        FRAME.assign(signed=["True", "FALSE", " true", "false"]),
        FRAME.set_axis([7, 7, 7, 7]),
        FRAME.to_numpy(),
    ],
)
def test_the_same_table_in_another_form_gives_the_same_vectors(variant):
    features = TableFeatures().fit(FRAME)
    assert np.array_equal(features.transform(variant), features.transform(FRAME))


def test_dates_are_numbers_and_row_names_are_no_feature():
    frame = pd.DataFrame({"seen": pd.date_range("2020-01-01", periods=30), "name": [f"f{n}" for n in range(30)]})
    features = TableFeatures().fit(frame)
    assert features.names == ["seen"]
    assert np.diff(features.transform(frame)[:, 0]) == pytest.approx(1 / np.arange(30).std(), rel=1e-4)


@pytest.mark.parametrize(
    ("frame", "words"),
    [
        (FRAME.drop(columns="Size"), "lacks 1 of the columns.*'Size'"),
        (FRAME.assign(Size=["1", "big", "2", "3"]), "sample 1: Column 'Size' holds numbers, but this row has 'big'"),
        (FRAME.assign(Size=np.inf), "'Size' holds infinity"),
        (FRAME[["Size", "Size", "kind", "signed"]], "names repeat: 'Size'"),
        (FRAME[:0], "empty"),
        (np.zeros((2, 5)), "5 features"),
    ],
)
def test_unfit_tables_are_refused_with_the_cause(frame, words):
    with pytest.raises(ValueError, match=words):
        TableFeatures().fit(FRAME).transform(frame)


def test_sparse_stays_sparse_with_repeated_entries_added_and_the_input_untouched():
    x = sparse.csr_array(([1.0, 1.0, -4.0, 4.0], [0, 0, 999_999, 0], [0, 3, 4]), shape=(2, 1_000_000))
    vectors = TableFeatures().fit(x).transform(x)
    assert (vectors.data.tolist(), vectors.indices.tolist()) == ([0.5, -1, 1], [0, 999_999, 0])
    assert x.data.tolist() == [1, 1, -4, 4]


@pytest.mark.parametrize("fitted_form", [np.asarray, sparse.csr_array])
def test_dense_and_sparse_rows_are_interchangeable_after_fitting(fitted_form):
    x = np.random.default_rng(0).geometric(0.3, (40, 5)) ** 3 - 1
    features = TableFeatures().fit(fitted_form(x))
    assert abs(features.transform(x) - features.transform(sparse.coo_matrix(x))).max() == 0


def test_a_gap_does_not_widen_what_a_users_own_encoder_gets():
    x = np.array([[1, 5], [np.nan, 6], [3, 7]])
    assert TableFeatures().fit(x).transform(x).shape == (3, 3)
    assert TableFeatures().for_own_encoder().fit(x).transform(x)[:, 0] == pytest.approx([-1, 0, 1])
    assert TableFeatures().for_own_encoder().fit(x).transform(x).shape == (3, 2)
