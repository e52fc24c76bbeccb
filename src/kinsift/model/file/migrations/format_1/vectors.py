"""The default for vectors, and the calibration, in format 1."""

import numpy as np

from kinsift.model.file.migrations.format_1.upgrade import Arrays, Fields, Upgrade

_SCORING = {
    "neighbours": 8,
    "local_classes": 6,
    "sharpness": 1.5,
    "ridge": 0.1,
    "scale_pairs": 4096,
    "shortlist": 16,
    "pivots": 8192,
    "shortlist_votes": 0.1,
    "log_floor": 0.02,
    "runner_up_ratio": 0.75,
}


def _without_boosts(fields: Fields, arrays: Arrays) -> Fields:
    arrays["method/class_boosts"] = np.ones(len(arrays[fields["class_offsets"]["array"]]))
    return fields | {"class_boosts": {"array": "method/class_boosts"}}


UPGRADES = {
    "VectorDefault": Upgrade(
        "vector-default",
        state="ensemble weights class_offsets class_boosts screen band",
        constants=_SCORING | {"cascade": False, "screen": None, "band": None},
        renamed={"panel": "ensemble", "allowances": "class_offsets"},
        rewrite=_without_boosts,
    ),
    "Calibration": Upgrade(
        "calibration",
        constants={
            "class_rejected": None,
            "confidence_curve": None,
            "least_confidence": 0.85,
            "known_ambiguous": None,
            "names_wrong": None,
            "usual_named": None,
        },
    ),
    "Columns": Upgrade("dense-columns"),
    "Forest": Upgrade("forest"),
    "Panel": Upgrade("ensemble", constants={"leaves_as_bytes": False}),
    "Whitening": Upgrade("whitening"),
}
