"""Comparing sets of tokens: the index, the similarity, the pairing of functions, and grouping."""
