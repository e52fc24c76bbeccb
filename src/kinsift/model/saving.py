"""Saving a model over a file that may hold work of its own."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kinsift._util import destinations
from kinsift.errors import ModelError
from kinsift.model.edits import Edits
from kinsift.model.file.container import read_tree, stamp_of
from kinsift.model.file.migrations import FORMAT_VERSION
from kinsift.model.file.schema import decode
from kinsift.model.model import Model
from kinsift.model.references import References

REPLACE_HINT = "choose another name, or give --replace (replace=True) to drop that work"


@dataclass(frozen=True)
class Work:
    """The part of a model that people have made: its labelled samples, and their edits."""

    references: References
    edits: Edits

    @classmethod
    def of(cls, model: Model) -> Work:
        return cls(model.references, model.edits)

    @classmethod
    def in_file(cls, path: Path) -> Work | None:
        """None if there is no model to lose. The method is not opened, so what it needs may be missing."""
        if not stamp_of(path):
            return None
        try:
            tree, arrays = read_tree(path, in_place=True)
        except ModelError:
            if _format_of(path) > FORMAT_VERSION:
                raise
            return None  # damaged
        if tree.get("type") != "model":
            return None
        return cls(decode(tree["references"], arrays), decode(tree["edits"], arrays))

    def labels(self) -> set[tuple[str, Any]]:
        return set(self.references.labelled_identities())

    def is_in(self, other: Work) -> bool:
        """Whether all of these edits have been made to another model too."""
        ours, theirs, enrolled = self.edits, other.edits, self.edits.enrolled
        return (
            {(sample, label) for sample, label in self.labels() if sample in enrolled} <= other.labels()
            and set(ours.removed) <= set(theirs.removed)
            and set(ours.names) <= set(theirs.names)
            and ours.has_goodware <= theirs.has_goodware
        )


def _format_of(path: Path) -> int:
    try:
        return int(json.loads(stamp_of(path) or "")["format"])
    except (ValueError, LookupError, TypeError):
        return 0


def check_same(path: Path, stamp: str | None) -> None:
    if stamp_of(path) not in (stamp, None):
        raise ModelError(f"{path} has changed since it was read: open it again and repeat the change")


def holds_later_work(path: Path, *models: Model) -> bool:
    """Whether the file was edited in place, in a way that none of these models was."""
    held = Work.in_file(path)
    if held is None:
        return False
    families = {family for model in models for family in model.families.tolist()}
    if not held.edits.is_complete and not set(held.references.labels.tolist()) <= families:
        return True  # any of its families may have been enrolled
    return held.edits.in_place and not any(held.is_in(Work.of(model)) for model in models)


def check_no_later_work(path: Path, *models: Model) -> None:
    if holds_later_work(path, *models):
        raise ModelError(f"{path} holds enrolments or corrections that the new model lacks: {REPLACE_HINT}")


def save_as_output(model: Model, path: Path) -> None:
    """To another file than the one that it came from. The same command may then replace it."""
    if path.exists():
        destinations.MODEL.check(path)
    replace(model, edits=replace(model.edits, in_place=False)).save(path)
