"""Draft YARA rules for clusters of programs, checked with yara-x against the files at hand."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from kinsift.analysis.discover.traits import Trait

CANDIDATES = 120
PATTERNS = 24
WANTED_PER_MEMBER = 8
FEWEST_MATCHES = 3
TELLING_LENGTH = 12  # shorter text, and constants, turn up in large files by chance
PHRASE_WORDS = 3
SCAN_SECONDS = 60

# Yields each file's cluster id, or None for a known family's sample, and its bytes. Called once per pass.
Files = Callable[[], Iterable[tuple[str | None, bytes]]]


@dataclass(frozen=True)
class Rule:
    text: str
    members_matched: int
    members_scanned: int
    known_matched: int
    known_scanned: int
    cluster_size: int = 0

    def summary(self) -> str:
        members, known = "was tested on no member", "was tested on no known sample: give some with --known"
        if self.members_scanned:
            members = f"matches {self.members_matched} of {self.members_scanned} members"
        if 0 < self.members_scanned < self.cluster_size:
            members = (
                f"was tested on {self.members_scanned} of the {self.cluster_size} members "
                f"and matches {self.members_matched}"
            )
        if self.known_scanned:
            known = f"matches {self.known_matched} of {self.known_scanned} known samples"
        return f"{members}, and {known}"


def draft_rules(traits: Mapping[str, Sequence[Trait]], files: Files) -> dict[str, Rule]:
    """A first scan shows which patterns the files really hold, and a second one checks the finished rules."""
    candidates = {cluster: _candidates(found) for cluster, found in traits.items()}
    probes = {cluster: _source(cluster, list(patterns), 1) for cluster, patterns in candidates.items() if patterns}
    held: dict[str, list[set[int]]] = {cluster: [] for cluster in probes}
    in_others: dict[str, set[int]] = {cluster: set() for cluster in probes}
    for owner, hits in _scan(probes, files):
        for cluster in hits.keys() - {owner}:
            in_others[cluster] |= hits[cluster]
        if owner in held:
            held[owner].append(hits.get(owner, set()))
    sources = {}
    for cluster, members in held.items():
        patterns, shares = list(candidates[cluster]), list(candidates[cluster].values())
        if members:
            chosen = _cover([found - in_others[cluster] for found in members])
            counts = [count for found in members if (count := len(found & chosen)) >= FEWEST_MATCHES]
            needed = min(counts, default=0) // 2
        else:
            chosen = set([at for at in range(len(patterns)) if at not in in_others[cluster]][:PATTERNS])
            counts = [len(chosen)] if len(chosen) >= FEWEST_MATCHES else []
            needed = int(sum(shares[at] for at in chosen)) // 3
        if counts:
            sources[cluster] = _source(cluster, [patterns[at] for at in sorted(chosen)], max(FEWEST_MATCHES, needed))
    matched, alarms, known = dict.fromkeys(sources, 0), dict.fromkeys(sources, 0), 0
    for owner, hits in _scan(sources, files):
        if owner is None:
            known += 1
            for cluster in hits:
                alarms[cluster] += 1
        elif owner in hits:
            matched[owner] += 1
    return {c: Rule(source, matched[c], len(held[c]), alarms[c], known) for c, source in sources.items()}


def _candidates(traits: Sequence[Trait]) -> dict[str, float]:
    """Patterns, and the share of the members that hold each. An import is no pattern: any program may call it."""
    texts = [trait for trait in traits if trait.kind == "string" and trait.text.isascii()]
    usable = [trait for trait in texts if len(trait.text) >= TELLING_LENGTH]
    # A single word is often a protocol's or another tool's. A phrase is the authors' own.
    usable.sort(key=lambda trait: len(trait.text.split()) < PHRASE_WORDS)
    if len(usable) < WANTED_PER_MEMBER:
        usable = texts + [trait for trait in traits if trait.kind == "constant"]
    return {_pattern(trait): trait.share for trait in usable[:CANDIDATES]}


def _pattern(trait: Trait) -> str:
    if trait.kind == "constant":
        return f"{{ {int(trait.text, 16).to_bytes(4, 'little').hex(' ')} }}"
    escaped = re.sub(r'[^ -~]|["\\]', lambda match: f"\\x{ord(match[0]):02x}", trait.text)
    return f'"{escaped}" ascii wide'


def _cover(members: list[set[int]]) -> set[int]:
    """Patterns chosen greedily, so that each member holds several."""
    chosen: set[int] = set()
    while len(chosen) < PATTERNS:
        gains: dict[int, float] = {}
        for patterns in members:
            if (lacking := WANTED_PER_MEMBER - len(patterns & chosen)) > 0:
                for pattern in patterns - chosen:
                    gains[pattern] = gains.get(pattern, 0) + lacking**2
        if not gains:
            break
        chosen.add(max(sorted(gains), key=gains.__getitem__))
    return chosen


def _rule_name(cluster: str) -> str:
    return "kinsift_" + re.sub(r"[^A-Za-z0-9]", "_", cluster)


def _source(cluster: str, patterns: Sequence[str], needed: int) -> str:
    lines = [f"rule {_rule_name(cluster)}", "{", "    meta:"]
    lines += ['        description = "Draft by kinsift. Test it on goodware before use."', "    strings:"]
    lines += [f"        $p{number} = {pattern}" for number, pattern in enumerate(patterns)]
    return "\n".join([*lines, "    condition:", f"        {needed} of them", "}", ""])


def _scan(sources: Mapping[str, str], files: Files) -> Iterator[tuple[str | None, dict[str, set[int]]]]:
    """For each file, the clusters whose rule matches it, with the patterns found."""
    import yara_x

    if not sources:
        return
    scanner = yara_x.Scanner(yara_x.compile("\n".join(sources.values())))
    scanner.set_timeout(SCAN_SECONDS)
    scanner.max_matches_per_pattern(1)
    clusters = {_rule_name(cluster): cluster for cluster in sources}
    for owner, data in files():
        try:
            matching = scanner.scan(data).matching_rules
        except yara_x.TimeoutError:
            continue  # and so it is not counted as scanned
        yield (
            owner,
            {clusters[r.identifier]: {int(p.identifier[2:]) for p in r.patterns if p.matches} for r in matching},
        )
