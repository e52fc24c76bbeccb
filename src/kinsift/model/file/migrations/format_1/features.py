"""The featurizers of format 1, but for that of program tokens."""

from kinsift.model.file.migrations.format_1.upgrade import Upgrade

UPGRADES = {
    "BehaviourTokens": Upgrade("behaviour-tokens", state=""),
    "CallGraphVector": Upgrade("call-graph-vector", state=""),
    "GraphFeatures": Upgrade("graph-features", state="vocabulary"),
    "ImageFeatures": Upgrade("image-features", state="shape are_bytes channels_last"),
    "SequenceFeatures": Upgrade("sequence-features", state="vocabulary runs"),
    "TableFeatures": Upgrade(
        "table-features", state="columns named is_sparse categories gapped scales", constants={"gap_flags": True}
    ),
    "PackedGraphs": Upgrade("packed-graphs", state="node_features"),
    "CallGraphs": Upgrade("packed-call-graphs", state="opcode_vectors api_vectors"),
    "TraceTokens": Upgrade("packed-traces", state="vocabulary"),
    "Categories": Upgrade("categories"),
    "ColumnScales": Upgrade("column-scales"),
    "TokenColumns": Upgrade("token-columns"),
    "TokenVectors": Upgrade("token-vectors"),
}
