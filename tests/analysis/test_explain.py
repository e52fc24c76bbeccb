from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from compiled import build, family_source
from running import kinsift, records
from scipy import sparse
from sklearn.linear_model import Ridge
from torch import nn
from toy_samples import take, toy

import kinsift as library
from kinsift.analysis.explain.lime import lime_weights, submodular_pick, variant_masks
from kinsift.analysis.explain.saliency import feedback_saliency
from kinsift.features.tables import TableFeatures
from kinsift.kinds import kind_named
from kinsift.kinds.kind import Probe


def names_by_address(family, release):
    import lief

    binary = lief.parse(str(build(family_source(family, release), "elf64", "-O2", strip=False)))
    return {symbol.value: symbol.name for symbol in binary.symtab_symbols if symbol.is_function}


def test_matched_functions_have_the_same_name_in_both_symbol_tables(world):
    (line,) = records("explain", world / "model", build(family_source("alder", 3), "elf64", "-O2"), "--top", 30)
    nearest = Path(line["neighbours"][0]["id"])
    assert (line["family"], nearest.name) == ("alder", "alder-1.elf64")
    ours, theirs = names_by_address("alder", 3), names_by_address("alder", 1)
    functions = [item for item in line["evidence"] if item["kind"] == "function"]
    assert len(functions) > 15
    assert all(ours[item["address"]] == theirs[item["known_address"]] for item in functions)
    strings = [item["text"] for item in line["evidence"] if item["kind"] == "string"]
    assert strings
    assert all(text in family_source("alder", 1) for text in strings)
    assert line["neighbourhood"][0]["text"] == hex(functions[0]["address"])


def test_an_unknown_shows_what_is_new(world):
    (line,) = records("explain", world / "model", world / "unseen" / "elm" / "elm-0.elf64")
    strings = [item["text"] for item in line["new"] if item["kind"] == "string"]
    assert len(strings) == 8
    assert all(text in family_source("elm") for text in strings)
    assert "string" in kinsift("explain", world / "model", line["id"], "--format", "csv").stdout


def test_lime_recovers_a_linear_function():
    truth = np.array([3, 0, -2, 0.5])
    masks = variant_masks(4, 2000, np.random.default_rng(0))
    assert lime_weights(masks, masks @ truth) == pytest.approx(truth, abs=0.05)


def test_limes_fit_is_scikit_learns_ridge():
    rng = np.random.default_rng(0)
    masks, outcomes = variant_masks(8, 32, rng), rng.random(32)
    ridge = Ridge().fit(masks, outcomes, np.exp(-(1 - masks.mean(axis=1)) / 0.75**2))
    assert lime_weights(masks, outcomes) == pytest.approx(ridge.coef_)


def test_sparse_rows_have_the_variants_of_dense_ones():
    rng = np.random.default_rng(0)
    rows = (rng.random((9, 80)) * (rng.random((9, 80)) < 0.3)).astype(np.float32)
    featurizer, masks = TableFeatures().fit(rows), variant_masks(48, 20, rng)
    probes = (Probe(featurizer, None, x[:1], x[1:], np.random.default_rng(1)) for x in (rows, sparse.csr_array(rows)))
    dense, packed = (kind_named("table").parts(probe) for probe in probes)
    assert dense.names == packed.names
    np.testing.assert_array_equal(variants := dense.vectors(masks), packed.vectors(masks).toarray())
    removed = [int(name[1:]) for name, is_kept in zip(dense.names, masks[1], strict=True) if not is_kept]
    np.testing.assert_array_equal(np.delete(variants[1], removed), np.delete(rows[0], removed))
    assert (rows[1:, removed] == variants[1, removed]).all(axis=1).any()


def test_submodular_pick_skips_what_is_covered():
    assert submodular_pick([{"a": 1}, {"a": 1, "b": 1}, {"b": 1}, {"c": 0.1}], 3) == [1, 3]


def test_feedback_closes_the_gate_of_a_neuron_that_speaks_against_the_class():
    net = nn.Sequential(nn.Flatten(), nn.Linear(2, 2, bias=False), nn.ReLU(inplace=True))
    net[1].weight.data = torch.tensor([[1.0, 0.5], [0.0, 1.0]])
    # The plain gradient is (1, -0.5). Without the second neuron it is (1, 0.5).
    found = feedback_saliency(net, torch.ones(1, 1, 1, 2), torch.zeros(1, 1, 1, 2), np.array([1.0, -1.0]))
    assert found.tolist() == [[1, 0.5]]


def test_a_table_is_explained_by_its_familys_columns_alone_or_in_a_batch():
    data = toy("table")
    train, test = (pd.DataFrame(x, columns=[f"c{n}" for n in range(24)]) for x in (data.x, data.test))
    model = library.OpenSetClassifier().fit(train, data.y)
    known, unknown = model.explain(test.iloc[[10, 40]], top=3)
    assert {item.text.split()[0] for item in known.evidence} == {"c3", "c4", "c5"}
    assert {each.family for each in known.neighbours} == {"class1"}
    assert unknown.verdict.verdict == "unknown"
    assert model.explain(test.iloc[[40]], top=3)[0].new == unknown.new != []
    assert [each.verdict.family for each in model.explain(test.iloc[:20:3], pick=1)] == ["class0", "class1"]


def test_a_trace_is_explained_by_its_familys_calls():
    data = toy("sequence")
    (found,) = library.OpenSetClassifier().fit(data.x, data.y).explain(take(data.test, [10]), top=2)
    assert {item.text for item in found.evidence} < {"call3", "call4", "call5"}


def test_a_graph_has_evidence():
    data = toy("graph")
    (found,) = library.OpenSetClassifier().fit(data.x, data.y).explain(take(data.test, [20]), top=1)
    assert "3 out" in (found.evidence + found.new)[0].text


@pytest.mark.parametrize("encoder", ["cnn", None])
def test_saliency_lies_on_the_mark_that_tells_the_class(tmp_path, encoder):
    rng, y = np.random.default_rng(0), np.arange(120) % 4
    images = rng.integers(0, 30, (120, 18, 18)).astype(np.uint8)
    for image, label in zip(images, y, strict=True):
        image[2 + 9 * (label // 2) :, 2 + 9 * (label % 2) :][:5, :5] = 255
    library.OpenSetClassifier(encoder=encoder, options={"steps": 60}).fit(images, y).save(tmp_path / "m")
    np.savez(tmp_path / "x.npz", images=images[:1])
    (line,) = records("explain", tmp_path / "m", tmp_path / "x.npz", "--pictures", tmp_path / "maps")
    saliency = np.array(line["saliency"])
    assert saliency[2:7, 2:7].sum() > 0.7 * saliency.sum()
    assert len(list(tmp_path.glob("maps/*.png"))) == 1
