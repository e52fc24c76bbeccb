"""The facts about a model that `info` shows."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from kinsift.model.model import Model


def summary(model: Model) -> dict[str, Any]:
    families, sizes = np.unique(model.references.labels, return_counts=True)
    calibration, background = model.calibration, model.extra.background
    calibrated = not model.uses_published_rule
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
        "seed": model.recipe.seed,
        "extractor_version": model.extractor_version,
        "families": dict(zip(families.tolist(), sizes.tolist(), strict=True)),
    }
