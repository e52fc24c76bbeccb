"""The one page of `report` and `serve`. All that comes from samples travels as JSON, and the script only sets text."""

from __future__ import annotations

import os
import re
import secrets
from collections.abc import Sequence
from functools import cache
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from kinsift import __version__
from kinsift._util import destinations
from kinsift.analysis.collection.searching import PLAIN_LETTERS
from kinsift.analysis.review import Review
from kinsift.model.verdicts import NOT_BENIGN
from kinsift.outputs.records import VERDICTS
from kinsift.outputs.report.data import report_data

if TYPE_CHECKING:
    import jinja2

_POLICY = "default-src 'none'; base-uri 'none'; img-src data:; style-src 'unsafe-inline'"
_FILES = resources.files(__package__)
_IMPORTED_FOLDER = re.compile(r'(?<= from ")\.[^"]*/')


def write_report(
    review: Review, path: str | os.PathLike[str], model_path: str | os.PathLike[str] | None = None
) -> None:
    """Draw what `OpenSetClassifier.review` gathered. With `model_path`, the page gives the model's name and date."""
    page = render(report_data(review, Path(model_path) if model_path else None))
    with destinations.REPORT.replacing(Path(path)) as partial:
        partial.write_text(page, "utf-8")


def render(report: dict[str, Any] | None, *, needs_token: bool = False) -> str:
    """Without a report it is served."""
    served = report is None
    folders = ["scripts", "scripts/families", "scripts/workbench"] if served else ["scripts"]
    data = {"report": report, "verdicts": VERDICTS, "plainLetters": PLAIN_LETTERS}
    return filled("page.html", folders, data, served=served, needs_token=needs_token, caveat=NOT_BENIGN)


def filled(template: str, folders: Sequence[str], data: dict[str, Any], *, served: bool = False, **context: Any) -> str:
    """A page with the modules of these folders inlined, under a policy that lets nothing else run."""
    nonce = secrets.token_hex(16)
    policy = f"{_POLICY}; script-src 'nonce-{nonce}'"
    modules = {name: address for folder in folders for name, address in _modules(folder).items()}
    return _template(template).render(
        policy=f"{policy}; connect-src 'self'" if served else policy,
        nonce=nonce,
        import_map={"imports": modules},
        data=data,
        served=served,
        version=__version__,
        **context,
    )


@cache
def _modules(folder: str) -> dict[str, str]:
    """By file name, each as an address that holds its source. Such an address has no folder to import from."""
    modules = {}
    for file in sorted((_FILES / folder).iterdir(), key=lambda file: file.name):
        if file.name.endswith(".js"):
            source = f"{_IMPORTED_FOLDER.sub('', file.read_text('utf-8'))}//# sourceURL={file.name}"
            modules[file.name] = f"data:text/javascript;charset=utf-8,{quote(source, safe=' =,;:()[]{}/')}"
    return modules


@cache
def _template(name: str) -> jinja2.Template:
    import jinja2

    loader = jinja2.FunctionLoader(lambda file: (_FILES / file).read_text("utf-8"))
    environment = jinja2.Environment(loader=loader, autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.get_template(name)
