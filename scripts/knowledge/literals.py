"""The text that a library's source code leaves in the programs that are built with it."""

from __future__ import annotations

import re

SOURCE_SUFFIXES = (".rs", ".c", ".h", ".pyx", ".go")
_COMMENT_OR_LITERAL = re.compile(r"""//[^\n]*|'(?:\\.|[^'\\])'|"((?:[^"\\]|\\.)*)\"""", re.DOTALL)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_RUST_PLACEHOLDER = re.compile(r"\{[^{}]*\}")
# Deriving Debug or Serialize turns the names of types, variants and fields into text.
_RUST_NAMES = re.compile(r"\b[A-Z]\w{3,}|\b[a-z_]\w{3,}(?=: )")


def source_texts(name: str, source: str) -> set[str]:
    literals = {_unescaped(found[1]) for found in _COMMENT_OR_LITERAL.finditer(source) if found[1]}
    if not name.endswith(".rs"):
        return literals
    pieces = {piece for literal in literals for piece in _RUST_PLACEHOLDER.split(literal)}
    return literals | pieces | set(_RUST_NAMES.findall(_COMMENT_OR_LITERAL.sub("", source)))


def _unescaped(literal: str) -> str:
    joined = re.sub(r"\\\n\s*", "", literal)
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), joined)


def data_texts(text: str) -> set[str]:
    """A licence or a list, as a program may hold it: by lines, with or without their margins, or by fields."""
    lines = text.splitlines()
    return {*lines, *map(str.strip, lines), *(field for line in lines for field in re.split(r"\t+| {2,}", line))}
