"""From format 2, whose tokens had room for 16 channels, and which kept the channels' settings and weights by position.

The rows are marked as sifted with no knowledge at all, so that a model builds its index anew when it is opened.
Format 2 also had no record of what had been done to a model since its training.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from kinsift.model.file.migrations.format_2_recipes import with_given_parts

Node: TypeAlias = dict[str, Any]
Arrays: TypeAlias = dict[str, np.ndarray]

OLD_COLUMNS, NEW_COLUMNS = 1 << 62, 127 << 56
_OLD_IDENTITY, _NEW_IDENTITY = 15, 126
_ENCODER = "3526222810e93baa"
# The channels in the order of their numbers, with the settings that format 2 left to the code.
_FINDERS: dict[str, dict[str, int]] = {
    "functions": {},
    "instruction pairs": {},
    "call edges": {},
    "import call pairs": {},
    "constants": {},
    "imports": {},
    "strings": {},
    "words": {"shortest_word": 5},
    "names": {},
    "number runs": {"length": 3},
    "flow steps": {"largest_passed": 128, "blank_blocks": 2},
    "function prints": {"fewest_facts": 3},
    "import steps": {"largest_passed": 16, "blank_blocks": 2},
    "function codes": {"shortest_function": 24, "peaks": 5, "chosen": 3},
}
# No row of format 2 is a script, so its model can take these: the finder's settings, strength, floor and is_generic.
_SCRIPT_CHANNELS: dict[str, tuple[dict[str, int], float, float, bool]] = {
    "script phrases": ({}, 0.4, 20.0, False),
    "script words": ({}, 0.15, 20.0, True),
    "script variables": ({}, 0.25, 12.0, False),
    "script runs": ({"length": 4}, 0.2, 40.0, True),
}
_OUTLINE = {"type": "outline-settings", "largest_offset": 0xFFFF, "thunk_instructions": 2, "farthest_field": 256}
_UNRECORDED_EDITS = {
    "type": "edits",
    **{name: {"tuple": []} for name in ("added", "moved", "removed", "names")},
    "has_goodware": False,
    "in_place": False,
    "is_complete": False,
}


def migrate(tree: Any, arrays: Arrays) -> tuple[Any, Arrays]:
    token_arrays: set[str] = set()

    def upgraded(node: Any) -> Any:
        if isinstance(node, list):
            return [upgraded(item) for item in node]
        if not isinstance(node, dict):
            return node
        match node:
            case {"dict": dict(members)}:  # its keys are a user's, so they are no tags
                return {"dict": {key: upgraded(member) for key, member in members.items()}}
            case {"sparse": [_, {"array": str(columns)}, _], "shape": [rows, width]} if width == OLD_COLUMNS:
                token_arrays.add(columns)
                return node | {"shape": [rows, NEW_COLUMNS]}
            case {"type": "program-tokens"}:
                return _program_tokens(node)
            case {"type": "token-neighbours"}:
                token_arrays.add(node["state"]["common"]["array"])
                return _token_neighbours(node)
        return {key: upgraded(member) for key, member in node.items()}

    tree = with_given_parts(upgraded(tree))
    if isinstance(tree, dict) and tree.get("type") == "model":
        tree["edits"] = _UNRECORDED_EDITS
    return tree, arrays | {name: shortened_tokens(arrays[name]) for name in token_arrays}


def shortened_tokens(tokens: np.ndarray) -> np.ndarray:
    """Each hash gives its last two bits to the channel's number, which keeps the tokens' order."""
    shortened = tokens.astype(np.int64) >> 2
    shortened[shortened >> 56 == _OLD_IDENTITY] += _NEW_IDENTITY - _OLD_IDENTITY << 56
    return shortened


def _program_tokens(node: Node) -> Node:
    old = node["settings"]
    finders = _FINDERS | {
        "functions": {"shortest_function": old["shortest_function"]},
        "instruction pairs": {"sampling": old["pair_sampling"]},
        **{name: finder for name, (finder, *_) in _SCRIPT_CHANNELS.items()},
    }
    channels = {
        name: {
            "type": "channel-settings",
            "version": 1,
            "most_tokens": old["most_function_hashes" if name == "functions" else "most_tokens"],
            "finder": {"dict": finders[name]},
        }
        for name in (*old["channels"]["tuple"], *_SCRIPT_CHANNELS)
    }
    settings = {
        "views": old["views"],
        "channels": {"dict": channels},
        "outline": _OUTLINE,
        "fewest_own_tokens": 10,
        "attribution": old["attribution"] | {"longest_chain": 8},
    }
    return node | {"settings": settings, "state": {"knowledge": "", "encoder": _ENCODER}}


def _token_neighbours(node: Node) -> Node:
    similarity = dict(node["settings"]["similarity"])
    strengths, floors, generic = (similarity.pop(key)["tuple"] for key in ("strengths", "floors", "generic"))
    weights = {
        name: {"type": "channel-weight", "strength": strength, "floor": floor, "is_generic": number in generic}
        for number, (name, strength, floor) in enumerate(zip(_FINDERS, strengths, floors, strict=True))
    }
    for name, (_, strength, floor, is_generic) in _SCRIPT_CHANNELS.items():
        weights[name] = {"type": "channel-weight", "strength": strength, "floor": floor, "is_generic": is_generic}
    settings = node["settings"] | {"similarity": similarity | {"weights": {"dict": weights}}}
    del settings["shared_layer"]  # the judge has taken its place
    return node | {"settings": settings, "state": node["state"] | {"index": None, "judge": ""}}
