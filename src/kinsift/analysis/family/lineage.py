"""A family's variants, and how they descend from one another, by its rows alone.

Descent is the tree that needs the fewest changes. Its root is the variant that was seen first. Without dates it is the
one from which size grows most steadily with distance along the tree, since programs mostly grow.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import depth_first_order, minimum_spanning_tree, shortest_path

from kinsift.kinship.channels.table import CHANNELS
from kinsift.kinship.channels.text import STRINGS
from kinsift.kinship.token_sets import CHANNEL_SHIFT, FUNCTION_CHANNEL, MOST_CHANNELS, TokenSet, channel_steps, steps_of

MOST_VARIANTS = 100
# Two samples are of one variant while fewer than these shares of their texts and functions stand in only one of them.
SAME_TEXT, SAME_CODE = 0.02, 0.1
FEWEST_CHANGES = 3
FEWEST_TEXTS = 10  # with fewer, two builds cannot be seen to come from one source
BUILT_ALIKE = 0.4  # the share of equal functions from which two samples are taken to come from one compiler
CODE_WEIGHT = 0.02  # a compiler changes more code than a version does, so code decides only where text cannot
STEPS_PER_FUNCTION = 8  # about; unlike a function's hash, its steps outlast a change of compiler
LEAST_GROWTH, LEAST_STEADINESS = 1.1, 0.7  # below either, the direction is a guess
MOSTLY_DATED = 0.9  # of the variants
_LEAST_DISTANCE = 1e-6  # to SciPy, 0 is no link at all

Order = Literal["dates", "growth", "guess"]


class Change(NamedTuple):
    """From a variant's parent to itself. The pairs count what came and what went."""

    new_strings: np.ndarray  # as tokens
    strings: tuple[int, int]
    functions: tuple[int, int] | None  # None if the two were not built alike


class Branch(NamedTuple):
    rows: np.ndarray  # its samples; the first is the one that stands for it
    distinctness: int  # its place when the variants are taken in turn, each as unlike the earlier ones as can be
    parent: int | None = None  # its place in the list
    change: Change | None = None


@dataclass(frozen=True)
class Part:
    """The samples' tokens in some channels, all thinned out as much as the largest sample's are."""

    held: sparse.csr_array  # samples x `tokens`
    tokens: np.ndarray

    @classmethod
    def of(cls, x: sparse.csr_array, channels: tuple[str, ...]) -> Part:
        limits = np.zeros(MOST_CHANNELS + 8, np.int64)
        numbers = [CHANNELS[name].number for name in channels]
        limits[numbers] = (1 << CHANNEL_SHIFT) // channel_steps(x, max(numbers) + 1).max(axis=1).astype(int)[numbers]
        entries = np.flatnonzero(x.indices & (1 << CHANNEL_SHIFT) - 1 < limits[x.indices >> CHANNEL_SHIFT])
        tokens, columns = np.unique(x.indices[entries], return_inverse=True)
        layout = np.ones(len(entries), np.float32), columns, entries.searchsorted(x.indptr)
        return cls(sparse.csr_array(layout, (x.shape[0], len(tokens))), tokens)

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.held.indptr)

    def changes_from(self, row: int) -> np.ndarray:
        """For each sample, the tokens that stand in only one of the two."""
        shared = self.held @ self.held[[row]].toarray()[0]
        return self.sizes + self.sizes[row] - 2 * shared.astype(np.int64)


class _Samples:
    def __init__(self, x: sparse.csr_array) -> None:
        self.text = Part.of(x, ("strings", "names"))
        self.functions = Part.of(x, ("functions",))
        self.steps = Part.of(x, ("flow steps", "script phrases"))
        self.sizes = self.text.sizes + CODE_WEIGHT * (self.functions.sizes + self.steps.sizes / STEPS_PER_FUNCTION)

    def compared_with(self, row: int) -> tuple[np.ndarray, np.ndarray]:
        """Each sample's distance from this one, and how they differ, on a scale on which 1 makes another variant."""
        text, functions, steps = (part.changes_from(row) for part in (self.text, self.functions, self.steps))
        texts, counts = self.text.sizes, self.functions.sizes
        is_alike = _are_built_alike((counts + counts[row] - functions) / 2, counts, counts[row])
        code_tells = is_alike | (np.minimum(texts, texts[row]) < FEWEST_TEXTS)
        by_text = text / np.maximum(SAME_TEXT * texts[row], FEWEST_CHANGES)
        by_code = code_tells * functions / np.maximum(SAME_CODE * counts[row], FEWEST_CHANGES)
        return text + CODE_WEIGHT * (functions + steps / STEPS_PER_FUNCTION), np.maximum(by_text, by_code)


def descent(x: sparse.csr_array, dates: np.ndarray) -> tuple[list[Branch], Order]:
    """The variants, each followed by all its descendants, and what told the root."""
    samples = _Samples(x)
    centres, distances, variants = _variants(samples)
    members = [np.flatnonzero(variants == number) for number in range(len(centres))]
    tree = minimum_spanning_tree(np.triu(distances + _LEAST_DISTANCE, 1))
    first_seen = np.array([np.fmin.reduce(dates[rows]) for rows in members])
    root, ordered_by = _root(tree, samples.sizes[centres], first_seen)

    order, parents = depth_first_order(tree, root, directed=False)
    places = np.argsort(order)
    branches = []
    for variant in order.tolist():
        rows = members[variant][np.argsort(members[variant] != centres[variant], kind="stable")]
        if variant == root:
            branches.append(Branch(rows, variant))
        else:
            old, new = (TokenSet.of(x, centres[each]) for each in (parents[variant], variant))
            branches.append(Branch(rows, variant, int(places[parents[variant]]), _change(old, new)))
    return branches, ordered_by


def _change(old: TokenSet, new: TokenSet) -> Change:
    old_strings, new_strings, step = _comparable(old, new, STRINGS.number)
    added, removed = np.setdiff1d(new_strings, old_strings), np.setdiff1d(old_strings, new_strings)
    strings = step * len(added), step * len(removed)
    old_code, new_code, step = _comparable(old, new, FUNCTION_CHANNEL)
    shared = len(np.intersect1d(old_code, new_code))
    functions = step * (len(new_code) - shared), step * (len(old_code) - shared)
    return Change(added, strings, functions if _are_built_alike(shared, len(old_code), len(new_code)) else None)


def _comparable(old: TokenSet, new: TokenSet, channel: int) -> tuple[np.ndarray, np.ndarray, int]:
    """Their tokens of a channel at the coarser of their steps, and that step."""
    old, new = old.in_channel(channel), new.in_channel(channel)
    step = int(steps_of(np.append(old.values, new.values)).max(initial=1))
    limit = (channel << CHANNEL_SHIFT) + (1 << CHANNEL_SHIFT) // step
    return old.tokens[old.tokens < limit], new.tokens[new.tokens < limit], step


def _are_built_alike(shared_functions: ArrayLike, first: ArrayLike, second: ArrayLike) -> np.ndarray:
    """`first` and `second` count the two samples' functions."""
    return np.asarray(shared_functions) >= BUILT_ALIKE * np.minimum(first, second)


def _variants(samples: _Samples) -> tuple[list[int], np.ndarray, np.ndarray]:
    """A sample for each variant, the distances between those, and every sample's variant.

    Each next one is the sample that differs most from all before it.
    """
    centres: list[int] = []
    distances = []
    least, variants = np.full(len(samples.sizes), np.inf), np.zeros(len(samples.sizes), int)
    while len(centres) < MOST_VARIANTS and least.max() >= 1:
        centres.append(int(least.argmax() if centres else samples.sizes.argmin()))
        distance, difference = samples.compared_with(centres[-1])
        distances.append(distance)
        variants[difference < least] = len(centres) - 1
        least = np.minimum(least, difference)
    return centres, np.array(distances)[:, centres], variants


def _root(tree: sparse.csr_array, sizes: np.ndarray, first_seen: np.ndarray) -> tuple[int, Order]:
    paths = shortest_path(tree, directed=False)
    paths, growth = paths - paths.mean(axis=1, keepdims=True), sizes - sizes.mean()
    steadiness = paths @ growth / (np.linalg.norm(paths, axis=1) * np.linalg.norm(growth) + 1e-9)  # a correlation
    dated = first_seen[~np.isnan(first_seen)]
    if len(set(dated)) > 1 and len(dated) >= MOSTLY_DATED * len(first_seen):
        return int(np.lexsort((-steadiness, first_seen))[0]), "dates"
    root = int(steadiness.argmax())
    has_grown = steadiness[root] >= LEAST_STEADINESS and sizes.max() >= LEAST_GROWTH * sizes[root]
    return root, "growth" if has_grown else "guess"
