"""Which of the usable patterns go into a rule, and how many of them a file must hold."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from kinsift.analysis.rules.patterns import Pattern

FEWEST_MATCHES = 3
FEWEST_WEAK = 4
USUAL = 20  # patterns of a group, if all members hold them
MOST = 40
WANTED_PER_MEMBER = 8
# The share of a member's patterns that must be left in a later version. Its authors' other work may hold a quarter.
NEEDED_TEXT, NEEDED_CODE = 0.5, 0.3
ALIKE = 0.5  # of the words of two texts


class Group(NamedTuple):
    letter: str  # that begins the patterns' names
    patterns: list[Pattern]
    needed: int


def groups_of(patterns: Sequence[Pattern], members: Sequence[set[str]]) -> list[Group]:
    """Any one group suffices for a match. `members` are the sources of the patterns that each holds."""
    ranked = sorted(patterns, key=lambda pattern: pattern.rank)
    texts, weak, code = ([each for each in ranked if each.kind == kind] for kind in ("text", "weak", "code"))
    chosen = _chosen(texts, members)
    lacking = [held for held in members if _count(chosen, held) < WANTED_PER_MEMBER]
    code_group = _group("c", _chosen(code, lacking), lacking, NEEDED_CODE)
    text_group = _group("s", chosen, members, NEEDED_TEXT)
    if any(_count(chosen, held) < FEWEST_MATCHES for held in members):
        text_group += _group("w", _chosen([*texts, *weak], lacking), lacking, NEEDED_TEXT, least=FEWEST_WEAK)
    return text_group + code_group


def _chosen(ranked: Sequence[Pattern], members: Sequence[set[str]]) -> list[Pattern]:
    """The best, and then the best of those members that hold too few of them."""
    chosen: list[Pattern] = []
    counts = [0] * len(members)
    for pattern in ranked:
        holders = [number for number, held in enumerate(members) if pattern.source in held]
        is_wanted = len(chosen) < USUAL or any(counts[number] < WANTED_PER_MEMBER for number in holders)
        if holders and is_wanted and not any(_are_alike(pattern.text, other.text) for other in chosen):
            chosen.append(pattern)
            for number in holders:
                counts[number] += 1
        if len(chosen) == MOST:
            break
    return chosen


def _are_alike(first: str, second: str) -> bool:
    """Variations of one message come together, so they are one piece of evidence."""
    if not first or not second:
        return False
    ours, theirs = (set(re.findall(r"[^\W_]+", text.lower())) for text in (first, second))
    return first in second or second in first or len(ours & theirs) >= ALIKE * len(ours | theirs)


def _count(patterns: Sequence[Pattern], held: set[str]) -> int:
    return sum(pattern.source in held for pattern in patterns)


def _group(
    letter: str, patterns: list[Pattern], members: Sequence[set[str]], share: float, least: int = FEWEST_MATCHES
) -> list[Group]:
    """Empty if no member holds enough."""
    counts = [count for held in members if (count := _count(patterns, held)) >= least]
    return [Group(letter, patterns, max(least, math.ceil(share * min(counts))))] if counts else []
