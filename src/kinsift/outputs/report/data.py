"""What the page draws. Figures are written out here, as the commands write them, so that no browser rounds them."""

from __future__ import annotations

import base64
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from kinsift.analysis.collection.collection import Remembered, timestamp
from kinsift.analysis.collection.identity import featurizer_digest, model_digest
from kinsift.analysis.comparison import Comparison
from kinsift.analysis.discover.description import Cluster
from kinsift.analysis.explain.evidence import Explanation
from kinsift.analysis.explain.explainer import FEWEST_TRIALS, TRIALS, Explainer
from kinsift.analysis.review import THOROUGH, Review
from kinsift.analysis.similar import Match
from kinsift.kinship.matching.capability import MatchesTokens
from kinsift.model.model import Model
from kinsift.model.summary import summary
from kinsift.model.verdicts import Verdict
from kinsift.outputs.explanations import describe, saliency_png
from kinsift.outputs.programs import describe_composition
from kinsift.outputs.text import printable

HELD_OUT_SHOWN = 2000


def report_data(review: Review, model_path: Path | None) -> dict[str, Any]:
    model, points = review.model, iter(places(review.points))
    samples = [
        sample_data(explanation) | {"cluster": id, "at": None if explanation.verdict.score is None else next(points)}
        for explanation, id in zip(review.explanations, review.discovery.membership, strict=True)
    ]
    hurried = len(samples) > THOROUGH and not isinstance(model.recognizer, MatchesTokens)
    note = f"In so large a batch LIME tries {FEWEST_TRIALS} variants of a sample, where that command tries {TRIALS}."
    named = (model_path.name, model_path.stat().st_mtime) if model_path and model_path.exists() else (None, None)
    return {
        "model": model_data(model, *named),
        "written": timestamp(),
        "note": note if hurried else None,
        "samples": samples,
        "known": known_points(model, review.points[len(review.points) - len(review.known_rows) :], review.known_rows),
        "clusters": list(map(cluster_data, review.discovery.clusters)),
    }


def model_data(model: Model, name: str | None, written: float | None) -> dict[str, Any]:
    facts, known = summary(model), model.calibration.known
    return inert(
        {
            "name": name,
            "written": written and timestamp(datetime.fromtimestamp(written, UTC)),
            "digest": model_digest(model, featurizer_digest(model)),
            "takes": model.input_kind.plural,
            "method": facts["method"],
            "families": len(model.families),
            "threshold": facts["threshold"],
            "thresholdText": _figure(facts["threshold"]),
            "heldOut": known[np.isfinite(known)][:: 1 + len(known) // HELD_OUT_SHOWN].tolist(),
            "top": Explainer(model).top,
        }
    )


def sample_data(explanation: Explanation) -> dict[str, Any]:
    """Addresses go as text, because JavaScript would round them."""
    data = _verdict_data(explanation.verdict) | {
        "neighbours": [[_figure(each.distance), each.family, each.id] for each in explanation.neighbours],
        "evidence": [[_figure(e.weight, 4), e.kind, describe(e), e.families] for e in explanation.evidence],
        "new": [[_figure(item.weight, 4), item.kind, describe(item)] for item in explanation.new],
        "attended": [[_figure(item.weight, 4), item.text] for item in explanation.attended],
        "aside": explanation.set_aside,
        "composition": [
            [part, share, describe_composition({part: share})] for part, share in explanation.composition.items()
        ],
        "graph": [
            [node.role, node.text, None if node.known_address is None else hex(node.known_address)]
            for node in explanation.neighbourhood
        ],
    }
    if explanation.saliency is not None:
        data["picture"] = base64.b64encode(saliency_png(explanation)).decode()
    return inert(data)


def remembered_data(sample: Remembered) -> dict[str, Any]:
    facts = {name: getattr(sample, name) for name in ("key", "cluster", "first_seen", "last_seen", "model")}
    return inert(_verdict_data(sample.verdict) | facts)


def match_data(match: Match) -> dict[str, Any]:
    return vars(match) | {"distance": _figure(match.distance)}


def comparison_data(comparison: Comparison) -> dict[str, Any]:
    features = [[name, _figure(first), _figure(second)] for name, first, second in comparison.features]
    return inert(vars(comparison) | {"distance": _figure(comparison.distance), "features": features})


def cluster_data(cluster: Cluster) -> dict[str, Any]:
    return inert(
        {name: getattr(cluster, name) for name in ("id", "size", "earlier", "representative", "nearest")}
        | {"evidence": [[f"{trait.share:.0%}", trait.kind, trait.text] for trait in cluster.evidence]}
        | {"rule": cluster.rule and cluster.rule.text.splitlines(), "check": cluster.rule and cluster.rule.summary()}
    )


def places(points: np.ndarray) -> list[list[float]]:
    return points.astype(float).round(4).tolist()


def known_points(model: Model, points: np.ndarray, rows: np.ndarray) -> list[Any]:
    return inert(list(zip(model.references.labels[rows].tolist(), places(points), strict=True)))


def inert(value: Any) -> Any:
    """With control characters spelled out."""
    if isinstance(value, dict):
        return {inert(key): inert(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [inert(item) for item in value]
    return printable(value) if isinstance(value, str) else value


def _verdict_data(verdict: Verdict) -> dict[str, Any]:
    figures = {name: _figure(getattr(verdict, name)) for name in ("score", "p_value", "confidence")}
    return verdict.record() | {"figures": figures}


def _figure(number: float | None, digits: int = 3) -> str:
    return "" if number is None else f"{number:.{digits}f}"
