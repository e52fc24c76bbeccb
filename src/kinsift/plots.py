"""The MMF paper's figures, for any embeddings and scores, and an evaluation's curves over time. Needs matplotlib."""

from kinsift.evaluation.paper.plots import (
    class_means_heatmap,
    magnitude_scatter,
    score_histogram,
    tsne_map,
    unknown_means_heatmap,
)
from kinsift.evaluation.time_plot import time_curves

__all__ = [
    "class_means_heatmap",
    "magnitude_scatter",
    "score_histogram",
    "time_curves",
    "tsne_map",
    "unknown_means_heatmap",
]
