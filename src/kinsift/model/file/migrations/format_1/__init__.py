"""From format 1, which named classes by module path and kept settings and state in one list of fields."""

from __future__ import annotations

from typing import Any

import numpy as np

from kinsift.model.file.migrations.format_1 import features, methods, models, programs, vectors

# Format 1's class names are distinct without their modules.
_UPGRADES = features.UPGRADES | methods.UPGRADES | models.UPGRADES | programs.UPGRADES | vectors.UPGRADES


def migrate(tree: Any, arrays: dict[str, np.ndarray]) -> tuple[Any, dict[str, np.ndarray]]:
    arrays = dict(arrays)

    def upgraded(node: Any) -> Any:
        match node:
            case list():
                return [upgraded(item) for item in node]
            case {"tuple": items}:
                return {"tuple": upgraded(items)}
            case {"dict": members}:
                return {"dict": {key: upgraded(member) for key, member in members.items()}}
            case {"class": str(path), "fields": dict(fields)}:
                upgrade = _UPGRADES[path.partition(":")[2]]
                return upgrade.node({key: upgraded(member) for key, member in fields.items()}, arrays)
        return node

    return upgraded(tree), arrays
