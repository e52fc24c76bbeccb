"""Saying when a family has nothing by which it could be told."""

from __future__ import annotations

import numpy as np

from kinsift.features.featurizer import Featurizer
from kinsift.model.references import References

_FAMILIES_SHOWN = 10


def own_code_notes(featurizer: Featurizer, references: References) -> list[str]:
    has_own_code = ~featurizer.lacks_own_code(references.x)
    families = np.setdiff1d(references.labels, references.labels[has_own_code]).tolist()
    if not families:
        return []
    shown = ", ".join(map(str, families[:_FAMILIES_SHOWN])) + (" and more" if len(families) > _FAMILIES_SHOWN else "")
    return [
        f"These families have next to no code of their own, beside runtimes and libraries: {shown}. "
        "Only their very files will be recognised; `kinsift extract` shows what each is made of."
    ]
