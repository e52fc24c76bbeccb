"""An experiment's tables as CSV files, and its tables and figures as one page."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable, Iterator, Sequence
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kinsift._util.atomic import replacing
from kinsift._util.progress import Progress, silent
from kinsift.evaluation.paper import plots
from kinsift.evaluation.paper.results import METRICS, SIGNIFICANCE, Results

TABLE_FILES = {"auc": ["auroc", "auc_at_10_fpr"], "f1": ["f1_known", "f1_unknown", "f1_overall"], "timing": ["seconds"]}
_PANELS_PER_ROW = 4
_HEADINGS = {"gain_low": "95% from", "gain_high": "to", "p_holm": "Holm"}
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; margin: 2em auto; max-width: 75em; padding: 0 1em }
table { border-collapse: collapse; display: inline-table; margin: 0 2em 1.5em 0; font-variant-numeric: tabular-nums }
caption { font-weight: 600; text-align: left } td, th { padding: .15em .6em; text-align: right }
th:first-child { text-align: left } thead { border-bottom: 1px solid } img { max-width: 100% }
.higher { background: #d9f0d3 } .lower { background: #fbd9d3 }
.caveat { border-left: 4px solid #d80; padding: .3em 1em }
"""


def write_report(results: Results, progress: Progress = silent) -> Path:
    """Write auc.csv, f1.csv, timing.csv, runs.csv and report.html into the results' folder, and return the last."""
    tables, budget = {metric: results.table(metric) for metric in METRICS}, results.about["budget"]
    for name, metrics in TABLE_FILES.items():
        table = pd.concat({metric: tables[metric] for metric in metrics}, names=["metric"]).assign(budget=budget)
        table["published_comparable"] = results.about["comparable"]
        _write(results.folder / f"{name}.csv", table.to_csv(float_format="%.6g"))
    _write(results.folder / "runs.csv", results.runs.drop(columns="known").assign(budget=budget).to_csv(index=False))

    title = escape(f"The MMF experiment on {results.about['name']} ({budget} budget)")
    known = results.runs.groupby("split").known.first()
    page = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; """
        """style-src 'unsafe-inline'">""",
        f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1>",
        *(f'<p class="caveat">{escape(note)}</p>' for note in results.caveats()),
        f"<p>{len(results.runs)} runs on {escape(', '.join(results.runs.device.unique()))}. "
        f"{results.about['samples']} samples of {results.about['classes']} classes, of which these are known:</p><ol>",
        *(f"<li>{escape(', '.join(names))}</li>" for names in known),
        f"</ol><h2>Tables</h2><p>Each extension is set against its plain loss by a t-test on runs paired by split and "
        f"seed. Coloured rows have p &lt; {SIGNIFICANCE}. Holm's p allows for the number of extensions. The area at "
        "10% FPR is at most 0.1. Seconds cover the whole fit, with other runs going on; "
        "the paper's are of a Tesla K80.</p>",
        *(_table(METRICS[metric], table, metric == "seconds") for metric, table in tables.items()),
        "<h2>Figures</h2><p>From the test samples of the first run on the first split.</p>",
        *_figures(results, progress),
    ]
    _write(results.folder / "report.html", "\n".join(page))
    return results.folder / "report.html"


def _write(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace")


def _table(title: str, table: pd.DataFrame, is_time: bool) -> str:
    digits = 1 if is_time else 4
    formats = {"runs": "d", "mean": f".{digits}f", "sd": f".{digits}f", "published": f".{digits}f"}
    formats |= dict.fromkeys(["gain", "gain_low", "gain_high"], f"+.{digits}f") | {"p": ".3f", "p_holm": ".3f"}
    formats = {name: spec for name, spec in formats.items() if table[name].notna().any()}
    header = "".join(f"<th>{_HEADINGS.get(name, name)}</th>" for name in ["method", *formats])
    rows = [
        f'<tr class="{"" if is_time else row["significant"]}"><th>{escape(method)}</th>'
        + "".join(f"<td>{'' if pd.isna(row[name]) else format(row[name], spec)}</td>" for name, spec in formats.items())
        + "</tr>"
        for method, row in table.to_dict("index").items()
    ]
    return f"<table><caption>{title}</caption><thead><tr>{header}</tr></thead>{''.join(rows)}</table>"


def _figures(results: Results, progress: Progress) -> Iterator[str]:
    paths = {method: results.folder / "runs" / f"{method}-split0-run0.npz" for method in results.methods}
    saved = {method: dict(np.load(path)) for method, path in paths.items() if path.exists()}
    if not saved:
        return
    tested = {
        method: (run["embeddings"], run["known"][run["truth"]], run["truth"] < 0) for method, run in saved.items()
    }
    centroid_scored = [method for method in saved if method != "openmax"] or list(saved)
    pairs = [method for method in centroid_scored if not method.endswith(("+maxf", "+minf"))] or centroid_scored
    unknown = {method: tested[method][0][tested[method][2]] for method in centroid_scored}
    figures: list[tuple[str, Sequence[str], Callable[[str, Any], Any]]] = [
        ("Class means", centroid_scored, lambda m, ax: plots.class_means_heatmap(*tested[m], ax)),
        ("The unknown class's mean", [""], lambda _, ax: plots.unknown_means_heatmap(unknown, ax)),
        ("Distance to the unknown mean by magnitude", pairs[:2], lambda m, ax: plots.magnitude_scatter(*tested[m], ax)),
        ("Scores", pairs, lambda m, ax: plots.score_histogram(saved[m]["novelty"], tested[m][2], ax=ax)),
        ("t-SNE of the embeddings", pairs[-2:], lambda m, ax: plots.tsne_map(*tested[m], ax)),
    ]
    for done, (title, methods, draw) in enumerate(figures):
        progress("drawing figures", done, len(figures))
        yield f'<h3>{title}</h3><img alt="{escape(title)}" src="data:image/png;base64,{_panels(methods, draw)}">'


def _panels(methods: Sequence[str], draw: Callable[[str, Any], Any]) -> str:
    columns = _PANELS_PER_ROW if len(methods) > 6 else min(len(methods), 2)
    rows = -(-len(methods) // columns)
    figure = plots.Figure(figsize=(max(4.2 * columns, 7), 3.6 * rows), layout="constrained")
    for place, method in enumerate(methods, 1):
        draw(method, figure.add_subplot(rows, columns, place, title=method))
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=90)
    return base64.b64encode(image.getvalue()).decode()
