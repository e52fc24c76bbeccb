"""How often a model is expected to err, estimated from its training samples alone."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kinsift._util.progress import Progress, silent
from kinsift.model.model import Model

MIN_FAMILIES_FOR_TRIAL = 3


@dataclass(frozen=True)
class Outlook:
    known_rejected: float | None
    unknown_named: float | None

    def sentence(self) -> str:
        rejects, names = (
            "an unmeasurable share" if rate is None else "under 1%" if rate < 0.01 else f"about {rate:.0%}"
            for rate in (self.known_rejected, self.unknown_named)
        )
        advice = " Add samples and families to measure it." if None in (self.known_rejected, self.unknown_named) else ""
        return (
            f"Expect it to reject {rejects} of known samples like these (more of later versions), "
            f"and to name {names} of samples from unseen families.{advice}"
        )


def outlook(model: Model, device: str = "auto", progress: Progress = silent) -> Outlook:
    """From the calibration where that left families out. Otherwise from a second fit, without a third of them."""
    calibration = model.calibration
    if len(calibration.unknown) and not model.uses_published_rule:
        return Outlook(calibration.known_rejected, _hedged(calibration.unknown_named or 0, len(model.families)))
    measured = None if model.uses_published_rule else calibration.known_rejected
    if len(model.families) < MIN_FAMILIES_FOR_TRIAL:
        return Outlook(measured, None)
    references, rng = model.references, np.random.default_rng(model.recipe.seed)
    groups = references.duplicate_groups()
    unseen = np.isin(references.labels, rng.choice(model.families, len(model.families) // 3, replace=False))
    held = unseen | (rng.random(groups.max() + 1) < 0.2)[groups]
    if len(np.unique(references.labels[~held])) < MIN_FAMILIES_FOR_TRIAL - 1:
        held = unseen
    trial = model.retrained(references[np.flatnonzero(~held)], device, progress)
    tested = references[np.flatnonzero(held)]
    rejected = trial.judge_vectors(tested.x).rejected
    known = np.isin(tested.labels, trial.families)
    if measured is None and known.any():
        measured = float(rejected[known].mean())
    return Outlook(measured, _hedged(float(1 - rejected[~known].mean()), len(model.families) // 3))


def _hedged(rate: float, families: int) -> float:
    """Jeffreys' estimate. A family tends to be named whole or not at all, so the families count, not their samples."""
    return (rate * families + 0.5) / (families + 1)
