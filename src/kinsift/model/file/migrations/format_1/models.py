"""The model and its records in format 1."""

import numpy as np

from kinsift.model.file.migrations.format_1.upgrade import Arrays, Fields, Upgrade


def _undated_and_unweighted(fields: Fields, arrays: Arrays) -> Fields:
    count = len(fields["ids"])
    arrays["references/dates"] = np.full(count, np.nan)
    arrays["references/weights"] = np.ones(count)
    return fields | {"dates": {"array": "references/dates"}, "weights": {"array": "references/weights"}}


UPGRADES = {
    "Model": Upgrade(
        "model",
        constants={"recall_score": None},
        renamed={"featurizer": "features", "recognizer": "method", "extractor_version": "extractor"},
    ),
    "Recipe": Upgrade("recipe", constants={"max_unknown_named": None}),
    "References": Upgrade("references", rewrite=_undated_and_unweighted),
    "ExtraData": Upgrade("extra-data"),
    "NodeModel": Upgrade("node-model"),
}
