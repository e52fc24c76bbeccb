"""Token and node vectors."""

import numpy as np
import pytest
from compiled import program
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics.pairwise import cosine_similarity

from kinsift.embeddings import DNGR, LINE, GloVe, SkipGram
from kinsift.features.packed.programs import CallGraphs, co_call_graph
from kinsift.openset.embeddings.nodes import ppmi, random_surfing
from kinsift.openset.embeddings.tokens import cooccurrences
from kinsift.programs.read import read_program


def neighbours_agree(vectors, groups):
    similarities = cosine_similarity(vectors - vectors.mean(0))
    np.fill_diagonal(similarities, -1)
    return np.mean(groups[similarities.argmax(1)] == groups)


def test_cooccurrences_fall_with_distance_and_stay_within_a_sequence():
    counts = cooccurrences([np.array([0, 1, 2, 0]), np.array([3])], 4, window=2)
    assert counts.toarray().tolist() == [[0, 1.5, 1.5, 0], [1.5, 0, 1, 0], [1.5, 1, 0, 0], [0, 0, 0, 0]]


def test_surfing_and_ppmi_on_worked_examples():
    path = sparse.csr_array(np.array([[0, 1, 0], [1, 0, 1], [0, 1, 0]], np.float32))
    # From node 0: p1 = (.5, .5, 0) and p2 = (.625, .25, .125).
    assert random_surfing(path, 2, 0.5)[0] == pytest.approx([1.125, 0.75, 0.125])
    assert ppmi(np.array([[3.0, 1], [0, 4]])) == pytest.approx(np.log([[2, 1], [1, 1.6]]))


@pytest.mark.parametrize(
    "model", [SkipGram(8, subsample=0), SkipGram(8, hierarchical=True, subsample=0.01), GloVe(8, steps=100)], ids=str
)
def test_tokens_that_keep_company_lie_together(model):
    pytest.importorskip("gensim", reason="skip-gram is an extra")
    rng = np.random.default_rng(0)
    sequences = [[f"{topic}{n}" for n in rng.integers(5, size=20)] for topic in "abc" * 60]
    model.fit(sequences)
    assert neighbours_agree(model.vectors_, np.array([token[0] for token in model.tokens_])) == 1
    assert np.array_equal(clone(model).fit(sequences).vectors_, model.vectors_)
    means = model.transform([["a0", "stranger", "a1"], []])
    assert means == pytest.approx(np.array([model.vectors_[:2].mean(0), np.zeros(8)]), abs=1e-6)
    assert clone(model).fit([[7]]).vectors_.shape == (1, 8)


@pytest.mark.parametrize(
    "model", [*(LINE(8, order=o) for o in ("first", "second", "both")), DNGR(8, hidden=[16], steps=80)], ids=str
)
def test_nodes_of_one_community_lie_together(model):
    groups = np.arange(61) // 20  # the last node has no edges
    chance = np.where(groups[:, None] == groups, 0.5, 0.01) * (groups < 3) * (groups[:, None] < 3)
    graph = sparse.csr_array(np.triu(np.random.default_rng(0).random((61, 61)) < chance, 1))
    vectors = model.fit_transform(graph)
    assert vectors.shape == (61, 8)
    assert np.isfinite(vectors).all()
    assert neighbours_agree(vectors[:60], groups[:60]) > 0.95
    assert np.array_equal(clone(model).fit_transform(graph), vectors)
    assert model.transform(np.eye(61)[[3]] + 3 * np.eye(61)[[9]])[0] == pytest.approx(
        (vectors[3] + 3 * vectors[9]) / 4, abs=1e-6
    )


def test_only_the_second_order_joins_nodes_that_share_neighbours_but_no_edge():
    sides = np.arange(20) // 10
    graph = sides[:, None] != sides
    similarities = cosine_similarity(LINE(8, order="second", sparse_degree=0).fit_transform(graph))
    assert similarities[~graph].min() > similarities[graph].max()


@pytest.mark.parametrize(
    ("model", "graph", "message"),
    [
        (LINE(), np.ones((2, 3)), "square"),
        (LINE(), np.zeros((3, 3)), "at least one edge"),
        (LINE(order="third"), np.ones((3, 3)), "order must be one of"),
        (DNGR(), -np.ones((3, 3)), "negative"),
        (DNGR(), sparse.eye_array(20_000), "use LINE"),
    ],
)
def test_unfit_graphs_are_refused(model, graph, message):
    with pytest.raises(ValueError, match=message):
        model.fit(graph)


def test_the_co_call_graph_counts_functions():
    apis, graph = co_call_graph([np.array(calls, np.uint64) for calls in ([5, 7, 5], [7, 5, 9], [4, 4])])
    assert apis.tolist() == [5, 7, 9]
    assert np.expm1(graph.toarray()) == pytest.approx(np.array([[0, 2, 1], [2, 0, 1], [1, 1, 0]]))


@pytest.mark.parametrize(("opcodes", "apis"), [("hashed", "hashed"), ("glove", "dngr")])
def test_a_call_graph_has_the_programs_calls_and_mean_opcode_vectors(opcodes, apis):
    programs = [read_program(program(family).read_bytes()) for family in ("alpha", "beta")]
    options = {} if apis == "hashed" else {"steps": 5}
    features = CallGraphs(opcodes, apis, token_size=8, vector_options=options).fit(programs)
    first, graph = programs[0], features.graph(programs[0])
    functions, longest = len(first.addresses), np.diff(first.bounds).argmax()
    calls = {*map(tuple, first.calls), *((caller, functions + api) for caller, api in first.import_calls)}
    assert set(zip(*graph.edges.nonzero(), strict=True)) == calls
    own = features.opcode_vectors.of(first.opcodes[first.bounds[longest] : first.bounds[longest + 1]])
    assert graph.features[longest, 1:9] == pytest.approx(own.mean(0), abs=1e-4)
    assert (len(features.api_vectors.tokens) > 0) == (apis != "hashed")
    assert (features.transform(programs) != features.fit(programs[::-1]).transform(programs)).nnz == 0
