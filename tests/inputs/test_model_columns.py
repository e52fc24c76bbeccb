"""How columns are typed in training, and read the same way ever after."""

import io

import numpy as np
import pandas as pd
import pytest

from kinsift.features.tables import TableFeatures
from kinsift.inputs.formats.text_tables import read_text_table
from kinsift.inputs.merging import join_batches
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.training import without_strays
from kinsift.inputs.walk import File
from kinsift.kinds import kind_named

SIZES = range(10_000, 31_000, 700)
TRAINING = pd.DataFrame(
    {
        "size": SIZES,
        "entropy": np.linspace(3, 7, 30),
        "mean": np.linspace(0.5, 9000, 30),
        "packer": ["upx", "none"] * 15,
    }
)


def read(text, featurizer=None):
    options = kind_named("table").reading(ReadOptions(), featurizer) if featurizer else ReadOptions()
    return join_batches(list(read_text_table(File("t.csv", text.encode(), len(text)), options)))


def with_sizes(cells):
    return "family,size\n" + "".join(f"f,{cell}\n" for cell in cells)


@pytest.mark.parametrize("word", ["None", "<NA>", "#DIV/0!", "#VALUE!", "#NAME?", "#WERT!", "NaT", "\\N", "timeout"])
@pytest.mark.parametrize("every", [2, 7])
def test_words_for_a_missing_number_are_gaps_however_many(word, every):
    worded, empty = (with_sizes(gap if n % every == 0 else s for n, s in enumerate(SIZES)) for gap in (word, ""))
    plain = read(empty).samples
    expected = TableFeatures().fit(plain).transform(plain)
    features = TableFeatures().fit(without_strays(read(worded))[0].samples)
    np.testing.assert_array_equal(features.transform(read(worded, features).samples), expected)
    np.testing.assert_array_equal(features.transform(read(with_sizes([word]), features).samples), expected[:1])
    frame = pd.read_csv(io.StringIO(worded), dtype=str, keep_default_na=False)[["size"]]
    np.testing.assert_array_equal(TableFeatures().fit(frame).transform(frame), expected)


def test_hex_is_a_number():
    batch, _ = without_strays(read(with_sizes([*map(hex, SIZES), "0X1F", "-0x2", "17"])))
    assert batch.samples["size"].tolist() == [*SIZES, 31, -2, 17]


def test_none_stays_a_category_also_in_a_file_that_has_no_other():
    features = TableFeatures().fit(TRAINING)
    row = features.transform(read("size,entropy,mean,packer\n1,2,3,None\n", features).samples)[0]
    assert row[features.names.index("packer = none")] == 1


def test_a_category_is_the_same_from_a_file_and_from_python():
    text = "signed,x\nTRUE,1\nrevoked,2\nn/a,3\n"
    frames = [read(text).samples, pd.read_csv(io.StringIO(text), keep_default_na=False)]
    for frame in frames:
        features = TableFeatures().fit(frame)
        np.testing.assert_array_equal(*map(features.transform, frames))


@pytest.mark.parametrize("neighbour", ["", "10.137;3,57;1,5;upx\n", "10137;3.57;1.5;upx\n", "1,234,567;3;1;upx\n"])
@pytest.mark.parametrize(
    ("row", "values"),
    [
        ("20.821;5;2", [20821, 5, 2]),
        ("20,821;5;2", [20821, 5, 2]),
        ("20.000;5;2", [20000, 5, 2]),
        ("20821;5.125;2", [20821, 5.125, 2]),
        ("20821;5,125;2", [20821, 5.125, 2]),
        ("20821;5;2.125", [20821, 5, 2.125]),
    ],
)
def test_a_row_has_one_reading_or_a_message_whatever_its_neighbours(row, values, neighbour):
    batch = read(f"size;entropy;mean;packer\n{row};none\n{neighbour}", TableFeatures().fit(TRAINING))
    if batch.origins and batch.origins[0].row == 0:
        assert batch.samples.iloc[0, :3].tolist() == values
    else:
        assert neighbour
        assert "thousands separator" in batch.failures[0].reason


def test_what_the_model_cannot_tell_takes_the_files_own_decimal_mark():
    features, header = TableFeatures().fit(TRAINING), "size;entropy;mean;packer\n"
    assert "'2,125' may have" in read(header + "1;5;2,125;upx\n", features).failures[0].reason
    assert read(header + "1;5,5;2,125;upx\n", features).samples["mean"].tolist() == [2.125]
    assert read(header + "1;5.5;2,125;upx\n", features).samples["mean"].tolist() == [2125]


def test_a_models_column_is_a_feature_whatever_its_name():
    features = TableFeatures().fit(pd.DataFrame({"class": [1, 2], "x": [3, 4]}))
    assert read("Class,x\n5,6\n", features).samples.to_dict("list") == {"Class": [5], "x": [6]}


def test_training_says_how_it_read_the_columns():
    frame = TRAINING.assign(avclass="f", label=1, note=[f"n{size}" for size in SIZES], runs=["slow", *"1234"] * 6)
    frame.loc[:1, "entropy"] = None
    batch = read(frame.drop(columns="mean").to_csv(index=False))
    assert without_strays(batch)[1] == [
        "columns of numbers (2): size (10000 to 30300), entropy (3.2759 to 7)",
        "columns with gaps (1): entropy (2)",
        "columns of categories (2): packer (2 values), runs (5 values)",
        "columns left out, as text that differs in every row (1): note",
        "columns that describe the rows (2): avclass (family), label (no feature)",
    ]
