"""The embeddings of tokens and nodes, by name."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from kinsift._util.checks import check_names, chosen
from kinsift.openset.embeddings.nodes import DNGR, LINE
from kinsift.openset.embeddings.tokens import GloVe, SkipGram

EMBEDDINGS: dict[str, Any] = {"skip-gram": SkipGram, "glove": GloVe, "line": LINE, "dngr": DNGR}


def build_embedding(name: str, dimension: int, seed: int, options: Mapping[str, Any]) -> Any:
    """The unfitted transformer, with the user's `vector_options`."""
    embedding = chosen(EMBEDDINGS, name, "the embedding")(dimension, random_state=seed)
    check_names(options, embedding.get_params().keys() - {"dimension"}, name)
    return embedding.set_params(**options)
