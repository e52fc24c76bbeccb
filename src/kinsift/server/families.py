"""What the served page asks of the model's families."""

from __future__ import annotations

from typing import Any

import numpy as np

from kinsift.analysis.collection.collection import Collection
from kinsift.analysis.family.overlap import overlaps
from kinsift.analysis.family.portrait import matcher_of, portraits
from kinsift.analysis.rules.files import FilesAtHand
from kinsift.analysis.service import Refusal, Service
from kinsift.outputs.report.families import family_data, overview_data
from kinsift.server.wording import without_options


class Families:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._overview: dict[str, Any] = {}

    def overview(self) -> dict[str, Any]:
        """It takes a pass over the whole model, so it is kept while that stays."""
        loaded = self._service.latest()
        model, digest = loaded.model, loaded.collection.model_digest
        if self._overview.get("model") != digest:
            recognizer = matcher_of(model)
            labels, sizes = model.families.tolist(), np.bincount(model.references.classes).tolist()
            shared = overlaps(model.references, recognizer, range(len(labels))) if labels else []
            found = overview_data(dict(zip(labels, sizes, strict=True)), dict(zip(labels, shared, strict=True)))
            self._overview = found | {"model": digest}
        return self._overview

    def family(self, place: int, digest: str, with_rule: bool, remembered: Collection | None) -> dict[str, Any]:
        """By its place in the overview of the model with this digest, since the page has its name only as shown."""
        loaded = self._service.latest()
        if digest != loaded.collection.model_digest or place >= len(loaded.model.families):
            raise Refusal("the model has just changed")
        name, files = loaded.model.families[place].item(), FilesAtHand(self._service.reading)
        (portrait,) = portraits(loaded.model, [name], files, remembered, with_rules=with_rule)
        found = family_data(portrait)
        notes, check = map(without_options, found["notes"]), found["check"] and without_options(found["check"])
        return found | {"notes": list(notes), "check": check}
