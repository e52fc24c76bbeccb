"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), in which every class weighs the same.

scikit-learn's trees hold a count for each node and class, which thousands of classes cannot afford. These hold one
class in each leaf, and a split costs the same however many classes lie outside its node.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numba import njit

from kinsift.errors import ModelError
from kinsift.openset.numerics.threads import in_threads

LEAF = -1
FEWEST_TREES = 24
WORK_PER_TASK = 2_000_000  # less is not worth a thread


@dataclass
class Forest:
    """The nodes of all trees, end to end."""

    roots: np.ndarray
    column: np.ndarray  # LEAF in a leaf
    threshold: np.ndarray
    target: np.ndarray  # a leaf's class, or else the left child, counted from the root; the right one follows it

    @classmethod
    def grow(cls, x: np.ndarray, y: np.ndarray, trees: int, rng: np.random.Generator, work: float = np.inf) -> Forest:
        """`y` must be sorted. Where trees are so costly that they would look up over `work` values, there are fewer."""
        columns, weights = np.ascontiguousarray(x.T), 1 / np.maximum(np.bincount(y), 1)
        tries, seeds = round(len(columns) ** 0.5), rng.integers(2**32, size=trees)
        first = _grow(columns, y, weights, tries, seeds[0])
        cost = max(first[3] * tries, 1)
        seeds = seeds[1 : int(max(FEWEST_TREES, min(trees, work / cost)))]
        tasks = np.array_split(seeds, 1 + min(len(seeds), len(seeds) * cost // WORK_PER_TASK))
        grown = in_threads(lambda task: [_grow(columns, y, weights, tries, seed) for seed in task], tasks)
        column, threshold, target, _ = zip(first, *(tree for task in grown for tree in task), strict=True)
        roots = np.cumsum([0, *map(len, column[:-1])])
        forest = cls(roots, np.concatenate(column), np.concatenate(threshold), np.concatenate(target))
        vars(forest)["_columns_needed"] = len(columns)  # sound by construction
        return forest

    def leaves(self, x: np.ndarray) -> np.ndarray:
        """For each row and tree, the leaf reached, counted from the tree's root."""
        if self._columns_needed > x.shape[1]:
            raise ModelError("the model is damaged: its trees ask for columns that it lacks")
        return _walk(np.ascontiguousarray(x), self.roots, self.column, self.threshold, self.target)

    def votes(self, leaves: np.ndarray, n_classes: int) -> np.ndarray:
        """For each row and class, the share of trees that name it."""
        cells = self.target[leaves + self.roots] + n_classes * np.arange(len(leaves))[:, None]
        return np.bincount(cells.ravel(), minlength=len(leaves) * n_classes).reshape(-1, n_classes) / len(self.roots)

    @cached_property
    def _columns_needed(self) -> int:
        """Also checks the links, which may come from a file: compiled code trusts them."""
        sizes = np.diff(self.roots, append=len(self.column))
        trees = (slice(root, root + size) for root, size in zip(self.roots, sizes, strict=True))
        if not (
            self.column.shape == self.threshold.shape == self.target.shape
            and self.roots[0] == 0 < sizes.min()
            and all(_is_tree(self.column[tree], self.target[tree]) for tree in trees)
        ):
            raise ModelError("the model is damaged: its trees are not trees")
        return int(self.column.max()) + 1


def _is_tree(column: np.ndarray, target: np.ndarray) -> bool:
    splits = np.flatnonzero(column != LEAF)
    return bool(((column[splits] >= 0) & (splits < target[splits]) & (target[splits] < len(column) - 1)).all())


@njit(cache=True, nogil=True)
def _walk(
    x: np.ndarray, roots: np.ndarray, column: np.ndarray, threshold: np.ndarray, target: np.ndarray
) -> np.ndarray:
    leaves = np.empty((len(x), len(roots)), np.int32)
    trees, nodes = np.empty(len(roots), np.uint32), np.empty(len(roots), np.uint32)
    for row in range(len(x)):
        values, reached, walking = x[row], leaves[row], 0
        for tree in range(len(roots)):
            trees[walking], nodes[walking], reached[tree] = tree, roots[tree], 0
            walking += column[roots[tree]] != LEAF
        # All trees take a step together, with no branch to mispredict. Those that reach a leaf drop out.
        while walking:
            left = np.uint64(0)
            for i in range(walking):
                walker, node = trees[i], nodes[i]
                child = target[node] + (values[np.uint32(column[node])] > threshold[node])
                reached[walker], trees[left], nodes[left] = child, walker, roots[walker] + child
                left += np.uint64(column[nodes[left]] != LEAF)
            walking = int(left)
    return leaves


@njit(cache=True, nogil=True)
def _grow(
    columns: np.ndarray, y: np.ndarray, weights: np.ndarray, tries: int, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """One tree, and the sum of its nodes' sizes. Each node owns a stretch of `rows`, which stays sorted by class."""
    np.random.seed(seed)
    size = len(y)
    column, target = np.empty(2 * size, np.int32), np.empty(2 * size, np.int32)
    threshold = np.empty(2 * size, np.float32)
    starts, ends = np.empty(2 * size, np.int64), np.empty(2 * size, np.int64)
    rows, spare, values = np.empty(size, np.uint32), np.empty(size, np.uint32), np.empty(size, np.float32)
    run_ends, run_weights, deck = np.empty(size, np.int64), np.empty(size), np.arange(len(columns))
    for row in range(size):
        rows[row] = row
    starts[0], ends[0], node, nodes, visits = 0, size, 0, 1, 0
    while node < nodes:
        members = rows[starts[node] : ends[node]]
        runs = _find_runs(members, y, weights, run_ends, run_weights)
        column[node], threshold[node] = LEAF, 0
        if runs > 1:
            column[node], threshold[node] = _split(columns, members, run_ends[:runs], run_weights, deck, tries, values)
        if column[node] == LEAF:  # equal rows of several classes share the trees' votes
            target[node] = y[members[np.random.randint(len(members))]]
        else:
            middle = starts[node] + _partition(members, columns[column[node]], threshold[node], spare)
            starts[nodes], ends[nodes], starts[nodes + 1], ends[nodes + 1] = starts[node], middle, middle, ends[node]
            target[node] = nodes
            nodes += 2
        node, visits = node + 1, visits + len(members)
    return column[:nodes].copy(), threshold[:nodes].copy(), target[:nodes].copy(), visits


@njit(cache=True)
def _find_runs(
    members: np.ndarray, y: np.ndarray, weights: np.ndarray, run_ends: np.ndarray, run_weights: np.ndarray
) -> int:
    """Note where each class ends among `members`, and its weight. Returns the number of classes."""
    runs = 0
    for i in range(len(members)):
        if i + 1 == len(members) or y[members[i]] != y[members[i + 1]]:
            run_ends[runs], run_weights[runs] = i + 1, weights[y[members[i]]]
            runs += 1
    return runs


@njit(cache=True, fastmath=True)
def _split(
    columns: np.ndarray,
    members: np.ndarray,
    run_ends: np.ndarray,
    run_weights: np.ndarray,
    deck: np.ndarray,
    tries: int,
    values: np.ndarray,
) -> tuple[int, np.float32]:
    """The best of `tries` random cuts, each in another column that varies here. LEAF if none varies."""
    best_column, best_cut, least_entropy = LEAF, np.float32(0), 1e300
    for drawn in range(len(deck)):
        other = drawn + int(np.random.random() * (len(deck) - drawn))
        deck[drawn], deck[other] = deck[other], deck[drawn]
        column = columns[deck[drawn]]
        low = high = column[members[0]]
        for i in range(len(members)):
            values[i] = column[members[i]]
            low, high = min(low, values[i]), max(high, values[i])
        if low == high:
            continue
        cut = np.float32(low + (high - low) * np.random.random())
        cut = cut if cut < high else low
        entropy = _entropy_after(values, cut, run_ends, run_weights)
        if entropy < least_entropy:
            best_column, best_cut, least_entropy = deck[drawn], cut, entropy
        tries -= 1
        if not tries:
            break
    return best_column, best_cut


@njit(cache=True, fastmath=True)
def _entropy_after(values: np.ndarray, cut: np.float32, run_ends: np.ndarray, run_weights: np.ndarray) -> float:
    """The entropy of the classes on each side of the cut, times that side's weight, summed."""
    left = right = entropy = 0.0
    start = 0
    for run, end in enumerate(run_ends):
        below = 0
        for value in values[start:end]:
            below += value <= cut
        in_left, in_right = below * run_weights[run], (end - start - below) * run_weights[run]
        entropy -= _times_log(in_left) + _times_log(in_right)
        left, right, start = left + in_left, right + in_right, end
    return entropy + _times_log(left) + _times_log(right)


@njit(cache=True)
def _times_log(weight: float) -> float:
    return weight * np.log(weight) if weight > 0 else 0.0


@njit(cache=True)
def _partition(members: np.ndarray, column: np.ndarray, cut: float, spare: np.ndarray) -> int:
    """Move the members at or below the cut to the front, keeping their order. Returns how many they are."""
    left = right = 0
    for row in members:
        members[left] = spare[right] = row
        goes_left = column[row] <= cut
        left, right = left + goes_left, right + (not goes_left)
    for i in range(right):
        members[left + i] = spare[i]
    return left
