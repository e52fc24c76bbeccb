"""Packing, sampling and layers against values worked out independently."""

from typing import get_args

import numpy as np
import pytest
import torch
from scipy import sparse

from kinsift.features.packed.traces import novel_calls
from kinsift.model.references import stack_rows
from kinsift.openset.encoders.attention import AttentionName, build_attention
from kinsift.openset.encoders.decoder import TraceDecoder
from kinsift.openset.encoders.graph_batches import Linked, sampled, sampled_around
from kinsift.openset.encoders.recurrent import GRUEncoder
from kinsift.openset.encoders.registry import build_encoder
from kinsift.openset.numerics import ragged
from kinsift.openset.numerics.ragged import Graph, pack_graphs, pack_traces, unpack_graphs, unpack_traces
from kinsift.openset.recognizer import Run
from kinsift.openset.training.next_calls import pretrain

CPU = torch.device("cpu")


def random_graph(nodes, width, seed):
    rng = np.random.default_rng(seed)
    edges = (rng.random((nodes, nodes)) < 0.15) & ~np.eye(nodes, dtype=bool)
    return Graph.of((edges, rng.integers(-1, 2, (nodes, width))))


def test_packed_rows_survive_slicing_and_stacking():
    graphs = [random_graph(nodes, width, nodes) for nodes, width in [(0, 0), (1, 2), (9, 0), (30, 3)]]
    x = stack_rows([pack_graphs(graphs[:2]), pack_graphs(graphs[2:])])[np.arange(4)[::-1]]
    for graph, back in zip(graphs[::-1], unpack_graphs(x), strict=True):
        assert np.array_equal(back.edges.toarray(), graph.edges.toarray())
        assert np.array_equal(back.features, graph.features)
    traces = [[3, 1, 3], [], [4000]]
    assert [trace.tolist() for trace in unpack_traces(pack_traces(map(np.array, traces)))] == traces


def test_a_graph_past_the_limit_keeps_its_best_connected_nodes():
    nodes = ragged.MOST_NODES + 10
    edges = sparse.csr_array(([1, 1], ([nodes - 1, nodes - 2], [nodes - 2, nodes - 1])), (nodes, nodes))
    [graph] = unpack_graphs(pack_graphs([Graph.of((edges, np.arange(nodes)[:, None]))]))
    assert graph.edges.shape[0] == ragged.MOST_NODES
    assert graph.features[graph.edges.indices, 0].tolist() == [nodes - 1, nodes - 2]


@pytest.mark.parametrize("seed", range(5))
def test_condensing_keeps_every_run_of_three(seed):
    rng = np.random.default_rng(seed)
    trace = np.concatenate([np.tile(rng.integers(9, size=rng.integers(1, 6)), 200) for _ in range(8)])
    short = trace[novel_calls(trace, 3, 16)]
    assert set(zip(trace, trace[1:], trace[2:], strict=False)) <= set(zip(short, short[1:], short[2:], strict=False))
    assert len(short) < len(trace) / 10


def test_sampled_neighbours_are_distinct_and_equally_likely():
    torch.manual_seed(0)
    links = sparse.csr_array(np.tile([[1] * 7, [0, 1, 0, 1, 0, 0, 0]], (2000, 1)))
    drawn = sampled(links, 3).astype(int).toarray()
    assert (drawn[::2].sum(1) == 3).all()
    assert drawn[::2].mean(0) == pytest.approx([3 / 7] * 7, abs=0.04)
    assert (drawn[1::2] == [0, 1, 0, 1, 0, 0, 0]).all()


@pytest.mark.parametrize("name", ["gcn", "graphsage"])
def test_a_layer_and_its_gradient_match_pytorch_geometric(name):
    layers = pytest.importorskip("torch_geometric.nn", reason="the graph encoders are an extra")
    graph, encoder = random_graph(20, 0, 0), build_encoder(name, (0,), 4, hidden=5).eval()
    ours, theirs = encoder.convolutions[0], {"gcn": layers.GCNConv, "graphsage": layers.SAGEConv}[name](5, 5)
    theirs.load_state_dict(ours.state_dict())
    x, mix = torch.randn(20, 5, requires_grad=True), torch.randn(20, 5)
    got = ours(x, encoder.rows(pack_graphs([graph]), CPU).take(torch.tensor([0])).adjacency)
    expected = theirs(x, torch.tensor(np.array((graph.edges + graph.edges.T).nonzero())).long())
    torch.testing.assert_close(got, expected)
    torch.testing.assert_close(*(torch.autograd.grad((out * mix).sum(), x) for out in (got, expected)))


def test_a_neighbourhood_sampled_in_full_gives_the_whole_graphs_answer():
    pytest.importorskip("torch_geometric", reason="the graph encoders are an extra")
    graph, nodes, rows = random_graph(40, 3, 1), np.array([7, 30, 2]), torch.arange(3)
    encoder = build_encoder("graphsage", (3,), 4, readout=None, neighbours=40)
    part = encoder(encoder.node_rows(graph, nodes, CPU).take(rows))
    torch.testing.assert_close(part, encoder(encoder.eval().node_rows(graph, nodes, CPU).take(rows)))
    assert len(sampled_around(Linked.of(graph, False, [1]), nodes[:1], 2, 2)[0].roles) <= 1 + 2 + 4


@torch.no_grad()
def test_attention_scores_follow_their_formulas():
    query, states, present = torch.randn(1, 4), torch.randn(1, 30, 4), (torch.arange(30) < 29)[None]
    additive, general, local = (build_attention(name, 4, reach=8) for name in ("additive", "global", "local"))
    scores = [each(query, each.keys(states), present)[0] for each in (additive, general, local)]
    q, h = query[0], states[0, 14]
    inner = additive.of_query.weight @ q + additive.of_query.bias + additive.of_state.weight @ h
    torch.testing.assert_close(scores[0][14], additive.weigh.weight[0] @ inner.tanh())
    torch.testing.assert_close(scores[1][14], h @ general.of_query.weight @ q)
    centre = 28 * float(local.place(query))
    torch.testing.assert_close(scores[2][14], h @ local.of_query.weight @ q - (14 - centre) ** 2 / (2 * 4**2))
    assert scores[2].isfinite().tolist() == [abs(step - centre) <= 8 and step < 29 for step in range(30)]
    assert all(each[29] == -torch.inf for each in scores)


@pytest.mark.parametrize("attention", get_args(AttentionName))
def test_the_decoder_learns_what_only_the_encoder_can_tell_it(attention):
    torch.manual_seed(0)
    decoder = TraceDecoder(GRUEncoder((5,), hidden=16, token_size=8, attention=attention))
    pretrain(decoder, [np.full(200, token, np.int32) for token in range(1, 5)], 25, Run(device="cpu"))
    source = torch.arange(1, 5)[:, None].expand(4, 32)
    assert decoder(source, source[:, :1]) < np.log(4) / 2
