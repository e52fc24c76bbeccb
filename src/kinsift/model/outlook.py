"""How often a model is expected to err, estimated from its training samples alone."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from kinsift._util.progress import Progress, silent
from kinsift.model.fit_trial import FEWEST_FAMILIES, fit_trial, warn_if_failed
from kinsift.model.model import Model
from kinsift.openset.calibration import UNINFORMED_RATE, hedged

NOTABLE_DIFFERENCE = 0.1  # of a family's rate from the model's
NOTABLE_SHARE = 0.01
FAMILIES_SHOWN = 8


@dataclass(frozen=True)
class Outlook:
    known_rejected: float | None
    unknown_named: float | None
    is_judges_rate: bool = False  # whether `unknown_named` was measured on other programs than the model's

    def sentence(self) -> str:
        advice = " Add samples and families to measure it." if None in (self.known_rejected, self.unknown_named) else ""
        if self.is_judges_rate:
            advice += (
                " The families are too few to measure the second figure, so it is the judge's own rate on strangers"
                " that share unknown code with a family."
            )
        return (
            f"Expect it to reject {_share(self.known_rejected)} of known samples like these (more of later versions), "
            f"and to name {_share(self.unknown_named)} of samples from unseen families.{advice}"
        )


def outlook(model: Model, device: str = "auto", progress: Progress = silent) -> Outlook:
    """From the calibration where that left families out. Otherwise from a second fit, without a third of them."""
    calibration = model.calibration
    if (len(calibration.unknown) or calibration.usual_named is not None) and not model.uses_published_rule:
        left_out = len(model.families) if len(calibration.unknown) else 0
        named = hedged(calibration.unknown_named or 0, left_out, calibration.usual_named)
        usual = calibration.usual_named
        # To show a rate of 1 in n takes n families.
        if usual is not None and named <= usual < UNINFORMED_RATE and left_out * usual < 1:
            return Outlook(calibration.expected_rejected, usual, is_judges_rate=True)
        return Outlook(calibration.expected_rejected, named)
    measured = None if model.uses_published_rule else calibration.expected_rejected
    if len(model.families) < FEWEST_FAMILIES:
        return Outlook(measured, None)
    trial = fit_trial(model, device, progress)
    warn_if_failed(model, trial)
    rejected, known = trial.rejected, trial.is_known
    if measured is None and known.any():
        measured = float(rejected[known].mean())
    return Outlook(measured, hedged(float(1 - rejected[~known].mean()), len(model.families) // 3))


def cautions(model: Model, expected: Outlook) -> list[str]:
    """What the two rates of an outlook do not tell."""
    lines = [*_thinned_families(model), *_families_that_differ(model, expected)]
    calibration, bound = model.calibration, model.recipe.max_unknown_named
    if (calibration.known_ambiguous or 0) >= NOTABLE_SHARE:
        lines.append(
            f"The families overlap: expect {_share(calibration.known_ambiguous)} of known samples to be ambiguous, "
            f"and {_share(calibration.names_wrong)} of the names given to the others to be wrong."
        )
    if bound is not None and bound < hedged(0, len(model.families), calibration.usual_named):
        lines.append(
            f"{len(model.families)} families are too few to show that at most {bound:.1%} of unknowns get a name."
        )
    return lines


def _thinned_families(model: Model) -> list[str]:
    sizes = np.unique(model.references.labels, return_counts=True)[1]
    learned = model.recognizer.rows_learned(sizes)
    thinned = [row for row in np.argsort(-sizes, kind="stable") if learned[row] < sizes[row]]
    if not thinned:
        return []
    families = _listed([f"{model.families[row]} ({learned[row]} of {sizes[row]})" for row in thinned])
    if not model.recipe.is_default:
        return [f"These families are learned from some of their samples: {families}. The option most_rows takes more."]
    return [
        f"These families are learned from some of their samples, chosen to cover their variants: {families}. "
        "The options max_class_rows and max_rows learn from more."
    ]


def _families_that_differ(model: Model, expected: Outlook) -> list[str]:
    if model.calibration.class_rejected is None or expected.known_rejected is None or model.uses_published_rule:
        return []
    rates, lines = model.family_rejected, []
    worse = [
        row for row in np.argsort(-rates, kind="stable") if rates[row] >= expected.known_rejected + NOTABLE_DIFFERENCE
    ]
    if worse:
        families = _listed([f"{_share(rates[row])} of {model.families[row]}" for row in worse])
        lines.append(
            f"Expect it to reject {families}. More samples would help; `kinsift info` has every family's rate."
        )
    if len(unmeasured := model.families[np.isnan(rates)]):
        lines.append(
            f"These have one distinct sample, so their rate is unmeasured and may be high: {_listed(unmeasured)}."
        )
    return lines


def _share(rate: float | None) -> str:
    return "an unmeasurable share" if rate is None else "under 1%" if rate < 0.01 else f"about {rate:.0%}"


def _listed(items: Any) -> str:
    rest = len(items) - FAMILIES_SHOWN
    return ", ".join(map(str, items[:FAMILIES_SHOWN])) + (f", and {rest} more families" if rest > 0 else "")
