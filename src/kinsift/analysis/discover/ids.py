"""Which id each group of a fresh clustering takes, given the clusters that its members were in."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Succession:
    ids: dict[int, str]  # by group. One that is missing needs a new id
    mergers: dict[str, str]  # from each id that ends to the one that takes it over


def succession(labels: Sequence[int], previous: Sequence[str | None], partial: Mapping[str, int]) -> Succession:
    """Each old id goes to the group that holds most of its samples. Where several meet, the largest one's lasts.

    `labels` and `previous` have each sample's group, or -1, and its old id. `partial` has the sizes of the clusters
    that took part with only some of their members. Those are never split: one merges if most of those members say so,
    and else lends its id to any group of theirs that has none.
    """
    spread: dict[str, Counter[int]] = defaultdict(Counter)
    for label, old in zip(labels, previous, strict=True):
        if old is not None:
            spread[old][label] += 1
    claims: dict[int, list[tuple[int, str]]] = defaultdict(list)
    loans: dict[int, list[tuple[int, str]]] = defaultdict(list)
    for old, counts in spread.items():
        groups = sorted((label for label in counts if label >= 0), key=lambda label: (-counts[label], label))
        if groups and (old not in partial or 2 * counts[groups[0]] > counts.total()):
            claims[groups[0]].append((-partial.get(old, counts[groups[0]]), old))
        for label in groups if old in partial else ():
            loans[label].append((-counts[label], old))
    ids = {label: min(claimants)[1] for label, claimants in claims.items()}
    mergers = {old: ids[label] for label, claimants in claims.items() for _, old in claimants if old != ids[label]}
    for label, lenders in loans.items():
        lender = min(lenders)[1]
        ids.setdefault(label, mergers.get(lender, lender))
    return Succession(ids, mergers)
