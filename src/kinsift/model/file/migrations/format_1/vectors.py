"""The default for vectors, and the calibration, in format 1."""

from kinsift.model.file.migrations.format_1.upgrade import Upgrade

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

UPGRADES = {
    "VectorDefault": Upgrade(
        "vector-default",
        state="ensemble weights class_offsets",
        constants=_SCORING,
        renamed={"panel": "ensemble", "allowances": "class_offsets"},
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
    "Panel": Upgrade("ensemble"),
    "Whitening": Upgrade("whitening"),
}
