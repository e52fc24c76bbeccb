"""The chance of each family, for samples that are taken to be of a known one."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.special import log_softmax, softmax

from kinsift.model.model import Judgement, Model
from kinsift.openset.recognizer import Vectors

_LEAST_SUPPORT = 1e-3  # of the greatest, so that no family is ruled out
_LEAST_DOUBT = 1e-6
_SHARPNESSES = 2.0 ** np.arange(7)
_ROWS_FOR_SHARPNESS = 1000


def family_probabilities(model: Model, judgement: Judgement) -> np.ndarray:
    """Samples x families. The nearest family has the confidence, and the others share the rest by their support."""
    rows, nearest = np.arange(len(judgement.nearest)), judgement.nearest
    if len(model.families) == 1:
        return np.ones((len(rows), 1))
    support = _support(model, judgement.x).clip(0)
    support += _LEAST_SUPPORT * support.max(axis=1, keepdims=True) + 1e-30
    uncalibrated = support[rows, nearest] / support.sum(axis=1)
    confidence = np.where(np.isnan(judgement.confidence), uncalibrated, judgement.confidence)

    support[rows, nearest] = 0
    shares = support / support.sum(axis=1, keepdims=True)
    # The nearest family stays the likeliest: confidence > (1 - confidence) * the greatest share.
    even = shares.max(axis=1) / (1 + shares.max(axis=1))
    confidence = confidence.clip(even + _LEAST_DOUBT, 1 - _LEAST_DOUBT)
    probabilities = shares * (1 - confidence)[:, None]
    probabilities[rows, nearest] = confidence
    return probabilities


def _support(model: Model, x: Vectors) -> np.ndarray:
    by_class = model.recognizer.class_support(x)
    if by_class is None:
        return _closeness_to_means(model, x)
    return by_class if model.renumbering is None else by_class[:, np.argsort(model.renumbering)]


def _closeness_to_means(model: Model, x: Vectors) -> np.ndarray:
    """A softmax of the squared distances to the families' mean embeddings, as sharp as fits the model's samples."""
    from sklearn.metrics import euclidean_distances

    y = np.searchsorted(model.families, model.references.labels)
    references = model.recognizer.embed(model.references.x)
    averaging = sparse.csr_array((1 / np.bincount(y)[y], (y, np.arange(len(y)))))
    means = averaging @ references
    spread = ((references * references).sum() - np.bincount(y) @ (means * means).sum(axis=1)) / len(y)

    def logits(embeddings: Vectors) -> np.ndarray:
        return -euclidean_distances(embeddings.astype(np.float64), means, squared=True) / max(spread, 1e-12)

    # The spread is summed over all dimensions, so the more there are, the flatter the plain softmax.
    own_logits, own_classes = logits(references[:_ROWS_FOR_SHARPNESS]), y[:_ROWS_FOR_SHARPNESS]
    own_places = np.arange(len(own_classes)), own_classes
    sharpness = max(_SHARPNESSES, key=lambda factor: log_softmax(factor * own_logits, axis=1)[own_places].sum())
    return softmax(sharpness * logits(model.recognizer.embed(x)), axis=1)
