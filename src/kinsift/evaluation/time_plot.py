"""An evaluation's figures over time, as a picture."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kinsift.evaluation.paper.plots import Figure

_TITLES = {
    "accuracy": "right answers",
    "auroc": "AUROC",
    "known_rejected": "known samples called unknown",
    "known_misnamed": "known samples misnamed",
    "unknown_named": "unknown samples named",
}


def time_curves(records: Sequence[Mapping[str, Any]]) -> Figure:
    """A panel for each figure of `Evaluation.by_period()`, with a line for each method."""
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    figure = Figure(figsize=(8, 10), layout="constrained")
    panels = figure.subplots(len(_TITLES), sharex=True)
    methods = list(dict.fromkeys(record["method"] for record in records))
    for ax, (name, title) in zip(panels, _TITLES.items(), strict=True):
        for method in methods:
            curve = [record for record in records if record["method"] == method and record[name] is not None]
            periods = np.array([record["period"] for record in curve], "datetime64[D]")
            ax.plot(periods, [record[name] for record in curve], marker="o", markersize=3)
        ax.set(title=title, ylim=(-0.03, 1.03))
        ax.grid(alpha=0.3)
    ticks = AutoDateLocator(minticks=2)
    panels[-1].xaxis.set(major_locator=ticks, major_formatter=ConciseDateFormatter(ticks))
    legend = figure.legend(panels[0].lines, methods, loc="outside upper center", ncols=min(len(methods), 4))
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure
