"""Which function of a new program is which of an old one.

What only one function of each holds gives the first pairs. Then, in each round, every candidate is weighed by its
contents and by its place among the pairs so far, so that sure pairs spread along the calls and the order of the code.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import places_in_runs
from kinsift.features.hashing import combine
from kinsift.kinship.channels.channel import Found
from kinsift.kinship.diffing.candidates import UNPAIRED, Candidates
from kinsift.kinship.diffing.contents import Contents, joined
from kinsift.kinship.diffing.scorer import Scorer, built_in_scorer, chances

ROUNDS = 6
_LEAST_CHANCE = 0.5  # above it, a pair is likelier right than wrong, and no function can be in two
_LEAST_CHANCE_SHOWN = 0.8  # of functions that differ. From it, 19 in 20 pairs of the fitting's releases are right
_LEAST_CHANCE_KEPT = 1e-3  # of a candidate, for the next round
_LEAST_SHARE_OF_LITERALS = 0.1  # generated strangers had 0.03 at most, and the least of real relatives 0.27
_SETTLED = 0.99
_SHORTEST_FIRST_PAIR = 16  # instructions


class Pairs(NamedTuple):
    """For each function of the old program."""

    partners: NDArray[np.int64]  # the new program's function, or `UNPAIRED`
    confidence: NDArray[np.float64]


class Round(NamedTuple):
    """The candidates and their facts, for the training, and the outcome."""

    old: NDArray[np.int64]
    new: NDArray[np.int64]
    facts: NDArray[np.float32]
    pairs: Pairs


def pair_functions(old: Contents, new: Contents, scorer: Scorer | None = None) -> Pairs:
    pairs = no_pairs(old.count)
    if old.count and new.count:
        for each in rounds(old, new, scorer or built_in_scorer()):
            pairs = each.pairs
        _drop((pairs.confidence < _LEAST_CHANCE_SHOWN) & (old.prints != new.prints[pairs.partners]), pairs)
        _drop_guesses(old, new, pairs)
        _follow_identical_callers(old, new, pairs)
        _pair_copies(old, new, pairs)
    return pairs


def rounds(old: Contents, new: Contents, scorer: Scorer) -> Iterator[Round]:
    named = _sole_holders(old.tokenizer.tokens("names"), new.tokenizer.tokens("names"))
    pairs = _first_pairs(old, new)
    _impose(pairs, *named)
    candidates = Candidates(old, new)
    for _ in range(ROUNDS):
        earlier, pairs = pairs, no_pairs(old.count)
        facts = candidates.facts_given(earlier.partners, earlier.confidence > _SETTLED)
        chance = chances(np.exp(scorer.log_odds(facts)), candidates.old, candidates.new)
        likely = np.flatnonzero(chance > _LEAST_CHANCE)
        likely = likely[_are_single(candidates.new[likely])]  # the passes may stop short of agreeing
        _impose(pairs, candidates.old[likely], candidates.new[likely], chance[likely])
        _impose(pairs, *named)
        yield Round(candidates.old, candidates.new, facts, pairs)
        if np.array_equal(pairs.partners, earlier.partners):
            return
        candidates.keep(chance > _LEAST_CHANCE_KEPT)


def no_pairs(count: int) -> Pairs:
    return Pairs(np.full(count, UNPAIRED), np.zeros(count))


def _impose(pairs: Pairs, old: np.ndarray, new: np.ndarray, confidence: np.ndarray | float = 1.0) -> None:
    _drop(np.isin(pairs.partners, new), pairs)
    pairs.partners[old], pairs.confidence[old] = new, confidence


def _drop(is_dropped: NDArray[np.bool_], pairs: Pairs) -> None:
    pairs.partners[is_dropped], pairs.confidence[is_dropped] = UNPAIRED, 0


def _first_pairs(old: Contents, new: Contents) -> Pairs:
    def long_prints(side: Contents) -> Found:
        functions = np.flatnonzero(side.sizes >= _SHORTEST_FIRST_PAIR)
        return side.prints[functions], functions

    pairs = no_pairs(old.count)
    _impose(pairs, *_sole_holders(old.strings, new.strings), _LEAST_CHANCE)
    _impose(pairs, *_sole_holders(long_prints(old), long_prints(new)), _LEAST_CHANCE)
    return pairs


def _sole_holders(old: Found, new: Found) -> tuple[np.ndarray, np.ndarray]:
    """The pairs that alone hold some token, but for a function that is in several such."""
    (old_tokens, old_functions), (new_tokens, new_functions) = old, new
    in_old, in_new = _are_single(old_tokens), _are_single(new_tokens)
    _, old_places, new_places = np.intersect1d(old_tokens[in_old], new_tokens[in_new], True, True)
    keys = old_functions[in_old][old_places].astype(np.int64) << 32 | new_functions[in_new][new_places]
    first, second = np.divmod(np.unique(keys), 1 << 32)
    is_plain = _are_single(first) & _are_single(second)
    return first[is_plain], second[is_plain]


def _are_single(values: np.ndarray) -> NDArray[np.bool_]:
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[inverse] == 1


def _drop_guesses(old: Contents, new: Contents, pairs: Pairs) -> None:
    """Strangers in one style have many functions of like shape. If the pairs share few literals, shape is no evidence.

    Then only those stay that alone hold some string or name, or that have the same instructions.
    """
    if _share_of_literals(old, new, pairs.partners) >= _LEAST_SHARE_OF_LITERALS:
        return
    is_attested = old.tokenizer.function_hashes == new.tokenizer.function_hashes[pairs.partners]
    names = old.tokenizer.tokens("names"), new.tokenizer.tokens("names")
    for first, second in (_sole_holders(old.strings, new.strings), _sole_holders(*names)):
        is_attested[first[pairs.partners[first] == second]] = True
    _drop(~is_attested, pairs)


def _share_of_literals(old: Contents, new: Contents, partners: NDArray[np.int64]) -> float:
    """The share of the paired functions' strings and numbers that their partners hold, on the side that has fewer."""
    paired = np.flatnonzero(partners != UNPAIRED)
    keys = []
    for side, functions in ((old, paired), (new, partners[paired])):
        pair_of = np.full(side.count, UNPAIRED)
        pair_of[functions] = paired
        tokens, holders = joined(side.strings, side.numbers)
        keys.append(np.unique(combine(tokens, pair_of[holders])[pair_of[holders] != UNPAIRED]))
    return (len(np.intersect1d(keys[0], keys[1], assume_unique=True)) + 1) / (min(map(len, keys)) + 1)


def _follow_identical_callers(old: Contents, new: Contents, pairs: Pairs) -> None:
    """Where two identical functions call identical ones in the same turn, those are a pair, whatever their order."""
    is_sure = (pairs.partners != UNPAIRED) & (old.prints == new.prints[pairs.partners]) & _are_single(old.prints)
    (old_users, old_used), (new_users, new_used) = old.uses, new.uses
    old_sites = pairs.partners[old_users] << 32 | places_in_runs(np.bincount(old_users))
    new_sites = new_users << 32 | places_in_runs(np.bincount(new_users))
    kept = is_sure[old_users]
    first, second = _sole_holders((old_sites[kept], old_used[kept]), (new_sites, new_used))
    is_news = (old.prints[first] == new.prints[second]) & (pairs.partners[first] != second)
    _impose(pairs, first[is_news], second[is_news], _SETTLED)


def _pair_copies(old: Contents, new: Contents, pairs: Pairs) -> None:
    """Identical functions that nothing tells apart are paired in their order: they neither came nor went."""
    is_free = new.sizes > 0
    is_free[pairs.partners[pairs.partners != UNPAIRED]] = False
    old_tokens, old_functions, copies = _numbered_copies(old, (pairs.partners == UNPAIRED) & (old.sizes > 0))
    new_tokens, new_functions, _ = _numbered_copies(new, is_free)
    _, old_places, new_places = np.intersect1d(old_tokens, new_tokens, return_indices=True)
    _impose(pairs, old_functions[old_places], new_functions[new_places], _LEAST_CHANCE / copies[old_places])


def _numbered_copies(side: Contents, wanted: NDArray[np.bool_]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A token for "the n-th with this print", its function, and how many have that print."""
    functions = np.flatnonzero(wanted)
    functions = functions[np.argsort(side.prints[functions], kind="stable")]
    counts = np.unique(side.prints[functions], return_counts=True)[1]
    return combine(side.prints[functions], places_in_runs(counts)), functions, counts.repeat(counts)
