"""Which projects are not unrelated: those of one author, and forks."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

_MOST_HOLDERS = 8  # text that more projects hold says nothing of a fork
_FEWEST_SHARED = 20
_FORK_SHARE = 0.5  # of the larger project's rare strings, so that using a library is not being its fork


def clans(authors: list[str], strings: list[np.ndarray]) -> np.ndarray:
    """A number for each project, equal for related ones. `strings` are each project's distinct tokens of text."""
    first_by_author = {author: project for project, author in reversed(list(enumerate(authors)))}
    links = [(project, first_by_author[author]) for project, author in enumerate(authors) if author]
    links += _forks(strings)
    first, second = np.array(links, int).reshape(-1, 2).T
    graph = sparse.coo_array((np.ones(len(links)), (first, second)), (len(authors),) * 2)
    return connected_components(graph, directed=False)[1]


def _forks(strings: list[np.ndarray]) -> list[tuple[int, int]]:
    projects = np.arange(len(strings)).repeat(list(map(len, strings)))
    _, columns, holders = np.unique(np.concatenate(strings), return_inverse=True, return_counts=True)
    is_rare = holders[columns] <= _MOST_HOLDERS
    entries = np.ones(is_rare.sum(), np.int32), (projects[is_rare], columns[is_rare])
    held = sparse.csr_array(entries, (len(strings), len(holders)))
    shared = (held @ held.T).tocoo()
    sizes = np.diff(held.indptr)
    larger = np.maximum(sizes[shared.row], sizes[shared.col])
    is_fork = (shared.data >= _FEWEST_SHARED) & (shared.data >= _FORK_SHARE * larger)
    return list(zip(shared.row[is_fork].tolist(), shared.col[is_fork].tolist(), strict=True))
