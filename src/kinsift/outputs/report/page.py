"""One self-contained page. All that comes from samples travels as JSON, and the script only ever sets text."""

from __future__ import annotations

import base64
import hashlib
import os
from importlib import resources
from pathlib import Path
from typing import Any

from kinsift import __version__
from kinsift._util.atomic import replacing
from kinsift.analysis.explain.evidence import Explanation
from kinsift.analysis.review import Review
from kinsift.model.summary import summary
from kinsift.model.verdicts import NOT_BENIGN
from kinsift.outputs.explanations import describe, saliency_png
from kinsift.outputs.text import printable

HELD_OUT_SHOWN = 2000


def write_report(review: Review, path: str | os.PathLike[str]) -> None:
    """Draw what `OpenSetClassifier.review` gathered."""
    with replacing(Path(path)) as partial:
        partial.write_text(render("report", data=_inert(_page_data(review)), caveat=NOT_BENIGN), "utf-8")


def render(name: str, *, connects: bool = False, **values: Any) -> str:
    """The template `name`, with its script and the shared ones inlined, under a policy that lets nothing else run."""
    import jinja2

    def source(file: str) -> str:
        return resources.files(__package__).joinpath(file).read_text("utf-8")

    script = source("evidence.js") + source(f"{name}.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    environment = jinja2.Environment(loader=jinja2.FunctionLoader(source), autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.get_template(f"{name}.html").render(
        policy=policy + "; connect-src 'self'" * connects, script=script, version=__version__, **values
    )


def sample_data(explanation: Explanation) -> dict[str, Any]:
    """What evidence.js draws. Addresses go as text, because JavaScript would round them."""
    data = explanation.verdict.record() | {
        "neighbours": [[each.family, each.distance, each.id] for each in explanation.neighbours],
        "evidence": [[item.kind, describe(item), item.weight, item.families] for item in explanation.evidence],
        "new": [[item.kind, describe(item), item.weight] for item in explanation.new],
        "attended": [[item.text, item.weight] for item in explanation.attended],
        "aside": explanation.set_aside,
        "graph": [
            [n.role, n.text, None if n.known_address is None else hex(n.known_address)]
            for n in explanation.neighbourhood
        ],
    }
    if explanation.saliency is not None:
        data["picture"] = base64.b64encode(saliency_png(explanation)).decode()
    return _inert(data)


def _page_data(review: Review) -> dict[str, Any]:
    model, points = review.model, iter(review.points.tolist())
    samples = [
        sample_data(explanation)
        | {"cluster": cluster, "at": None if explanation.verdict.score is None else next(points)}
        for explanation, cluster in zip(review.explanations, review.discovery.membership, strict=True)
    ]
    known = model.calibration.known
    return {
        "model": summary(model) | {"families": len(model.families)},
        "samples": samples,
        "known": [
            [label, *point]
            for label, point in zip(model.references.labels[review.known_rows].tolist(), points, strict=True)
        ],
        "heldOut": known[:: 1 + len(known) // HELD_OUT_SHOWN].tolist(),
        "clusters": [
            {"id": c.id, "size": len(c.members), "representative": c.representative, "nearest": c.nearest}
            | {"evidence": [[trait.kind, trait.text, trait.share] for trait in c.evidence]}
            | {"rule": c.rule and c.rule.text.splitlines(), "check": c.rule and c.rule.summary()}
            for c in review.discovery.clusters
        ],
    }


def _inert(value: Any) -> Any:
    """With control characters spelled out, and numbers cut to the digits that are shown."""
    if isinstance(value, dict):
        return {key: _inert(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_inert(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.5g}")
    return printable(value) if isinstance(value, str) else value
