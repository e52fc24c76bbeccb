"""The model and its records in format 1."""

from kinsift.model.file.migrations.format_1.upgrade import Upgrade

UPGRADES = {
    "Model": Upgrade(
        "model", renamed={"featurizer": "features", "recognizer": "method", "extractor_version": "extractor"}
    ),
    "Recipe": Upgrade("recipe"),
    "References": Upgrade("references"),
    "ExtraData": Upgrade("extra-data"),
    "NodeModel": Upgrade("node-model"),
}
