"""The featurizers of format 1, but for that of program tokens."""

from kinsift.model.file.migrations.format_1.upgrade import Upgrade

UPGRADES = {
    "BehaviourTokens": Upgrade("behaviour-tokens", state="", constants={"most_constants": 16}),
    "CallGraphVector": Upgrade("call-graph-vector", state=""),
    "GraphFeatures": Upgrade(
        "graph-features",
        state="vocabulary name_vocabulary name_weight name_meanings",
        constants={"numbered": ".*", "name_vocabulary": None, "name_weight": 0.0, "name_meanings": []},
    ),
    "ImageFeatures": Upgrade("image-features", state="shape are_bytes channels_last", constants={"picture_side": 64}),
    "SequenceFeatures": Upgrade(
        "sequence-features",
        state="vocabulary runs",
        constants={"ignore_case": False, "openings": {"tuple": []}, "arguments": False, "columns_per_trace": None},
    ),
    "TableFeatures": Upgrade(
        "table-features",
        state="columns named is_sparse categories gapped scales placeholders ranges",
        constants={"gap_flags": True, "damped": False, "placeholders": {"dict": {}}, "ranges": None},
    ),
    "PackedGraphs": Upgrade("packed-graphs", state="node_features"),
    "CallGraphs": Upgrade("packed-call-graphs", state="opcode_vectors api_vectors"),
    "Categories": Upgrade("categories", constants={"spare": 8, "any_spelling": False}),
    "ColumnScales": Upgrade("column-scales", constants={"limit": 1e6, "damped": False}),
    "TokenColumns": Upgrade("token-columns"),
    "TokenVectors": Upgrade("token-vectors"),
}
