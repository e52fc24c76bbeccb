"""Shell words as neutral tokens: a word is the concatenation of its pieces, and a comma ends it."""

from __future__ import annotations

import re
from collections.abc import Sequence

from kinsift.programs.scripts.escapes import backslash_before, backslashes
from kinsift.programs.scripts.languages import SHELL
from kinsift.programs.scripts.lexing import DEEPEST_INSERT, Lexed, joined, scan
from kinsift.programs.scripts.tokens import TEXT

_SINGLE = r"'[^']*+'?"
_ANSI = r"\$'(?:[^'\\]++|\\.)*+'?"
_BRACED = r"\$\{(?:[^{}]++|\{[^{}]*+\}?)*+\}?"
_BACKTICKED = r"`(?:[^`\\]++|\\.)*+`?"


def _parenthesised(depth: int) -> str:
    inner = rf"{_double(depth - 1)}|{_parenthesised(depth - 1)}" if depth else r'[("]'
    return rf"\((?:[^()'\"\\#]++|\\.|(?<=\s)\#[^\n]*+|\#|{_SINGLE}|{inner})*+\)?"


def _double(depth: int) -> str:
    inner = rf"\${_parenthesised(depth - 1)}|" if depth > 0 else ""
    return rf'"(?:[^"\\$`]++|\\.|{_BRACED}|{_BACKTICKED}|{inner}\$)*+"?'


_EXPANSION = rf"\${_parenthesised(2)}|{_BRACED}|{_BACKTICKED}|\$(?:[^\W\d]\w*+|[\d@*#?$!-])"
_PIECE = rf"[^\s'\"`\\$;&|<>()]++|{_ANSI}|{_EXPANSION}|{_SINGLE}|{_double(3)}|\\.|[$\\]"
_HERE_DOCUMENT = (
    r"<<-?[ \t]*+(?P<quoted>['\"\\]?)(?P<tag>[^\W\d][\w-]*+)['\"]?(?P<rest>[^\n]*+)\n"
    r"(?P<body>(?:(?![ \t]*+(?P=tag)[ \t]*+(?:\n|\Z))[^\n]*+\n)*+)(?:[ \t]*+(?P=tag))?"
)
_DEFINITION = r"(?:function[ \t]++[\w:.-]++(?:[ \t]*+\([ \t]*+\))?|[\w:.-]++[ \t]*+\([ \t]*+\))\s*+(?=[{(])"
_OPERATOR = r"<<<|\d?[<>]++&?|&&|\|\||;;|[;&|()\n]"
_WORDS = re.compile(
    rf"((?:[^\S\n]++|\\\n|\#[^\n]*+)*+)({_HERE_DOCUMENT}|{_OPERATOR}|{_DEFINITION}|(?:{_PIECE})++|\Z)", re.DOTALL
)
_PIECES = re.compile(_PIECE, re.DOTALL)
_EXPANSIONS = re.compile(rf"\\.|({_EXPANSION})", re.DOTALL)
_IS_PLAIN = re.compile(r"[^\s'\"`\\$;&|<>()=]+").fullmatch
_IS_OPERATOR = re.compile(_OPERATOR).fullmatch
_IS_DEFINITION = re.compile(r"function\s+([\w:.-]+)[\s()]*|([\w:.-]+)\s*\(\s*\)\s*").fullmatch
_IS_HERE_DOCUMENT = re.compile(_HERE_DOCUMENT, re.DOTALL).fullmatch
_ASSIGNMENT = re.compile(r"([^\W\d]\w*+)(\+?=)")
_PARAMETER = re.compile(r"[#!]?(\w+|.?)(?::(\d{1,9})(?::(\d{1,9}))?$|//(\w+)/?(\w*)$)?(.*)", re.DOTALL)
_PRINTED = re.compile(
    rf"\s*(?P<printer>echo(?: -[neE]+)*|printf(?: ['\"]?%[sb]['\"]?)?) +(?P<word>(?:{_PIECE})++)"
    r"(?P<filters>(?:\s*\|\s*\w+(?: +--?\w+)*)*)\s*",
    re.DOTALL,
)
_in_double_quotes = backslash_before('$`"\\')


def lex_shell(text: str, depth: int = 0) -> Lexed:
    return scan(_WORDS, text, lambda piece: _translated(piece, depth))


def _translated(piece: str, depth: int) -> Sequence[str]:
    if piece in SHELL.keywords:
        return (piece,)
    if _IS_PLAIN(piece):
        return (TEXT + piece, ",")
    if _IS_OPERATOR(piece):
        return (";" if piece in "()" else piece,)  # the patterns of `case` leave parentheses unpaired
    if match := _IS_DEFINITION(piece):
        return ("function", match[1] or match[2])
    if match := _IS_HERE_DOCUMENT(piece):
        body: list[Sequence[str]] = [[TEXT + match["body"]]] if match["quoted"] else _expanded(match["body"], depth)
        return ("<<<", *_word(body), ",", *_code(match["rest"], depth))
    if match := _ASSIGNMENT.match(piece):
        return (f"${match[1]}", match[2], *_word(_parts(piece[match.end() :], depth)), ",")
    return (*_word(_parts(piece, depth)), ",")


def _word(parts: list[Sequence[str]]) -> list[str]:
    return joined([part for part in parts if part != [TEXT]], SHELL.joiner)


def _parts(word: str, depth: int) -> list[Sequence[str]]:
    parts: list[Sequence[str]] = []
    for piece in _PIECES.findall(word):
        if piece[0] == "'":
            parts.append([TEXT + piece[1:].removesuffix("'")])
        elif piece[0] == '"':
            parts += _expanded(piece[1:].removesuffix('"'), depth)
        elif piece.startswith("$'"):
            parts.append([TEXT + backslashes(piece[2:-1])])
        elif piece[0] in "$`" and len(piece) > 1:
            parts.append(_expansion(piece, depth))
        else:
            parts.append([TEXT + piece.removeprefix("\\").removeprefix("\n" if piece[0] == "\\" else "")])
    return parts


def _expanded(body: str, depth: int) -> list[Sequence[str]]:
    parts: list[Sequence[str]] = []
    start = 0
    for match in _EXPANSIONS.finditer(body):
        if match[1]:
            parts += [[TEXT + _in_double_quotes(body[start : match.start()])], _expansion(match[1], depth)]
            start = match.end()
    return [*parts, [TEXT + _in_double_quotes(body[start:])]]


def _expansion(piece: str, depth: int) -> Sequence[str]:
    if piece[0] == "`" or piece[1] == "(":
        return _substitution(piece[1:-1] if piece[0] == "`" else piece[2:-1], depth)
    if piece[1] != "{":
        return [piece]
    match = _PARAMETER.match(piece[2:-1])
    assert match is not None
    name, start, length, old, new, rest = match.groups()
    if start:
        return ["part", "(", f"${name}", ",", start, *([",", length] if length else []), ")"]
    if old:
        return ["replace", "(", f"${name}", ",", TEXT + old, ",", TEXT + new, ")"]
    if rest.strip("^,~") and depth < DEEPEST_INSERT:
        return ["(", f"${name}", "?", *_word(_parts(rest.lstrip(":-=+?#%/"), depth + 1)), ")"]
    return [f"${name}"]


def _substitution(code: str, depth: int) -> Sequence[str]:
    """A word that is printed through decoders is a call of those decoders."""
    match = _PRINTED.fullmatch(code) if depth < DEEPEST_INSERT else None
    filters = re.findall(r"\|\s*(\w+)", match["filters"]) if match else []
    if not match or not set(filters) <= SHELL.functions.keys():
        return ["(", ";", *_code(code, depth), ")"]
    tokens = _word(_parts(match["word"], depth + 1))
    for name in ["unescape"] * (match["printer"] != "echo") + filters:
        tokens = [name, "(", *tokens, ")"]
    return tokens


def _code(code: str, depth: int) -> list[str]:
    return lex_shell(code, depth + 1).tokens if depth < DEEPEST_INSERT else [TEXT + code]
