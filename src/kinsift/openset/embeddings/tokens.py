"""Vectors for tokens of any kind, from the company that they keep in sequences."""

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

from kinsift._util.importing import naming_extras
from kinsift._util.setting_types import (
    Count,
    CountOrZero,
    NonNegative,
    check_values,
)
from kinsift.errors import InputError
from kinsift.openset.encoders.batches import Batch, DenseRows, Stream
from kinsift.openset.recognizer import Run
from kinsift.openset.training.trainer import CPU, Update, adam, one_cycle, seeded, train

_LONGEST_SENTENCE = 10_000  # gensim drops the rest of a longer one


class TokenEmbedding(TransformerMixin, BaseEstimator, ABC):
    """Fits on sequences of text or whole numbers. `vectors_[i]` belongs to `tokens_[i]`, and those are sorted."""

    dimension: int
    window: int

    def fit(self, X: Iterable[Any], y: Any = None) -> Self:
        """Learn from a list of sequences, each a flat list of text or of whole numbers."""
        check_values(type(self), self.get_params())
        sequences = [sequence for sequence in map(_checked, X) if len(sequence)]
        if not sequences:
            raise InputError("there are no tokens to learn from")
        self.tokens_, numbers = np.unique(np.concatenate(sequences), return_inverse=True)
        ends = np.cumsum([len(sequence) for sequence in sequences])
        self.vectors_ = self._learn(np.split(numbers, ends[:-1]), len(self.tokens_))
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
    """Each token predicts those near it (Mikolov et al., "Distributed representations of words and phrases and their
    compositionality", 2013). It needs gensim. `fit` takes N token lists, and `transform` gives N x `dimension`.

    Parameters
    ----------
    dimension : the size of a vector.
    window : how many tokens on each side count as near.
    negative : from how many random tokens a near one is told.
    hierarchical : whether it is instead found in a Huffman tree.
    subsample : tokens with a higher share of the text than this are skipped at random. 0 keeps them all.
    epochs : passes over the sequences.
    random_state : the same sequences and seed give the same vectors.

    Attributes
    ----------
    tokens_, vectors_ : the V distinct tokens, sorted, and their V x `dimension` vectors.
    """

    def __init__(
        self,
        dimension: Count = 32,
        *,
        window: Count = 5,
        negative: Count = 5,
        hierarchical: bool = False,
        subsample: NonNegative = 1e-3,
        epochs: Count = 5,
        random_state: CountOrZero = 0,
    ) -> None:
        self.dimension, self.window, self.negative, self.hierarchical = dimension, window, negative, hierarchical
        self.subsample, self.epochs, self.random_state = subsample, epochs, random_state

    def _learn(self, sequences: list[np.ndarray], count: int) -> np.ndarray:
        with naming_extras():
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
    """Fits w_i . c_j + b_i + b_j to log X_ij, weighted by min(1, X_ij / 100)^0.75, where X counts co-occurrences
    (Pennington, Socher and Manning, "GloVe: Global vectors for word representation", 2014).

    A token's vector is w + c. The optimiser is Adam, where the paper has AdaGrad. `fit` takes N token lists, and
    `transform` gives N x `dimension`.

    Parameters
    ----------
    dimension : the size of a vector.
    window : up to how many steps apart two tokens co-occur.
    steps : of the optimiser.
    random_state : the same sequences and seed give the same vectors.

    Attributes
    ----------
    tokens_, vectors_ : the V distinct tokens, sorted, and their V x `dimension` vectors.
    """

    def __init__(
        self, dimension: Count = 32, *, window: Count = 5, steps: Count = 300, random_state: CountOrZero = 0
    ) -> None:
        self.dimension, self.window, self.steps, self.random_state = dimension, window, steps, random_state

    def _learn(self, sequences: list[np.ndarray], count: int) -> np.ndarray:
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
        raise InputError("each sequence must be a flat list of text or whole numbers, such as ['open', 'read']")
    return tokens
