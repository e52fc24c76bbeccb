import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from running import kinsift
from sklearn.datasets import make_blobs

from kinsift import OpenSetClassifier, load
from kinsift._util import large_arrays
from kinsift.inputs import spool
from kinsift.inputs.batches import ReadOptions, read_training
from kinsift.model.recipe import Recipe
from kinsift.model.train import read_training_files

X, Y = make_blobs([300, 200, 6], 8, shuffle=False, random_state=0)


def trained(rows):
    return OpenSetClassifier(options={"max_rows": 80, "trees": 20}).fit(X[rows], Y[rows])


def test_the_largest_families_are_cut_to_the_same_rows_in_any_order():
    model, reversed_model = trained(np.arange(len(Y))), trained(np.arange(len(Y))[::-1])
    assert list(np.bincount(model.model_.references.labels)) == [47, 47, 6]
    assert np.array_equal(model.predict_nearest(X), Y)
    assert np.array_equal(model.model_.references.digests, reversed_model.model_.references.digests)


def test_copies_do_not_crowd_out_distinct_rows():
    references = trained(np.tile(np.arange(len(Y)), 30)).model_.references
    assert len(set(references.digests[references.labels == 0])) == np.sum(references.labels == 0) == 33


def test_enrolled_rows_are_all_kept():
    model = trained(np.flatnonzero(Y < 2))
    model.enroll(X[Y == 2], 2)
    assert list(np.bincount(model.model_.references.labels)) == [50, 50, 6]


def save(path, rows):
    ids, families, codes = rows.astype(str), Y[rows].astype(str), np.abs(X[rows] * 9).astype(int)
    if path.suffix == ".csv":
        pd.DataFrame(X[rows]).add_prefix("c").assign(id=ids, family=families).to_csv(path, index=False)
    elif path.suffix == ".jsonl":
        lines = zip(ids, families, codes.tolist(), strict=True)
        path.write_text("".join(json.dumps({"id": i, "family": f, "calls": c}) + "\n" for i, f, c in lines))
    elif "graphs" in path.name:
        edges = {"src": codes[:, :4].ravel() % 7, "dst": codes[:, 4:].ravel() % 7}
        np.savez(path, **edges, edge_offsets=4 * np.arange(len(rows) + 1), id=ids, family=families)
    else:
        np.savez(path, X=X[rows], id=ids, family=families)


@pytest.mark.parametrize("name", ["rows.csv", "rows.npz", "traces.jsonl", "graphs.npz"])
def test_the_command_keeps_the_same_samples_however_they_are_ordered_or_split_into_files(tmp_path, name):
    kept = []
    for files in (1, 3):
        (folder := tmp_path / str(files)).mkdir()
        for number, rows in enumerate(np.array_split(np.random.default_rng(files).permutation(len(Y)), files)):
            save(folder / f"{number}-{name}", rows)
        said = kinsift("train", folder, "-o", tmp_path / "m", "--option", "max_rows=80", "--option", "trees=9").stderr
        assert "406 samples of the largest families were left out" in said
        references = load(tmp_path / "m").model_.references
        assert references.labels.tolist() == [str(Y[int(id)]) for id in references.ids]
        assert np.unique(references.labels, return_counts=True)[1].tolist() == [47, 47, 6]
        kept.append(references.digests.tolist() if "graphs" in name else sorted(references.ids))
    assert kept[0] == kept[1]


def test_samples_that_are_left_out_are_never_all_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(large_arrays, "MOST_BYTES_IN_MEMORY", 1 << 20)
    rng = np.random.default_rng(0)
    for number in range(100):
        np.savez(tmp_path / f"{number}.npz", X=rng.random((32, 4096)), family=np.arange(32) % 2)
    monkeypatch.setattr("kinsift.inputs.file_reader._FILES_AHEAD", 2)
    recipe = Recipe(options={"max_rows": 80})
    read_training_files(sorted(tmp_path.iterdir())[:8], ReadOptions(jobs=1), recipe)  # for its imports
    tracemalloc.start()
    try:
        batch = read_training_files([tmp_path], ReadOptions(jobs=1), recipe).batch
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert batch.samples.shape == (100, 4096)
    assert peak < 30 << 20  # of 100 MiB


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_temporary_folder_is_named_as_the_cause(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "SpooledTemporaryFile", lambda _: Path("/dev/full").open("wb"))  # noqa: SIM115
    save(tmp_path / "rows.npz", np.arange(9))
    with pytest.raises(ValueError, match=r"No space left.*TMPDIR"):
        read_training_files([tmp_path], ReadOptions(), Recipe())
    assert len(read_training([tmp_path], ReadOptions())[0].origins) == 9  # with nothing to choose, nothing is put aside


def test_the_command_and_fit_keep_the_same_rows(tmp_path):
    x = np.random.default_rng(0).normal(size=(300, 6))
    y = np.repeat(["a", "b", "c"], [200, 90, 10])
    np.savez(tmp_path / "rows.npz", X=x, family=y)
    kinsift("train", tmp_path / "rows.npz", "-o", tmp_path / "m", "--option", "max_rows=80", "--option", "trees=5")
    fitted = OpenSetClassifier(options={"max_rows": 80, "trees": 5}).fit(x, y).model_.references
    assert len(fitted) == 100
    np.testing.assert_array_equal(load(tmp_path / "m").model_.references.x, fitted.x)
