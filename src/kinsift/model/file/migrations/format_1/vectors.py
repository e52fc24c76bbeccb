"""The default for vectors, and the calibration, in format 1."""

from kinsift.model.file.migrations.format_1.upgrade import Upgrade

UPGRADES = {
    "VectorDefault": Upgrade("vector-default", state=""),
    "Calibration": Upgrade("calibration"),
    "Columns": Upgrade("dense-columns"),
    "Forest": Upgrade("forest"),
    "Panel": Upgrade("ensemble"),
    "Whitening": Upgrade("whitening"),
}
