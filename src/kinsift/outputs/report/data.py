"""What the page draws. Figures are written out here, as the commands write them, so that no browser rounds them."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from kinsift.analysis.collection.collection import Remembered, timestamp
from kinsift.analysis.collection.identity import featurizer_digest, model_digest
from kinsift.analysis.comparison import Comparison
from kinsift.analysis.discover.description import Cluster
from kinsift.analysis.explain.evidence import Explanation, place_of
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
# Copies of one sample differ in these, and no model changes them.
_OF_THE_FILE = ("id", "sha256", "sha1", "md5", "type", "size", "parent", "submitted_sha256", "contains", "packer")


def report_data(review: Review, model_path: Path | None) -> dict[str, Any]:
    model, points = review.model, iter(places(review.points))
    samples = [
        sample_data(explanation, review.holder_of)
        | {"cluster": id, "at": None if explanation.verdict.score is None else next(points)}
        for explanation, id in zip(review.explanations, review.discovery.membership, strict=True)
    ]
    hurried = len(samples) > THOROUGH and not isinstance(model.recognizer, MatchesTokens)
    note = f"In so large a batch LIME tries up to {FEWEST_TRIALS} variants of a sample, and that command {TRIALS}."
    named = (model_path.name, model_path.stat().st_mtime) if model_path and model_path.exists() else (None, None)
    return {
        "model": model_data(model, *named),
        "written": timestamp(),
        "note": note if hurried else None,
        "samples": samples,
        "known": known_points(model, review.points[len(review.points) - len(review.known_rows) :], review.known_rows),
        "clusters": [cluster_data(each) | _company(review, each) for each in review.discovery.clusters],
    }


def model_data(model: Model, name: str | None, written: float | None) -> dict[str, Any]:
    facts, known = summary(model), model.calibration.known
    return inert(
        {
            "name": name,
            "written": written and timestamp(datetime.fromtimestamp(written, UTC)),
            "digest": model_digest(model, featurizer_digest(model)),
            "takes": model.input_kind.plural,
            "takesFiles": model.input_kind.has_files,
            "method": facts["method"],
            "families": len(model.families),
            "threshold": facts["threshold"],
            "thresholdText": _figure(facts["threshold"]),
            "heldOut": known[np.isfinite(known)][:: 1 + len(known) // HELD_OUT_SHOWN].tolist(),
            "top": Explainer(model).top,
        }
    )


def sample_data(explanation: Explanation, holder_of: Mapping[str, str]) -> dict[str, Any]:
    verdict, holders = explanation.verdict, list[str]()
    holder = verdict.parent
    while holder is not None:
        holders.insert(0, holder)
        holder = holder_of.get(holder)
    explained = None if verdict.score is None else _explanation_data(explanation)
    return inert(_verdict_data(verdict) | {"explained": explained}) | _true_name(verdict) | {"holders": holders}


def _explanation_data(explanation: Explanation) -> dict[str, Any]:
    """It stays on the page when the model changes. Addresses go as text, because JavaScript would round them."""
    data = {name: getattr(explanation.verdict, name) for name in ("verdict", "family", "nearest")} | {
        "neighbours": [[_figure(each.distance), each.family, each.id] for each in explanation.neighbours],
        "evidence": [[_figure(e.weight, 4), e.kind, describe(e), e.families] for e in explanation.evidence],
        "new": [[_figure(item.weight, 4), item.kind, describe(item)] for item in explanation.new],
        "attended": [[_figure(item.weight, 4), item.text] for item in explanation.attended],
        "aside": explanation.set_aside,
        "composition": [
            [part, share, describe_composition({part: share})] for part, share in explanation.composition.items()
        ],
        "graph": [
            [node.role, node.text, None if node.known_address is None else place_of(node.known_address, node.unit)]
            for node in explanation.neighbourhood
        ],
    }
    if explanation.saliency is not None:
        data["picture"] = base64.b64encode(saliency_png(explanation)).decode()
    return data


def remembered_data(sample: Remembered) -> dict[str, Any]:
    facts = {name: getattr(sample, name) for name in ("key", "cluster", "first_seen", "last_seen", "model")}
    return inert(_verdict_data(sample.verdict) | facts) | _true_name(sample.verdict)


def judgement_data(sample: Remembered) -> dict[str, Any]:
    """What holds for every copy of the sample, wherever that lies."""
    judged = {name: value for name, value in _verdict_data(sample.verdict).items() if name not in _OF_THE_FILE}
    return inert(judged | {"cluster": sample.cluster, "model": sample.model})


def match_data(match: Match, today: Remembered | None) -> dict[str, Any]:
    """`today` is the matched sample, if it has been judged again since it was stored."""
    judged = today and {"verdict": today.verdict.verdict, "family": today.verdict.family, "cluster": today.cluster}
    return vars(match) | {"distance": _figure(match.distance)} | (judged or {})


def comparison_data(comparison: Comparison) -> dict[str, Any]:
    features = [[name, _figure(first), _figure(second)] for name, first, second in comparison.features]
    return inert(vars(comparison) | {"distance": _figure(comparison.distance), "features": features})


def cluster_data(cluster: Cluster) -> dict[str, Any]:
    return inert(
        {name: getattr(cluster, name) for name in ("id", "representative", "nearest")}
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


def _company(review: Review, cluster: Cluster) -> dict[str, Any]:
    listed = [[each.last_seen, each.verdict.sha256, each.verdict.id] for each in review.earlier.get(cluster.id, [])]
    size = review.cluster_sizes.get(cluster.id, cluster.size)
    return inert({"size": size, "earlier": cluster.earlier, "earlierMembers": listed})


def _true_name(verdict: Verdict) -> dict[str, str]:
    """For copying and searching, where the name that is shown has characters spelled out."""
    return {} if verdict.id.isprintable() else {"trueName": verdict.id}


def _verdict_data(verdict: Verdict) -> dict[str, Any]:
    figures = {name: _figure(getattr(verdict, name)) for name in ("score", "p_value", "confidence")}
    record = verdict.record()
    shares = [f"{each['share']:.0%} with {each['family']}" for each in record.get("shares_code_with") or ()]
    return record | {"figures": figures, "shares": shares}


def _figure(number: float | None, digits: int = 3) -> str:
    return "" if number is None else f"{number:.{digits}f}"
