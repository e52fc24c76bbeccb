import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import mutual_info_score

from kinsift import OpenSetClassifier
from kinsift.features.behaviour import BehaviourTokens
from kinsift.openset.methods.random_projection import mutual_information, sparse_signs


def shared(first, second):
    """How many features each sample has, and how many both have."""
    rows = BehaviourTokens().transform([first, second])
    columns = np.split(rows.indices, rows.indptr[1:2])
    return *map(len, columns), len(np.intersect1d(*columns))


def test_mutual_information_is_scikit_learns():
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=80)
    present = rng.random((80, 12)) < np.linspace(0, 0.4, 12) * y[:, None]
    expected = [mutual_info_score(y, column) for column in present.T]
    assert mutual_information(sparse.csr_array(present), y) == pytest.approx(expected, abs=1e-9)


def test_the_projection_has_the_papers_distribution():
    values = sparse_signs(10_000, 500, 0).toarray()
    assert [np.mean(values == sign) for sign in (-1, 0, 1)] == pytest.approx([0.005, 0.99, 0.005], rel=0.03)


def test_a_trace_gives_trigrams_arguments_and_strings():
    assert shared(list("abcabc"), list("bcad")) == (3, 2, 1)
    assert shared(["a(x, y)", "b", "c"], ["a(x, z)", "b()", "c"]) == (3, 3, 2)
    assert shared(["a(x, y)", "b", "c"], ["a(y, x)", "b", "c"]) == (3, 3, 1)
    assert shared(['a("x, y")', "b", "c"], ["a", '"text"', "b", "c"]) == (2, 2, 1)
    assert shared([1, 2], []) == (2, 0, 0)
    with pytest.raises(ValueError, match="flat list"):
        shared([["a"]], "abc")


def test_programs_are_told_apart():
    compiled = pytest.importorskip("compiled", reason="needs ziglang to build programs")
    families = list(compiled.FAMILIES)[:3]
    paths = [compiled.program(family, release) for family in families for release in range(3)]
    model = OpenSetClassifier("random-projection", options={"steps": 30}).fit(paths, np.repeat(families, 3))
    assert isinstance(model.model_.featurizer, BehaviourTokens)
    assert list(model.predict_nearest([compiled.program(family, 3) for family in families])) == families


def test_the_telling_features_are_kept_out_of_a_million_in_little_memory():
    rng, y = np.random.default_rng(0), np.arange(400) % 4
    columns = np.column_stack([y[:, None] * 5 + np.arange(5), rng.integers(20, 1_000_000, (400, 200))])
    x = sparse.csr_array((np.ones(columns.size), (np.arange(400).repeat(205), columns.ravel())), (400, 1_000_000))
    model = OpenSetClassifier("random-projection", options={"steps": 30, "most_features": 20})
    model.fit(x[:8, :20], y[:8])  # so that imports are not counted
    tracemalloc.start()
    model.fit(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert list(model.model_.recognizer.kept) == list(range(20))
    assert list(model.predict_nearest(x)) == list(y)
    assert peak < 250e6
