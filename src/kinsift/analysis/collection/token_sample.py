"""An index of a few tokens of each program, which finds its likely relatives at a cost that hardly grows.

Of each channel it keeps the rare tokens of lowest hash, so relatives keep the same ones (Broder's min-hash sketch).
A query looks up more tokens than were kept, since it may be larger than its relative.
"""

from __future__ import annotations

from itertools import pairwise

import numpy as np
from scipy import sparse

from kinsift._util.arrays import places_in_runs
from kinsift.analysis.collection.database import Database, listed
from kinsift.kinship.matching.capability import MatchesTokens
from kinsift.kinship.token_sets import CHANNEL_SHIFT

KEPT = 8  # of each channel
LOOKED_UP = 24
MOST_HOLDERS = 2  # what more of the model's families hold tells nothing of kinship
LONGEST_LIST = 16  # a token leads only to its latest samples
_TOKEN_MASK = (1 << 47) - 1  # SQLite stores such a number in six bytes


def sampled_tokens(recognizer: MatchesTokens, x: sparse.csr_array, count: int = KEPT) -> list[np.ndarray]:
    samples = []
    for start, end in pairwise(x.indptr):
        tokens = x.indices[start:end].astype(np.int64, copy=False)  # sorted: by channel, and then by hash
        rare = tokens[recognizer.holders(tokens) <= MOST_HOLDERS]
        ranks = places_in_runs(np.bincount(rare >> CHANNEL_SHIFT))
        samples.append(np.unique(rare[ranks < count] & _TOKEN_MASK).astype("<i8"))
    return samples


def index(database: Database, numbers: list[int], samples: list[np.ndarray]) -> None:
    database.change("INSERT INTO tokens VALUES (?, ?)", _entries(numbers, samples))


def unindex(database: Database, numbers: list[int]) -> None:
    sql = "SELECT sample, indexed FROM json_each(?) JOIN features ON sample = value WHERE indexed IS NOT NULL"
    held = {number: np.frombuffer(tokens, "<i8") for number, tokens in database.query(sql, listed(numbers))}
    database.change("DELETE FROM tokens WHERE token = ? AND sample = ?", _entries(list(held), list(held.values())))


def likely_relatives(database: Database, recognizer: MatchesTokens, x: sparse.csr_array, most: int) -> list[list[int]]:
    """For each row, the numbers of the samples that share most with it, best first. A token's votes add up to 1."""
    samples = sampled_tokens(recognizer, x, LOOKED_UP)
    tokens, columns = np.unique(np.concatenate(samples), return_inverse=True)
    latest = f"SELECT sample FROM tokens WHERE token = value ORDER BY sample DESC LIMIT {LONGEST_LIST}"
    sql = f"SELECT (SELECT json_group_array(sample) FROM ({latest})) FROM json_each(?)"
    lists = [text[1:-1] for text in database.column(sql, listed(tokens.tolist()))]
    lengths = np.array([text.count(",") + bool(text) for text in lists], int)
    numbers, holders = np.unique(np.fromstring(",".join(filter(None, lists)), np.int64, sep=","), return_inverse=True)
    if not len(numbers):
        return [[] for _ in samples]
    held = sparse.csr_array((1 / np.repeat(lengths, lengths), holders, np.cumsum([0, *lengths])))
    bounds = np.cumsum([0, *map(len, samples)])
    votes = sparse.csr_array((np.ones(len(columns)), columns, bounds), (len(samples), len(tokens))) @ held
    votes.sort_indices()
    return [
        numbers[votes.indices[start:end][np.argsort(-votes.data[start:end], kind="stable")[:most]]].tolist()
        for start, end in pairwise(votes.indptr)
    ]


def _entries(numbers: list[int], samples: list[np.ndarray]) -> list[list[int]]:
    """In the table's order, so that each of its pages is visited once."""
    if not numbers:
        return []
    entries = np.column_stack([np.concatenate(samples), np.repeat(numbers, list(map(len, samples)))])
    return entries[np.argsort(entries[:, 0], kind="stable")].tolist()
