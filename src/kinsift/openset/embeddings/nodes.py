"""Vectors for the nodes of one graph, from its edges alone."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
import torch
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn
from torch.nn.functional import dropout, logsigmoid, mse_loss

from kinsift._util.adjacency import checked_adjacency
from kinsift._util.setting_types import (
    Count,
    CountOrZero,
    Share,
    check_values,
)
from kinsift.errors import InputError
from kinsift.openset.encoders.batches import Batch, DenseRows, Stream
from kinsift.openset.recognizer import Run
from kinsift.openset.training.trainer import CPU, Update, adam, one_cycle, seeded, train

MOST_DNGR_NODES = 16_384


class NodeEmbedding(TransformerMixin, BaseEstimator, ABC):
    """Fits on an adjacency matrix with non-negative weights. Edges count both ways."""

    dimension: int
    steps: int
    random_state: int

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from an N x N adjacency matrix, dense or sparse."""
        check_values(type(self), self.get_params())
        edges = checked_adjacency(X)
        if not edges.nnz or edges.data.min() < 0:
            raise InputError("the graph needs at least one edge, and no negative weights")
        with seeded(self.random_state, CPU):
            self.embedding_ = self._learn(edges.maximum(edges.T))
        self.n_features_in_ = edges.shape[0]
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """The learned vector of each node."""
        return self.fit(X).embedding_

    def transform(self, X: Any) -> np.ndarray:
        """Place new nodes, given as rows of edges to the fitted ones, at the weighted mean of their neighbours."""
        check_is_fitted(self)
        if np.ndim(X) != 2 or np.shape(X)[1] != self.n_features_in_:
            raise InputError(f"expected a column for each of the {self.n_features_in_} fitted nodes, not {np.shape(X)}")
        return normalize(sparse.csr_array(X, dtype=np.float32), "l1") @ self.embedding_

    @abstractmethod
    def _learn(self, edges: sparse.csr_array) -> np.ndarray: ...

    def _descend(self, update: Update, stream: Stream) -> None:
        train([update], [stream], self.steps, Run(device="cpu"), task=type(self).__name__, schedule=one_cycle)


class LINE(NodeEmbedding):
    """Tang et al., "LINE: Large-scale information network embedding", 2015.

    `fit_transform` takes an N x N adjacency matrix and gives N x `dimension`. `transform` takes M x N new edges.

    Parameters
    ----------
    dimension : the size of a vector.
    order : "first" draws linked nodes together, and "second" those with like neighbours. "both" gives each half.
    negative : the weight, for each edge, of nodes drawn at random by degree^0.75.
    sparse_degree : as in the paper, a node with fewer edges also gets its neighbours' neighbours.
    steps : of the optimiser, for each order.
    random_state : the same graph and seed give the same vectors.

    Attributes
    ----------
    embedding_ : the N x `dimension` vectors of the fitted nodes.
    """

    def __init__(
        self,
        dimension: Count = 128,
        *,
        order: Literal["first", "second", "both"] = "both",
        negative: Count = 5,
        sparse_degree: CountOrZero = 10,
        steps: Count = 300,
        random_state: CountOrZero = 0,
    ) -> None:
        self.dimension, self.order, self.negative, self.sparse_degree = dimension, order, negative, sparse_degree
        self.steps, self.random_state = steps, random_state

    def _learn(self, edges: sparse.csr_array) -> np.ndarray:
        first = {"first": self.dimension, "second": 0, "both": self.dimension // 2}[self.order]
        parts = [(first, False), (self.dimension - first, True)]
        return np.hstack([normalize(self._order(edges, size, second)) for size, second in parts if size])

    def _order(self, edges: sparse.csr_array, size: int, second: bool) -> np.ndarray:
        nodes, walk = edges.shape[0], _Walk(edges)
        vertices = nn.Parameter(torch.randn(nodes, size) / size)
        contexts = nn.Parameter(torch.zeros(nodes, size)) if second else vertices
        noise = torch.tensor(edges.sum(1) ** 0.75, dtype=torch.float64).cumsum(0)
        is_sparse = torch.tensor(np.diff(edges.indptr) < self.sparse_degree)
        count, shared = max(256, 2 * nodes), 64

        def loss(_: Batch) -> Tensor:
            sources, targets = walk.edges(count)
            further = is_sparse[sources] & (torch.rand(count) < 0.5)
            targets = torch.where(further, walk.step(targets), targets)
            u = vertices.index_select(0, sources)
            # The edges of a batch share their negatives, which makes one matrix product of them.
            negatives = torch.searchsorted(noise, torch.rand(shared, dtype=torch.float64) * noise[-1])
            apart = logsigmoid(-u @ contexts.index_select(0, negatives).T).mean()
            return -logsigmoid((u * contexts.index_select(0, targets)).sum(1)).mean() - self.negative * apart

        optimizer = adam([vertices, contexts] if second else [vertices], 0.02)
        self._descend(Update(loss, [optimizer]), Stream(DenseRows(np.zeros(1), CPU)))
        return vertices.detach().numpy()


class _Walk:
    """Draws edges in proportion to their weights."""

    def __init__(self, edges: sparse.csr_array) -> None:
        self._sources, self._targets = (torch.tensor(ends).long() for ends in edges.tocoo().coords)
        self._totals = torch.tensor(np.concatenate([[0], np.cumsum(edges.data, dtype=np.float64)]))
        self._bounds = self._totals[edges.indptr]

    def edges(self, count: int) -> tuple[Tensor, Tensor]:
        drawn = self._between(self._totals[0].expand(count), self._totals[-1])
        return self._sources[drawn], self._targets[drawn]

    def step(self, nodes: Tensor) -> Tensor:
        return self._targets[self._between(self._bounds[nodes], self._bounds[nodes + 1])]

    def _between(self, low: Tensor, high: Tensor) -> Tensor:
        return torch.searchsorted(self._totals[1:-1], low.lerp(high, torch.rand_like(low)), right=True)


class DNGR(NodeEmbedding):
    """Random surfing, PPMI, then a stacked denoising autoencoder trained layer by layer (Cao, Lu and Xu, "Deep neural
    networks for learning graph representations", 2016).

    `fit_transform` takes an N x N adjacency matrix and gives N x `dimension`. `transform` takes M x N new edges.

    Parameters
    ----------
    dimension : the size of a vector.
    hidden : the widths of the layers before the last.
    length : how many steps the surfer takes.
    stay : the chance that the surfer goes on, and does not return to the start.
    noise : the share of the autoencoder's inputs that are set to zero.
    steps : of the optimiser, for each layer.
    random_state : the same graph and seed give the same vectors.

    Attributes
    ----------
    embedding_ : the N x `dimension` vectors of the fitted nodes.
    """

    def __init__(
        self,
        dimension: Count = 128,
        *,
        hidden: Sequence[Count] = (256,),
        length: Count = 10,
        stay: Share = 0.98,
        noise: Share = 0.2,
        steps: Count = 200,
        random_state: CountOrZero = 0,
    ) -> None:
        self.dimension, self.hidden, self.length, self.stay, self.noise = dimension, hidden, length, stay, noise
        self.steps, self.random_state = steps, random_state

    def _learn(self, edges: sparse.csr_array) -> np.ndarray:
        if edges.shape[0] > MOST_DNGR_NODES:
            raise InputError(f"DNGR holds a number for each pair of nodes: past {MOST_DNGR_NODES:,} nodes, use LINE")
        codes = normalize(ppmi(random_surfing(edges, self.length, self.stay)), copy=False)
        for width in (*self.hidden, self.dimension):
            codes = self._layer(codes, width)
        return codes

    def _layer(self, inputs: np.ndarray, width: int) -> np.ndarray:
        inputs /= inputs.std() or 1
        encode, decode = nn.Sequential(nn.Linear(inputs.shape[1], width), nn.Tanh()), nn.Linear(width, inputs.shape[1])

        def loss(batch: Batch) -> Tensor:
            return mse_loss(decode(encode(dropout(batch.x, self.noise))), batch.x)

        optimizer = adam([*encode.parameters(), *decode.parameters()], 1e-3)
        self._descend(Update(loss, [optimizer]), Stream(DenseRows(inputs, CPU), batch_size=128))
        with torch.no_grad():
            return encode(torch.from_numpy(inputs)).numpy()


def random_surfing(edges: sparse.csr_array, length: int, stay: float) -> np.ndarray:
    """Row i is the sum of p_1 to p_length, where p_k = stay * p_(k-1) T + (1 - stay) * p_0, and p_0 is node i."""
    moves = (stay * normalize(edges, "l1").T).tocsr()
    places = np.eye(edges.shape[0], dtype=np.float32)  # a column for each start
    total = np.zeros_like(places)
    for _ in range(length):
        places = moves @ places
        places.flat[:: len(places) + 1] += 1 - stay
        total += places
    return np.ascontiguousarray(total.T)


def ppmi(counts: np.ndarray) -> np.ndarray:
    """max(0, log(P(i, j) / (P(i) P(j)))), in place."""
    rows, columns = counts.sum(1, keepdims=True), counts.sum(0)
    counts *= rows.sum() / np.where(rows, rows, 1)
    counts /= np.where(columns, columns, 1)
    return np.log(np.maximum(counts, 1, out=counts), out=counts)
