"""Vectors for opcodes, API calls or any other tokens, from the company that they keep in sequences."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
import torch
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from kinsift._util.checks import needing_extra, positive
from kinsift.errors import InputError, SettingError
from kinsift.openset.encoders.batches import Batch, DenseRows, Stream
from kinsift.openset.recognizer import Run
from kinsift.openset.training.trainer import Update, adam, one_cycle, seeded, train

CPU = torch.device("cpu")
_LONGEST_SENTENCE = 10_000  # gensim drops the rest of a longer one


class TokenEmbedding(TransformerMixin, BaseEstimator, ABC):
    """Fits on sequences of text or whole numbers. `vectors_[i]` belongs to `tokens_[i]`, and those are sorted."""

    dimension: int
    window: int

    def fit(self, X: Iterable[Any], y: Any = None) -> Self:
        positive(dimension=self.dimension, window=self.window)
        sequences = [sequence for sequence in map(_checked, X) if len(sequence)]
        if not sequences:
            raise InputError("there are no tokens to learn from")
        self.tokens_, numbers = np.unique(np.concatenate(sequences), return_inverse=True)
        self.vectors_ = self._learn(np.split(numbers, np.cumsum(list(map(len, sequences)))[:-1]), len(self.tokens_))
        return self

    def transform(self, X: Iterable[Any]) -> np.ndarray:
        """The mean vector of each sequence's known tokens, or zeros if it has none."""
        check_is_fitted(self)
        means = []
        for sequence in map(_checked, X):
            known = np.searchsorted(self.tokens_, sequence[np.isin(sequence, self.tokens_)])
            means.append(np.bincount(known, minlength=len(self.tokens_)) @ self.vectors_ / max(len(known), 1))
        return np.array(means, np.float32).reshape(-1, self.dimension)

    @abstractmethod
    def _learn(self, sequences: list[np.ndarray], count: int) -> np.ndarray:
        """A vector for each of the tokens, which are numbered from 0 to `count`."""


class SkipGram(TokenEmbedding):
    """Each token predicts those within `window` of it (Mikolov et al. 2013).

    It is told from `negative` random tokens or, with `hierarchical`, found in a Huffman tree. Tokens more frequent
    than `subsample` are skipped at random; 0 keeps them all.
    """

    def __init__(
        self,
        dimension: int = 32,
        *,
        window: int = 5,
        negative: int = 5,
        hierarchical: bool = False,
        subsample: float = 1e-3,
        epochs: int = 5,
        random_state: int = 0,
    ) -> None:
        self.dimension, self.window, self.negative, self.hierarchical = dimension, window, negative, hierarchical
        self.subsample, self.epochs, self.random_state = subsample, epochs, random_state

    def _learn(self, sequences: list[np.ndarray], count: int) -> np.ndarray:
        positive(negative=self.negative, epochs=self.epochs)
        with needing_extra("skip-gram needs gensim"):
            from gensim.models import Word2Vec

        names = np.arange(count).astype(str).astype(object)
        model = Word2Vec(
            [names[piece].tolist() for piece in _pieces(sequences)],
            sg=1,
            vector_size=self.dimension,
            window=self.window,
            hs=int(self.hierarchical and count > 1),  # a tree needs two leaves
            negative=0 if self.hierarchical and count > 1 else self.negative,
            sample=self.subsample,
            epochs=self.epochs,
            min_count=1,
            workers=1,  # several would race, and give other vectors each time
            seed=self.random_state,
        )
        return model.wv[names.tolist()]


class GloVe(TokenEmbedding):
    """Fits w_i . c_j + b_i + b_j to log X_ij, weighted by min(1, X_ij / 100)^0.75 (Pennington et al. 2014).

    A token's vector is w + c. The optimiser is Adam, where the paper has AdaGrad.
    """

    def __init__(self, dimension: int = 32, *, window: int = 5, steps: int = 300, random_state: int = 0) -> None:
        self.dimension, self.window, self.steps, self.random_state = dimension, window, steps, random_state

    def _learn(self, sequences: list[np.ndarray], count: int) -> np.ndarray:
        positive(steps=self.steps)
        pairs = cooccurrences(sequences, count, self.window).tocoo()
        first, second = torch.tensor(pairs.row), torch.tensor(pairs.col)
        with seeded(self.random_state, CPU):
            # The last column is the bias.
            words, contexts = (nn.Parameter(torch.randn(count, self.dimension + 1) * 0.1) for _ in range(2))

            def loss(batch: Batch) -> Tensor:
                w, c = words.index_select(0, first[batch.rows]), contexts.index_select(0, second[batch.rows])
                errors = (w * c)[:, :-1].sum(1) + w[:, -1] + c[:, -1] - batch.x.log()
                return ((batch.x / 100).clamp(max=1) ** 0.75 * errors.square()).mean()

            if pairs.nnz:
                stream = Stream(DenseRows(pairs.data, CPU), batch_size=max(4096, pairs.nnz // 20))
                update = Update(loss, [adam([words, contexts], 0.05)])
                train([update], [stream], self.steps, Run(device="cpu"), task="GloVe", schedule=one_cycle)
        return (words + contexts)[:, :-1].detach().numpy()


def cooccurrences(sequences: Sequence[np.ndarray], count: int, window: int) -> sparse.csr_array:
    """Symmetric: two tokens `d` steps apart in one sequence add 1 / d."""
    tokens, owners = np.concatenate(sequences), np.repeat(np.arange(len(sequences)), list(map(len, sequences)))
    total = sparse.csr_array((count, count))
    for distance in range(1, window + 1):
        within = owners[:-distance] == owners[distance:]
        ends = tokens[:-distance][within], tokens[distance:][within]
        total += sparse.csr_array((np.full(len(ends[0]), 1 / distance), ends), (count, count))
    return total + total.T


def standardised(vectors: np.ndarray) -> np.ndarray:
    """Centred, and as large as standard normal ones, which is what a network's layers expect."""
    centred = vectors - vectors.mean(0)
    return (centred / (centred.std() or 1)).astype(np.float32)


def _pieces(sequences: list[np.ndarray]) -> Iterator[np.ndarray]:
    return (s[start : start + _LONGEST_SENTENCE] for s in sequences for start in range(0, len(s), _LONGEST_SENTENCE))


def _checked(sequence: Any) -> np.ndarray:
    tokens = np.asarray(sequence)
    if tokens.ndim != 1 or (len(tokens) and tokens.dtype.kind not in "iuU"):
        raise SettingError("each sequence must be a flat list of text or whole numbers, such as ['open', 'read']")
    return tokens


TOKEN_EMBEDDINGS: dict[str, type[SkipGram | GloVe]] = {"skip-gram": SkipGram, "glove": GloVe}
