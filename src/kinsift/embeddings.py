"""scikit-learn transformers that learn vectors without labels: for tokens in sequences, and for a graph's nodes."""

from kinsift._util.importing import naming_extras

with naming_extras():
    from kinsift.openset.embeddings.nodes import DNGR, LINE
    from kinsift.openset.embeddings.tokens import GloVe, SkipGram

__all__ = ["DNGR", "LINE", "GloVe", "SkipGram"]
