import gzip
import io
import random

import numpy as np
import pandas as pd
import pytest
from input_files import TABLE, workbook, written
from scipy import sparse

from kinsift.inputs.batches import join_batches, read_training
from kinsift.inputs.formats import text_tables
from kinsift.inputs.labels.dates import with_iso_dates
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.table_columns import without_stray_text
from kinsift.inputs.walk import File
from kinsift.samples import Origin

FEATURES = {
    "size": [12345, 1234567, 880, 45000],
    "entropy": [6.25, 0.5, 7.125, -1.75],
    "packer": ["upx", "none", "upx", "aspack"],
}
HEADER, *ROWS = TABLE.splitlines(keepends=True)
CELLS = [HEADER.strip().split(","), *pd.read_csv(io.StringIO(TABLE)).to_numpy().tolist()]
GERMAN = TABLE.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", TABLE),
        ("t.CSV", TABLE.encode("utf-8-sig")),
        ("t.txt", TABLE.replace(",", "\t").replace("\n", "\r\n").encode("utf-16")),
        ("t.csv", TABLE.replace("\n", "\r")),
        ("t.csv.gz", gzip.compress(TABLE.encode())),
        ("t.csv", "sep=;\n" + GERMAN),
        ("t.csv", GERMAN.replace("12345;", "12.345;").replace("1234567", "1.234.567").replace("45000", "45.000")),
        ("t.csv", TABLE.replace("12345,", '"12,345",').replace("1234567", '"1,234,567"')),
        ("t.csv", "Samples of March,,,,,\nExported,2024-04-01,,,,\n\n" + TABLE),
        ("t.csv", HEADER + "\n,,,,,\n".join(ROWS) + "  \n# the end\n"),
        ("t.csv", HEADER + "".join(ROWS[:2]) + HEADER + "".join(ROWS[2:])),
        ("t.csv", TABLE.replace("id,family,date", " ID ,Label,Date").replace(",", ", ").replace("\n", ",\n")),
        ("t.csv", pd.read_csv(io.StringIO(TABLE)).to_csv()),
        ("t.csv", HEADER + ",,,bytes,bits per byte,\n" + "".join(ROWS)),
        ("t.csv", HEADER + ",,,-,-,\n" + "".join(ROWS)),
        ("t.csv", HEADER + "[text],[text],[day],[B],[bit],[text]\n" + "".join(ROWS)),
        ("t.csv", f"```csv\n{TABLE}```\n"),
        ("t.parquet", written(pd.read_csv(io.StringIO(TABLE)).set_axis([3, 1, 4, 9]).to_parquet)),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_a_table_saved_another_way_reads_the_same(read, name, content):
    batch = read(name, content)
    assert (batch.samples.to_dict("list"), batch.failures) == (FEATURES, [])
    assert [(o.id, o.family, o.date) for o in batch.origins] == [tuple(row.split(",")[:3]) for row in ROWS]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (b"bad,Emotet,2024-01-01,1", "4 cells, not 6"),
        (b"bad,Emotet,2024-01-01,1,2,x,y", "7 cells, not 6"),
        (b'bad,"Emotet,2024-01-01,1,2,x', "2 cells, not 6"),
        (b"bad,Emotet,2024-01-01,1,inf,x", "'entropy' holds infinity"),
        (b"bad,Emotet,2024-01-01,1,about 2,x", "'entropy' holds numbers, but here 'about 2'"),
    ],
)
def test_a_bad_row_costs_only_itself(read, row, reason):
    batch = without_stray_text(read("t.csv", (HEADER + ROWS[0]).encode() + row + b"\n" + "".join(ROWS[1:]).encode()))
    assert batch.samples.to_dict("list") == FEATURES
    assert batch.samples.entropy.dtype == float
    assert [(failure.origin.id, reason in failure.reason) for failure in batch.failures] == [("bad", True)]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("id;a\nx;1,234\ny;5\n", "'1,234' may have a decimal comma"),
        ("id,a,A\nx,1,2\n", "two columns are called 'a'"),
        ("id,family\nx,y\n", "--labels"),
        ("id,a\n", "no samples"),
    ],
)
def test_a_table_that_cannot_be_read_names_the_cause(read, content, reason):
    assert reason in read("t.csv", content).failures[0].reason


@pytest.mark.parametrize("bare", [False, True])
def test_a_workbook_gives_the_sheets_that_share_the_tables_header(read, bare):
    data = workbook([["Notes"], ["on the samples"]], CELLS[:3], [["March"], [], CELLS[0], *CELLS[3:]], bare=bare)
    assert (
        read("t.xlsx", data).samples.to_dict("list")
        == read("t.xlsx", data, "table").samples.to_dict("list")
        == FEATURES
    )


def test_windows_1252_keeps_its_letters_however_late_the_first(read):
    batch = read("t.csv", ("family,größe\n" + "a,1\n" * 3000 + "Zéus €,2\n").encode("cp1252"))
    assert (batch.origins[-1].family, list(batch.samples), batch.failures) == ("Zéus €", ["größe"], [])


@pytest.mark.parametrize(
    ("header", "last"),
    [
        ("id,family,a,b", "Total,,60,7"),
        ("id,family,a,b", "Grand Total:,,,7"),
        ("id,family,a,b", ",TOTAL,60,7"),
        ("id,family,a,b", "Average,,15,1.75"),
        ("id,family,a,b", ",,60,7"),
        ("id,family,a,b", "Celkem,,60,7"),
        ("a,b", "Total,7"),
        ("a,b", "60,7"),
    ],
)
def test_a_row_of_totals_is_no_sample(read, header, last):
    rows = ["p,f,10,1", "q,f,20,2", "r,g,25,3", "s,g,5,1"]
    rows = rows if "id" in header else [row[4:] for row in rows]
    batch = without_stray_text(read("t.csv", "\n".join([header, *rows, last])))
    assert batch.samples.to_dict("list") == {"a": [10, 20, 25, 5], "b": [1, 2, 3, 1]}
    assert ["totals" in failure.reason for failure in batch.failures] == [True]


@pytest.mark.parametrize(
    "content",
    [
        "id,family,a\np,f,1\nq,f,2\nTotal,g,9\n",
        "id,a\np,1\nq,2\nsum,9\n",
        "rating,a\nGood,1\nPoor,2\nAverage,9\n",
        "a,b\n1,0\n0,1\n1,1\n",
        "packer,a\nupx,\nupx,2\nnone,9\n",
        "a,b\nNA,NA\n1,2\n3,9\n",
    ],
)
def test_samples_are_not_taken_for_totals_or_units(read, content):
    batch = read("t.csv", content)
    assert (len(batch.origins), batch.failures) == (3, [])


def test_addresses_do_not_set_the_decimal_mark(read):
    batch = read("t.csv", "ip,e\n10.100.200.123,5.123\n8.8.8.8,4.500\n1.1.1.1,7.250\n")
    assert batch.samples.e.tolist() == [5.123, 4.5, 7.25]


def test_gaps_flags_and_a_family_called_none(read):
    batch = read("t.csv", "family,dup_group,a,b\nNone,7,N/A,TRUE\nx,,2,false\n")
    np.testing.assert_array_equal(batch.samples, [[np.nan, 1], [2, 0]])
    assert [(o.id[-7:], o.family, o.group) for o in batch.origins] == [("t.csv#1", "None", "7"), ("t.csv#2", "x", None)]


def test_a_table_without_a_header_keeps_its_first_row(read):
    assert read("t.csv", "5,1.5\n2,3\n").samples.to_dict("list") == {"x0": [5, 2], "x1": [1.5, 3]}
    assert len(read("t.csv", "0x5,None,1\n2,3,4\n").origins) == 2


@pytest.mark.parametrize("seed", range(10))
def test_random_tables_read_back_whatever_the_block_size(seed, monkeypatch):
    chance = random.Random(seed)
    words = ["a", "b c", 'say "x"', "x,y;z", "two\nlines", "é"]
    frame = pd.DataFrame(
        {"id": f"r{row}", "n": chance.randrange(9999) / 8 + 0.0625, "text": chance.choice(words)} for row in range(400)
    )
    separator, decimal = chance.choice([",.", ";,", "\t.", "|."])
    data = frame.to_csv(index=False, sep=separator, decimal=decimal).encode()
    monkeypatch.setattr(text_tables, "BLOCK_BYTES", chance.choice([200, 1000]))
    batch = join_batches(list(text_tables.read_text_table(File("t", data, len(data)), ReadOptions())))
    assert batch.samples.to_dict("list") == frame.drop(columns="id").to_dict("list")
    assert [origin.id for origin in batch.origins] == list(frame.id)


def test_tables_are_merged_by_column_name(tmp_path):
    for name, content in {
        "a.csv": "family,p,q\nx,1,2\n",
        "b.csv": "Q,P,family\n4,3,y\n",
        "c.csv": "family,r\nz,1\n",
    }.items():
        (tmp_path / name).write_text(content)
    batch, notes = read_training([tmp_path], ReadOptions(jobs=1))
    assert batch.samples.to_dict("list") == {"p": [1, 3], "q": [2, 4]}
    assert "c.csv): has other columns" in notes[0]


def test_parquet_vectors_become_columns(read):
    batch = read("t.parquet", written(pd.DataFrame({"label": [1.0, None], "e": [[1, 2], [3, 4]]}).to_parquet))
    assert batch.samples.to_dict("list") == {"e[0]": [1, 3], "e[1]": [2, 4]}
    assert [origin.family for origin in batch.origins] == ["1", None]


def test_numpy_files(read):
    def npz(**arrays):
        return read("a.npz", written(lambda file: np.savez(file, **arrays)))

    batch = npz(X=[[1, 2], [np.inf, 4], [5, 6]], y=[0, 1, 2], ids=["p", "q", "r"])
    assert (batch.kind, batch.samples.tolist()) == ("table", [[1, 2], [5, 6]])
    assert [(o.id, o.family) for o in batch.origins] == [("p", "0"), ("r", "2")]
    assert npz(images=np.zeros((2, 4, 4))).kind == "image"
    assert npz(b=np.ones((2, 2, 2)), a=np.zeros((2, 1)), names=["x"]).samples.tolist() == [[0, 1, 1, 1, 1]] * 2
    assert (
        npz(src=[0, 1, 0], dst=[1, 2, 0], edge_offsets=[0, 2, 3]).samples[0].toarray().tolist()
        == np.eye(3, k=1).tolist()
    )
    assert "unsafe" in npz(X=np.array([[{}]])).failures[0].reason
    assert "2 samples" in npz(X=np.eye(2), y=[1]).failures[0].reason
    assert npz(data=[1.0], indices=[99], indptr=[0, 1], format="csr", shape=[1, 2]).failures


@pytest.mark.parametrize("format", ["csr", "csc", "coo"])
def test_sparse_matrices_stay_sparse(read, format):
    matrix = sparse.random_array((5, 7), density=0.3, rng=0, format=format)
    found = read("s.npz", written(lambda file: sparse.save_npz(file, matrix))).samples
    np.testing.assert_array_equal(found.toarray(), matrix.toarray())


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["03/02/2024", "28/03/2024"], ["2024-02-03", "2024-03-28"]),
        (["02/03/2024", "03/28/2024"], ["2024-02-03", "2024-03-28"]),
        (["03.02.2024", "3 Feb 2024", "2024/02/03", "45325", "1706918400"], ["2024-02-03"] * 5),
        (["2020-01-02 03:04:05+02:00", "2018-03"], ["2020-01-02T01:04:05", "2018-03-01"]),
        (["03/02/2024", "2024-01-01"], [None, None]),
        (["soon", "2024-01-01"], [None, "2024-01-01"]),
    ],
)
def test_dates(written, expected):
    origins, notes = with_iso_dates([Origin("", date=date) for date in written])
    assert [origin.date for origin in origins] == expected
    assert bool(notes) == (None in expected)
