"""The features and method that format 1 had for programs.

Its rows hold runtimes and libraries too. They are marked as sifted with no knowledge at all, so that a model takes the
common code out and builds its index anew when it is opened. The settings are those with which format 2 began.
"""

from kinsift.model.file.migrations.format_1.upgrade import Arrays, Fields, Upgrade

_FEATURES = {
    "channels": {
        "tuple": [
            "functions",
            "instruction pairs",
            "call edges",
            "import call pairs",
            "constants",
            "imports",
            "strings",
            "words",
            "names",
            "number runs",
            "flow steps",
            "function prints",
            "import steps",
            "function codes",
        ]
    },
    "shortest_function": 8,
    "pair_sampling": 4,
    "most_tokens": 384,
    "most_function_hashes": 1536,
    "attribution": {
        "type": "attribution-settings",
        "known_hash": 3.0,
        "popular_hash": 1.0,
        "unknown_hash": {"tuple": [-2.3, -0.6, -0.1]},
        "known_hash_lessened": {"tuple": [0.0, -0.7, -1.5]},
        "unreached": -0.22,
        "long_function": 24,
        "known_print": 1.0,
        "unknown_print": -0.1,
        "known_string": 2.5,
        "unknown_string": -1.5,
        "inlined": {"tuple": ["Cython runtime"]},
        "fewest_inlined": 5,
        "least_generated": 0.1,
        "beside_unknown": 0.25,
        "surely_own": -3.0,
        "long_string": 24,
        "known_constant": 0.7,
        "common_caller": 1.0,
        "strongest": 6.0,
        "switch": 3.5,
        "rounds": 3,
        "string_window": 8,
        "string_agreement": 0.7,
        "library_itself": 0.9,
    },
    "knowledge": "",
}
_METHOD = {
    "max_rows": None,
    "similarity": {
        "type": "token-similarity",
        "strengths": {"tuple": [0.6, 0.4, 0.4, 0.45, 0.35, 0.15, 0.8, 0.6, 0.75, 0.75, 0.55, 0.6, 0.5, 0.2]},
        "floors": {"tuple": [10.0, 60.0, 20.0, 20.0, 20.0, 40.0, 8.0, 8.0, 10.0, 15.0, 60.0, 12.0, 20.0, 40.0]},
        "chance": 2.0,
        "generic": {"tuple": [1, 2, 3, 5, 7, 10, 12, 13]},
        "unsupported": 0.4,
        "support": 5.0,
        "growth": 0.3,
        "rarity": 3.0,
        "most_classes": 8,
    },
    "shared_layer": {
        "type": "shared-layer",
        "fewest_shared": 40,
        "fewest_apart": 4,
        "calls_out": 2,
        "calls_out_per_unit_apart": 0.05,
    },
    "least_similarity": 0.15,
    "ample_similarity": 0.5,
    "ambiguous_ratio": 0.9,
    "longest_list": 64,
    "compared_whole": 4,
    "most_compared_whole": 24,
    "unmeasured": 0,
}


def _without_index(fields: Fields, arrays: Arrays) -> Fields:
    return {key: value for key, value in fields.items() if key != "weights"} | {"index": None}


UPGRADES = {
    "ProgramTokens": Upgrade("program-tokens", state="knowledge", constants=_FEATURES),
    "TokenNeighbours": Upgrade(
        "token-neighbours", "index classes common unmeasured", constants=_METHOD, rewrite=_without_index
    ),
    "TokenIndex": Upgrade("token-index"),
}
