"""What a function's name and package say, in a form that outlasts a rebuild."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from functools import lru_cache

_SHORTEST = 3
_LONGEST = 200
# What compilers add: the namespace of an explicit interface, type arguments, and counters that shift between builds.
_UNSTABLE = re.compile(
    r"""
    (?<=\w)<[^<>]*(?:<[^<>]*>[^<>]*)*>(?=[.-])   # IEnumerable<A.B>.GetEnumerator
    | (?<=__)[\d_]+ | (?<=DisplayClass)[\da-f_]+ | (?<=AnonymousType)[\da-f]+ | (?<=AnonStorey)[\dA-F]+
    | (?<=Iterator)[\dA-F]+$ | (?<=async)[\dA-F]+$ | \|[\d_]+ | `\d+ | @[\d-]+
    | (?<=\$)\d+ | (?<=Lambda)\d+ | (?<=lambda[-_])\d+
    | (?<=\$r8\$lambda\$).* | \$\w+_(?:release|debug)$
    """,
    re.VERBOSE,
)
_QUALIFIERS = re.compile(r"(?:\w+[.-])+(?=\w)")
_LEGIBLE = re.compile(r"[\w<>$.]+", re.ASCII)
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
# Names that people write have words of about five letters; random letters of both cases fall into runs of two.
_RANDOM_WORD_LENGTH = 2.4
_RANDOM_WORDS = 5


def function_name(types: Iterable[str], method: str, own_names: Collection[str] = ()) -> str:
    """ "Outer.Inner::method", or "" if a part is garbled. A type that bears the program's name is left out."""
    stable_types, stable_method = list(map(_stable, types)), _stable(method)
    if stable_method is None or stable_types[:1] == [None]:
        return ""
    path = ".".join(name for name in stable_types if name and name.lower() not in own_names)
    return f"{path}::{stable_method}"


@lru_cache(1 << 16)
def _stable(name: str) -> str | None:
    if len(name) > _LONGEST:
        return None
    name = _QUALIFIERS.sub("", _UNSTABLE.sub("", name))
    words = _WORDS.findall(name)
    letters = sum(map(len, words))
    random = len(words) >= _RANDOM_WORDS and letters < _RANDOM_WORD_LENGTH * len(words)
    return name if letters >= _SHORTEST and _LEGIBLE.fullmatch(name) and not random else None


def within(package: str, roots: Collection[str]) -> bool:
    """Whether a dotted name is one of `roots`, or lies under one."""
    while package and package not in roots:
        package = package.rpartition(".")[0]
    return bool(package)
