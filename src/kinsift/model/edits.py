"""What has been done to a model since it was trained, so that training it again can keep that work."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from kinsift.model.references import References


@dataclass(frozen=True)
class Edits:
    """The outcome, not a history: neither the order of the edits nor one that was undone leaves a trace.

    Samples go by `References.identities`. The family of an enrolled one is its label in the model.
    """

    added: tuple[str, ...] = ()  # enrolled, and not among the training samples
    moved: tuple[str, ...] = ()  # training samples that were enrolled into another family
    removed: tuple[str, ...] = ()  # training samples
    names: tuple[tuple[Any, Any], ...] = ()  # a training label and its family today, or None if that was removed
    has_goodware: bool = False
    in_place: bool = False  # made in this very file, which is then more than an earlier output of some command
    is_complete: bool = True  # not if the model was saved by a release that kept no such record

    @property
    def is_empty(self) -> bool:
        return not (self.added or self.moved or self.removed or self.names or self.has_goodware)

    @property
    def enrolled(self) -> set[str]:
        return {*self.added, *self.moved}

    def after_enrolling(self, samples: Iterable[str], before: References) -> Edits:
        samples = set(samples)
        trained = (set(before.identity_list) - set(self.added)) | set(self.removed)
        return self.changed(
            added=set(self.added) | (samples - trained),
            moved=set(self.moved) | (samples & trained),
            removed=set(self.removed) - samples,
        )

    def after_removing(self, samples: Iterable[str]) -> Edits:
        samples = set(samples)
        return self.changed(
            added=set(self.added) - samples,
            moved=set(self.moved) - samples,
            removed=set(self.removed) | (samples - set(self.added)),
        )

    def after_renaming(self, old: Iterable[Any], new: Any, before: References) -> Edits:
        """Several old names make a merger, and None for the new one a removal."""
        old, names, enrolled = set(old), dict(self.names), self.enrolled
        samples = before.labelled_identities()
        trained = {label for sample, label in samples if sample not in enrolled}
        for name in (trained & {*old, new}) - set(names.values()):
            names.setdefault(name, name)
        edits = self.with_names({label: new if name in old else name for label, name in names.items()})
        if new is not None:
            return edits
        return edits.after_removing(sample for sample, label in samples if label in old and sample in enrolled)

    def with_names(self, names: Mapping[Any, Any]) -> Edits:
        """A label that has kept its name is listed only if others have been merged into it."""
        sources = Counter(names.values())
        return self.changed(
            names={(label, name) for label, name in names.items() if label != name or sources[name] > 1}
        )

    def changed(self, has_goodware: bool = False, **sets: set[Any]) -> Edits:
        ordered: dict[str, Any] = {name: tuple(sorted(members, key=str)) for name, members in sets.items()}
        edits = replace(self, has_goodware=self.has_goodware or has_goodware, **ordered)
        return replace(edits, in_place=not edits.is_empty)
