"""The MMF paper's kinds of figure. Each function draws on `ax`, or on a new figure, and returns the axes.

`unknown` marks the samples of classes that were not trained on, which are pooled.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kinsift.errors import InputError

try:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.patches import Rectangle
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("figures need matplotlib: pip install 'kinsift[plots]'") from error

_MOST_CELLS_WITH_NUMBERS = 150
_MOST_LEGEND_ENTRIES = 12


def class_means_heatmap(embeddings: Any, labels: Any, unknown: Any, ax: Axes | None = None) -> Axes:
    """Each class's mean beside the unknown one's (green). Its largest magnitude is boxed red, its smallest yellow."""
    names, means, unknown_mean = _means(embeddings, labels, unknown)
    ax = _heatmap(np.vstack([means, unknown_mean]), [*names, "unknown"], ax)
    for column, magnitudes in enumerate(np.abs(means)):
        _box(ax, column, magnitudes.argmax(), 1, "red")
        _box(ax, column, magnitudes.argmin(), 1, "gold")
    _box(ax, len(means), 0, len(unknown_mean), "green")
    return ax


def unknown_means_heatmap(embeddings_of_unknown: Mapping[str, Any], ax: Axes | None = None) -> Axes:
    """The unknown class's mean under each of several methods."""
    means = np.array([np.asarray(each).mean(0) for each in embeddings_of_unknown.values()])
    return _heatmap(means, list(embeddings_of_unknown), ax)


def magnitude_scatter(embeddings: Any, labels: Any, unknown: Any, ax: Axes | None = None) -> Axes:
    """For each feature of each class's mean, its squared difference to the unknown mean against its magnitude."""
    names, means, unknown_mean = _means(embeddings, labels, unknown)
    ax = ax or _new_axes()
    points = [ax.scatter(np.abs(mean), (mean - unknown_mean) ** 2, s=18) for mean in means]
    _legend(ax, points, names)
    ax.set(xlabel="feature magnitude", ylabel="squared difference to the unknown mean")
    return ax


def score_histogram(novelty: Any, unknown: Any, threshold: float | None = None, ax: Axes | None = None) -> Axes:
    novelty, unknown, ax = np.asarray(novelty), np.asarray(unknown, bool), ax or _new_axes()
    bins = np.histogram_bin_edges(novelty, 50).tolist()
    ax.hist(novelty[~unknown], bins, alpha=0.6, label="known")
    ax.hist(novelty[unknown], bins, alpha=0.6, label="unknown")
    if threshold is not None:
        ax.axvline(threshold, color="black", linestyle="--", label="threshold")
    ax.set(xlabel="novelty score", ylabel="samples")
    ax.legend()
    return ax


def tsne_map(
    embeddings: Any,
    labels: Any,
    unknown: Any,
    ax: Axes | None = None,
    *,
    perplexity: float = 50,
    most: int = 1500,
    seed: int = 0,
) -> Axes:
    """A t-SNE map of at most `most` samples, with the unknown ones in black."""
    from sklearn.manifold import TSNE

    rows = np.random.default_rng(seed).permutation(len(embeddings))[:most]
    labels, unknown, ax = np.asarray(labels)[rows], np.asarray(unknown, bool)[rows], ax or _new_axes()
    tsne = TSNE(perplexity=min(perplexity, (len(rows) - 1) / 3), max_iter=500, random_state=seed)
    x, y = tsne.fit_transform(np.asarray(embeddings)[rows]).T
    names = np.unique(labels[~unknown])
    points = [ax.scatter(x[members], y[members], s=6) for members in ~unknown & (labels == names[:, None])]
    points.append(ax.scatter(x[unknown], y[unknown], s=6, color="black", marker="x", linewidths=0.5))
    _legend(ax, points, [*names, "unknown"])
    ax.set(xticks=[], yticks=[])
    return ax


def _means(embeddings: Any, labels: Any, unknown: Any) -> tuple[list[Any], np.ndarray, np.ndarray]:
    embeddings, labels, unknown = np.asarray(embeddings), np.asarray(labels), np.asarray(unknown, bool)
    if unknown.all() or not unknown.any():
        raise InputError("this figure needs both known and unknown samples")
    names = list(np.unique(labels[~unknown]))
    means = np.array([embeddings[~unknown & (labels == name)].mean(0) for name in names])
    return names, means, embeddings[unknown].mean(0)


def _new_axes() -> Axes:
    return Figure(figsize=(5, 4), layout="constrained").subplots()


def _heatmap(means: np.ndarray, names: Sequence[Any], ax: Axes | None) -> Axes:
    ax, limit = ax or _new_axes(), 1.5 * np.abs(means).max()  # pale enough for boxes to show
    ax.imshow(means.T, cmap="coolwarm", vmin=-limit, vmax=limit, aspect="auto")
    ax.set_xticks(range(len(names)), list(map(_text, names)), rotation=45, ha="right")
    ax.set_ylabel("feature")
    if means.size <= _MOST_CELLS_WITH_NUMBERS:
        ax.set_yticks(range(means.shape[1]), [f"Z{feature + 1}" for feature in range(means.shape[1])])
        for (column, row), value in np.ndenumerate(means):
            ax.text(column, row, f"{value:.{2 if abs(value) < 10 else 0}f}", ha="center", va="center", fontsize=7)
    return ax


def _box(ax: Axes, column: int, row: int, height: int, colour: str) -> None:
    ax.add_patch(Rectangle((column - 0.47, row - 0.47), 0.94, height - 0.06, fill=False, edgecolor=colour, linewidth=2))


def _legend(ax: Axes, handles: Sequence[Any], names: Sequence[Any]) -> None:
    if len(names) <= _MOST_LEGEND_ENTRIES:
        ax.legend(handles, list(map(_text, names)), fontsize=7)


def _text(name: Any) -> str:
    return str(name)[:24].replace("$", r"\$")  # matplotlib reads text between dollars as a formula
