"""Megabytes of junk, taken out of a script's text before it is lexed. Its lines keep their numbers."""

from __future__ import annotations

import re
from collections import Counter

_SMALLEST_PADDED = 1 << 19  # characters; in less, folding finds the junk in time
_LEAST_PADDING = 0.5  # of the text
_KEPT_REPEATS = 16
_LITERAL = r"""(?:"[^"\n]{0,200}+"|'[^'\n]{0,200}+'|\d\w*+)"""
_CONSTANT = rf"{_LITERAL}(?: *+[-+*/&.] *+{_LITERAL})*+"
_END = r" *+(?:;|(?=\n))"
_BODY = r"(?: *+\([\w$, ]*+\))?\s*+\{[^{}]{0,500}+\}"
_STORE = re.compile(
    r"((?<=[\n;])[ \t]*+(?:(?i:var|let|const|my|local|global|dim|set|function) )?\$?(\w++)"
    rf"(?: *+= *+{_CONSTANT}{_END}|{_BODY}|(?:(?<=\w)=[\w ]{{0,200}}+)?(?=\n)))"
)
_NAME = re.compile(r"\w+")
_ADDS_TO_ITSELF = re.compile(r"[+.&]=|>>|\.push|(\w++) *= *\$?\1\b|[\w+/]{40}")


def without_padding(text: str) -> str:
    if len(text) < _SMALLEST_PADDED:
        return text
    text = _without_repeats(text)
    return _without_unread_stores(text) if len(text) >= _SMALLEST_PADDED else text


def _without_repeats(text: str) -> str:
    lines = text.split("\n")
    counts = Counter(lines)
    repeated = {line for line, count in counts.items() if count > _KEPT_REPEATS and _stands_alone(line)}
    if sum(len(line) * counts[line] for line in repeated) < _LEAST_PADDING * len(text):
        return text
    left = dict.fromkeys(repeated, _KEPT_REPEATS)
    for place, line in enumerate(lines):
        if line in left:
            left[line] -= 1
            lines[place] = line if left[line] >= 0 else ""
    return "\n".join(lines)


def _stands_alone(line: str) -> bool:
    is_balanced = all(line.count(left) == line.count(right) for left, right in ("()", "[]", "{}"))
    return is_balanced and not line.rstrip().endswith((",", "+", "_")) and not _ADDS_TO_ITSELF.search(line[:200])


def _without_unread_stores(text: str) -> str:
    """Declarations, assignments of literals and small functions, whose names stand nowhere else."""
    parts = _STORE.split("\n" + text)
    stores, names = parts[1::3], parts[2::3]
    if sum(map(len, stores)) < _LEAST_PADDING * len(text):
        return text
    read = set(_NAME.findall(" ".join(parts[::3]).lower()))
    for place, (store, name) in enumerate(zip(stores, names, strict=True)):
        is_definition = not store.endswith("}") or "function " in store.lower()
        if is_definition and name.lower() not in read and store.strip() != name:
            parts[3 * place + 1] = "\n" * store.count("\n")
    del parts[2::3]
    return "".join(parts)[1:]
