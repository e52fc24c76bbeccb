"""Classifying the nodes of one graph."""

import numpy as np
import pandas as pd
import pytest
from running import records
from scipy import sparse
from sklearn.metrics import roc_auc_score

from kinsift.api.nodes import NodeClassifier
from kinsift.inputs.formats.node_edges import read_node_edges

pytest.importorskip("torch_geometric", reason="the graph encoders are an extra")

TRUTH = np.arange(200) % 4  # the last class has no labels
LABELLED = (np.arange(200) < 60) & (TRUTH < 3)
Y = np.where(LABELLED, TRUTH, -1)


def communities(seed):
    """Half of the nodes have no features, so only their neighbours tell their class."""
    rng = np.random.default_rng(seed)
    edges = sparse.csr_array(rng.random((200, 200)) < np.where(TRUTH[:, None] == TRUTH, 0.1, 0.002))
    words = (np.arange(40) // 10 == TRUTH[:, None]) & (rng.random((200, 40)) < 0.4)
    return edges, (words & (rng.random((200, 1)) < 0.5)).astype(int)


@pytest.mark.parametrize(("encoder", "loss"), [("gcn", None), ("graphsage", None), ("jknet", "ce+mmf")])
def test_neighbours_name_a_node_and_an_unlabelled_class_is_novel(encoder, loss, tmp_path):
    graph, other = communities(0), communities(1)
    model = NodeClassifier(encoder, loss=loss, options={"steps": 25}).fit(graph, Y)
    for tested in (graph, other):
        assert np.mean((model.predict_nearest(tested) == TRUTH)[~LABELLED & (TRUTH < 3)]) > 0.9
    assert roc_auc_score(TRUTH == 3, model.novelty_score(graph)) > 0.85
    assert np.mean(model.predict(graph)[TRUTH < 3] == -1) < 0.25 < np.mean(model.predict(graph)[TRUTH == 3] == -1)
    model.save(tmp_path / "model")
    assert np.array_equal(NodeClassifier.load(tmp_path / "model").predict(graph), model.predict(graph))


def test_structure_alone_tells_hubs_from_leaves():
    leaves = np.arange(20, 200)
    graph = sparse.csr_array((np.ones(180), (leaves % 20, leaves)), (200, 200))
    truth = np.where(np.arange(200) < 20, "hub", "leaf")
    y = [label if 10 <= node < 30 else None for node, label in enumerate(truth)]
    assert (NodeClassifier("graphsage", options={"steps": 20}).fit(graph, y).predict_nearest(graph) == truth).all()


def test_unfit_input_is_refused():
    graph = communities(0)
    with pytest.raises(ValueError, match="200 nodes, but there are 3 labels"):
        NodeClassifier().fit(graph, [0, 1, 2])
    with pytest.raises(ValueError, match="need a label"):
        NodeClassifier().fit(graph, [None] * 200)
    with pytest.raises(ValueError, match="0 features, not 40"):
        NodeClassifier(options={"steps": 1}).fit(graph, Y).predict(graph[0])


@pytest.mark.parametrize(
    "text", ["a b\nb 007\n", 'Links\r\nFrom;To\r\n\r\n"a";"b"\r\nb;007;2.5\r\n', "\ufeff# note\na\tb\nb,007"]
)
def test_edges_are_read_however_they_were_saved(text, tmp_path):
    (tmp_path / "edges").write_text(text, encoding="utf-8")
    assert read_node_edges(tmp_path / "edges", ["007", "a", "b"]).toarray().tolist() == [
        [0, 0, 0],
        [0, 0, 1],
        [1, 0, 0],
    ]
    with pytest.raises(ValueError, match="node '007', which the table lacks"):
        read_node_edges(tmp_path / "edges", ["a", "b"])


def test_the_command_gives_every_node_a_verdict(tmp_path):
    edges, features = communities(0)
    table = pd.DataFrame(features).add_prefix("word")
    table.assign(id=range(200), family=[f"f{y}" if y >= 0 else "" for y in Y]).to_csv(
        tmp_path / "nodes.csv", index=False
    )
    np.savetxt(tmp_path / "edges.txt", np.transpose(edges.nonzero()), "%d")
    lines = records("nodes", tmp_path / "nodes.csv", tmp_path / "edges.txt", "--option", "steps=25")
    assert [line["id"] for line in lines] == list(map(str, range(200)))
    right = np.array([line["nearest"] == f"f{label}" for line, label in zip(lines, TRUTH, strict=True)])
    assert right[TRUTH < 3].mean() > 0.9
