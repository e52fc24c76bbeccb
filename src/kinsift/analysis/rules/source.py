"""A rule as YARA's text."""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from kinsift.analysis.rules.choosing import Group
from kinsift.analysis.rules.guards import Form, header_guard, size_guard
from kinsift.analysis.rules.patterns import text_literal
from kinsift.analysis.rules.rule import Subject

_PLAIN_NAME = re.compile(r"[A-Za-z0-9_.-]{1,100}")
_HASHES_NAMED = 3


def rule_names(names: Iterable[str]) -> dict[str, str]:
    """A name that an identifier cannot spell, or spells like another, gains a hash."""
    spelled = {name: "kinsift_" + re.sub(r"[^A-Za-z0-9]", "_", name)[:100] for name in names}
    uses = Counter(spelled.values())
    for name, identifier in spelled.items():
        if uses[identifier] > 1 or not _PLAIN_NAME.fullmatch(name):
            spelled[name] += "_" + hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
    return spelled


def rule_source(identifier: str, subject: Subject, groups: Sequence[Group], forms: Sequence[Form]) -> str:
    header = header_guard(forms)
    meta = [("description", "Draft by kinsift. Test it on goodware before use.")]
    meta += [("family", subject.name)] * subject.is_family
    meta += [("hash", sha256) for sha256 in subject.members[:_HASHES_NAMED]]
    strings = [
        f"${group.letter}{number} = {pattern.source if header else _not_verbatim(pattern.source)}"
        for group in groups
        for number, pattern in enumerate(group.patterns)
    ]
    counts = " or ".join(f"{group.needed} of (${group.letter}*)" for group in groups)
    tests = filter(
        None, [header, size_guard(forms, subject.largest_file), f"({counts})" if len(groups) > 1 else counts]
    )
    sections = {
        "meta": [f"{key} = {text_literal(value)}" for key, value in meta],
        "strings": strings,
        "condition": [" and ".join(tests)],
    }
    body = "".join(f"    {title}:\n" + "".join(f"        {line}\n" for line in sections[title]) for title in sections)
    return f"rule {identifier}\n{{\n{body}}}\n"


def probe_source(identifier: str, sources: Sequence[str]) -> str:
    """It matches whatever holds any of the patterns."""
    strings = " ".join(f"$p{number} = {source}" for number, source in enumerate(sources))
    return f"rule {identifier} {{ strings: {strings} condition: any of them }}"


def _not_verbatim(source: str) -> str:
    """Without a header to test, a rule would match its own file, unless that spells each text in another way."""
    return re.sub(r'^"([^\\])', lambda match: f'"\\x{ord(match[1]):02x}', source)
