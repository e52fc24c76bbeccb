"""The facts about a model that `info` shows."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from kinsift.model.model import Model


def summary(model: Model) -> dict[str, Any]:
    families, sizes = model.families, np.bincount(model.references.classes)
    calibration, background = model.calibration, model.extra.background
    calibrated = not model.uses_published_rule
    rates = [None if math.isnan(rate) else round(rate, 3) for rate in model.family_rejected.tolist()]
    return {
        "input": model.kind,
        "method": model.recipe.name,
        "views": model.featurizer.chosen_views,
        "samples": len(model.references),
        "background_samples": 0 if background is None else background.shape[0],
        "rule": "calibrated" if calibrated else "published",
        "threshold": calibration.threshold if calibrated and math.isfinite(calibration.threshold) else None,
        "false_unknown_rate": model.recipe.false_unknown_rate,
        "held_out_known_rejected": calibration.known_rejected if calibrated else None,
        "left_out_unknown_named": calibration.unknown_named if calibrated else None,
        "max_unknown_named": model.recipe.max_unknown_named,
        "held_out_known_ambiguous": calibration.known_ambiguous if calibrated else None,
        "held_out_names_wrong": calibration.names_wrong if calibrated else None,
        "seed": model.recipe.seed,
        "extractor_version": model.extractor_version,
        "families": dict(zip(families.tolist(), sizes.tolist(), strict=True)),
        "family_rejected": dict(zip(families.tolist(), rates, strict=True)),
    }
