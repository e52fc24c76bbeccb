"""The one page of `report` and `serve`. All that comes from samples travels as JSON, and the script only sets text."""

from __future__ import annotations

import base64
import hashlib
import os
from importlib import resources
from pathlib import Path
from typing import Any

from kinsift import __version__
from kinsift._util.atomic import replacing
from kinsift.analysis.review import Review
from kinsift.model.verdicts import NOT_BENIGN
from kinsift.outputs.records import VERDICTS
from kinsift.outputs.report.data import report_data

_SCRIPTS = ("elements", "search", "panel", "table", "charts", "clusters", "client", "queue", "workbench", "main")


def write_report(
    review: Review, path: str | os.PathLike[str], model_path: str | os.PathLike[str] | None = None
) -> None:
    """Draw what `OpenSetClassifier.review` gathered. With `model_path`, the page gives the model's name and date."""
    page = render(report_data(review, Path(model_path) if model_path else None))
    with replacing(Path(path)) as partial:
        partial.write_text(page, "utf-8")


def render(report: dict[str, Any] | None, *, needs_token: bool = False) -> str:
    """The page with its script inlined, under a policy that lets nothing else run. Without a report it is served."""
    import jinja2

    def source(file: str) -> str:
        return resources.files(__package__).joinpath(file).read_text("utf-8")

    script = "\n".join(source(f"{name}.js") for name in _SCRIPTS)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    environment = jinja2.Environment(loader=jinja2.FunctionLoader(source), autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.get_template("page.html").render(
        policy=policy if report else f"{policy}; connect-src 'self'",
        data={"report": report, "verdicts": VERDICTS},
        served=report is None,
        needs_token=needs_token,
        caveat=NOT_BENIGN,
        script=script,
        version=__version__,
    )
