"""Explanations as text, records or pictures."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from kinsift._util import destinations
from kinsift.analysis.explain.evidence import Evidence, Explanation, place_of
from kinsift.outputs.programs import describe_composition
from kinsift.outputs.records import write_records
from kinsift.outputs.text import printable

ROLES = ("evidence", "new", "attended")
COLUMNS = ("id", "verdict", "nearest", "role", "kind", "text", "weight", "families", "address", "known_address")


def write_explanations(explanations: Iterable[Explanation], format: str) -> None:
    if format == "jsonl":
        write_records((explanation.record() for explanation in explanations), format, ())
    elif format == "csv":
        write_records((row for explanation in explanations for row in _rows(explanation)), format, COLUMNS)
    else:
        for explanation in explanations:
            print(*map(printable, _lines(explanation)), "", sep="\n")


def describe(item: Evidence) -> str:
    addresses = [address for address in (item.address, item.known_address) if address is not None]
    places = " = ".join(place_of(address, item.unit) for address in addresses)
    return f"{places} ({item.text})" if places else item.text


def saliency_png(explanation: Explanation, scale: int = 1) -> bytes:
    """The image in grey, with its saliency in red over it."""
    from PIL import Image, PngImagePlugin

    assert explanation.image is not None and explanation.saliency is not None
    grey = explanation.image.astype(float).mean(axis=0)
    grey, heat = (grey - grey.min()) / max(np.ptp(grey), 1e-12), explanation.saliency[..., None] ** 0.5
    pixels = (160 * grey[..., None] * (1 - heat) + heat * [255, 40, 0]).astype(np.uint8)
    file = io.BytesIO()
    about = PngImagePlugin.PngInfo()
    about.add_text("Software", "kinsift")
    Image.fromarray(pixels.repeat(scale, 0).repeat(scale, 1)).save(file, "png", pnginfo=about)
    return file.getvalue()


def with_pictures(explanations: Iterable[Explanation], folder: Path) -> Iterator[Explanation]:
    folder.mkdir(parents=True, exist_ok=True)
    for number, explanation in enumerate(explanations):
        if explanation.saliency is not None:
            name = re.sub(r"[^A-Za-z0-9]+", "-", explanation.verdict.id)[-60:].strip("-")
            scale = max(1, 256 // max(explanation.saliency.shape))
            destinations.PICTURE.check(path := folder / f"{number}-{name}.png")
            path.write_bytes(saliency_png(explanation, scale))
        yield explanation


def _lines(explanation: Explanation) -> Iterator[str]:
    verdict = explanation.verdict
    score = "" if verdict.score is None else f" (score {verdict.score:.3f})"
    yield f"{verdict.id}: {verdict.verdict}, {verdict.reason or verdict.family}{score}"
    if explanation.composition:
        yield f"  made of {describe_composition(explanation.composition)}"
    if explanation.neighbours:
        yield "  nearest known samples"
        yield from (f"    {each.distance:7.3f}  {each.family}  {each.id}" for each in explanation.neighbours)
    evidence = "evidence" if verdict.nearest is None else f"evidence for {verdict.nearest}"
    for role, title in zip(ROLES, (evidence, "new", "calls attended to"), strict=True):
        if items := getattr(explanation, role):
            yield f"  {title}"
        for item in items:
            shared = f"  [in {item.families} families]" if (item.families or 0) > 1 else ""
            weight = "" if item.weight is None else f"{item.weight:.4f}"
            yield f"    {weight:>7}  {item.kind:8}  {describe(item)}{shared}"
    if any(explanation.set_aside.values()):
        counts = (f"{count} {kind}{'s' * (count != 1)}" for kind, count in explanation.set_aside.items())
        yield "  set aside as common: " + ", ".join(counts)


def _rows(explanation: Explanation) -> list[dict[str, Any]]:
    head = dict.fromkeys(COLUMNS) | explanation.verdict.record()
    rows = [head | {"role": role} | vars(item) for role in ROLES for item in getattr(explanation, role)]
    return rows or [head | {"text": explanation.verdict.reason}]
