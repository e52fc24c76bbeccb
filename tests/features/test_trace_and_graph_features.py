import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from toy_samples import toy

from kinsift import OpenSetClassifier
from kinsift._util.adjacency import named_graph
from kinsift.features.graphs import GraphFeatures
from kinsift.features.sequences import SequenceFeatures


def graph(size, edges):
    return sparse.csr_array((np.ones(len(edges)), tuple(np.transpose(edges))), shape=(size, size))


def test_traces_agree_with_scikit_learns_tf_idf():
    traces = toy("sequence").x
    peer = TfidfVectorizer(ngram_range=(1, 3), sublinear_tf=True)
    expected = peer.fit_transform(map(" ".join, traces))
    features = SequenceFeatures().fit(traces)
    columns = [features.names.index(run) for run in peer.get_feature_names_out()]
    assert abs(features.transform(traces)[:, columns] - expected).max() < 1e-6


def test_new_tokens_lie_away_from_training_and_apart_from_each_other():
    features = SequenceFeatures().fit([list("abc"), list("abd")])
    rows = features.transform([list("abc"), list("xyz"), list("xyzx"), list("pqr")]).toarray()
    assert rows[1] @ rows[0] == rows[1] @ rows[3] == 0
    assert rows[1] @ rows[2] > 0.7


def test_the_letter_case_of_calls_makes_no_difference():
    features = SequenceFeatures().fit([["NtClose", "a"]])
    rows = features.transform([["NtClose", "a"], ["ntclose", "a"], ["NtClose", "A"]]).toarray()
    assert (rows == rows[0]).all(axis=1).tolist() == [True, True, False]


def test_empty_short_numeric_and_very_long_traces():
    features = SequenceFeatures().fit([[], [1], [1, 2] * 500_000])
    assert set(features.runs) == {"1", "2", "1 2", "2 1", "1 2 1", "2 1 2"}
    rows = features.transform([[], ["1"], np.array([1]), (1, 2)]).toarray()
    assert (rows != 0).sum(axis=1).tolist() == [0, 1, 1, 3]
    assert np.array_equal(rows[1], rows[2])
    assert SequenceFeatures().fit([[]]).transform([["a"]]).nnz == 1


@pytest.mark.parametrize("traces", [["open read"], [["open", None]], [[1.5]], [[{"api": "open"}]], [np.eye(2)]])
def test_what_is_no_trace_is_refused(traces):
    with pytest.raises(ValueError, match="tokens"):
        SequenceFeatures().fit(traces)


def test_a_worked_graph():
    fork = graph(3, [(0, 1), (0, 2)])
    features = GraphFeatures(depth=0).fit([fork])
    row = dict(zip(features.names, features.transform([fork]).toarray()[0], strict=True))
    twice = 1 + np.log(2)
    expected = {"nodes with 0 edges in and 2 out": 1, "nodes with 1 edges in and 0 out": twice}
    expected["edges from out-degree 2 to 0"] = twice
    length = np.linalg.norm(list(expected.values()))
    assert {name: value * length for name, value in row.items() if value} == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_node_numbers_weights_and_formats_make_no_difference(seed):
    rng = np.random.default_rng(seed)
    adjacency = sparse.random_array((60, 60), density=0.04, rng=rng, format="csr")
    order = rng.permutation(60)
    forms = [adjacency, adjacency[order][:, order], (adjacency > 0).tocoo(), adjacency.toarray(), adjacency.T]
    rows = GraphFeatures().fit([adjacency]).transform(forms).toarray()
    assert (rows[:4] == rows[0]).all()
    assert (rows[4] != rows[0]).any()


def test_subtrees_part_graphs_whose_degrees_agree():
    paths = [graph(8, [(n, n + 1) for n in range(7) if n != cut]) for cut in (2, 3)]  # of 3 and 5 nodes, of 4 and 4
    shallow, deep = (GraphFeatures(depth).fit(paths).transform(paths).toarray() for depth in (0, 3))
    assert np.array_equal(*shallow)
    assert not np.array_equal(*deep)


def test_graphs_without_nodes_or_edges():
    graphs = [sparse.csr_array((0, 0)), sparse.csr_array((4, 4))]
    assert np.linalg.norm(GraphFeatures().fit(graphs).transform(graphs).toarray(), axis=1) == pytest.approx([0, 1])


def star(*callees):
    return named_graph(graph(len(callees) + 1, [(0, n + 1) for n in range(len(callees))]), ["main", *callees])


def test_names_part_graphs_of_one_shape_but_addresses_do_not():
    training = [star("send", "recv", "sub_401000"), star("fopen", "fread", "sub_402000")] * 2
    features = GraphFeatures().fit(training)
    queries = [star("FUN_00409abc", "RECV", "send"), star("kill", "fork", "7")]
    net, files, rebuilt, new = features.transform(training[:2] + queries).toarray()
    assert rebuilt == pytest.approx(net)
    assert max(net @ files, net @ new) < 0.7
    assert len(features.names) == len(net)
    assert net[features.names.index("node send")] > 0


def test_names_that_never_recur_weigh_little():
    graphs = [named_graph(star(*"abc"), [f"x{n}_{m}" for m in range(4)]) for n in range(100)]
    first, second = GraphFeatures().fit(graphs).transform(graphs[:2]).toarray()
    assert first @ second > 0.99


def test_a_model_tells_call_graphs_by_the_apis_that_they_end_in():
    rng = np.random.default_rng(0)

    def calling(family):
        sample = star(*(f"Api{family}{n}" for n in rng.choice(9, 6, replace=False)))
        return sparse.csr_array(sample), sample.node_names

    model = OpenSetClassifier().fit([calling(family) for family in "ab" * 20], list("ab" * 20))
    found = model.predict([calling(family) for family in "abc" * 10]).reshape(10, 3)
    assert ((found == ["a", "b", "unknown"]).sum(axis=0) >= [8, 8, 10]).all()


def test_a_lone_small_graph_does_not_name_one_that_ends_in_another_api():
    def graph(sources, targets):
        count = max(*sources, *targets) + 1
        return sparse.csr_array((np.ones(len(sources)), (sources, targets)), (count, count))

    def wrapper(api):
        return graph([0, 1], [1, 2]), ["main", "wrap", api]

    trees = [graph(np.arange(1, size) // 2, np.arange(1, size)) for size in range(60, 70)]
    hubs = [graph(np.arange(3, size), np.arange(3, size) % 3) for size in range(60, 70)]
    model = OpenSetClassifier().fit([*trees, *hubs, wrapper("CreateFileW")], [*"t" * 10, *"h" * 10, "wrapper"])
    assert model.predict([wrapper("CreateFileW"), wrapper("connect")]).tolist() == ["wrapper", "unknown"]


def test_the_default_counts_pairs_of_names_arguments_and_opening_calls():
    traces = [["Open(a.txt, 1)", "Read", "Open(b.txt, 1)"], ["Open", "Read", "Open"]]
    features = SequenceFeatures(longest=2, openings=(1,), arguments=True).fit(traces)
    rows = features.transform(traces)
    counted = [{features.names[column] for column in rows[[row]].indices} for row in range(2)]
    assert counted[1] == {"Open", "Read", "Open Read", "Read Open", "Open among the first 1"}
    assert counted[0] - counted[1] == {"Open 0 a.txt", "Open 0 b.txt", "Open 1 1"}
