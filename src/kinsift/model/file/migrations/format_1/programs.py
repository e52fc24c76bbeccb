"""The features and method that format 1 had for programs."""

from kinsift.model.file.migrations.format_1.upgrade import Upgrade

UPGRADES = {
    "ProgramTokens": Upgrade("program-tokens", state=""),
    "TokenNeighbours": Upgrade(
        "token-neighbours", state="index classes common weights", constants={"max_rows": 100_000}
    ),
    "TokenIndex": Upgrade("token-index"),
}
