"""From format 2, whose recipes kept only the class's name of a loss or detector that was given as an object."""

from __future__ import annotations

from typing import Any

_NETWORK_KEYS = {"model": "method", "node-model": "network"}


def with_given_parts(tree: Any) -> Any:
    """The network has the detector among its settings. Of a loss, nothing but the name is left."""
    if not isinstance(tree, dict) or tree.get("type") not in _NETWORK_KEYS:
        return tree
    settings, recipe = tree[_NETWORK_KEYS[tree["type"]]].get("settings", {}), dict(tree["recipe"])
    if isinstance(recipe["detector"], str) and isinstance(settings.get("detector"), dict):
        recipe["detector"] = settings["detector"]
    if isinstance(recipe["loss"], str) and settings.get("loss") == "custom":
        recipe["loss"] = {"type": "saved-loss", "name": recipe["loss"], "arguments": None, "weights": {"dict": {}}}
    return tree | {"recipe": recipe}
