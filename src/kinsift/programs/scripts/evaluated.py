"""The constant text that a script hands to an evaluator or to another interpreter."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from kinsift.programs.scripts import operations as op
from kinsift.programs.scripts.detection import language_run_by
from kinsift.programs.scripts.escapes import backslashes
from kinsift.programs.scripts.language import Language
from kinsift.programs.scripts.limits import check_value_size
from kinsift.programs.scripts.tokens import LIST_COMMA, TEXT, number_of

_BETWEEN = frozenset(("(", ")", "]", ",", "@", "&", ".", "-command"))
_OPTIONS_REACH = 24  # tokens between an interpreter and its code
_PROGRAM = re.compile(r"(?:.*[\\/])?([a-z][a-z\d.]*?)(?:\.exe)?")
_INTERPRETER = re.compile(
    r"(?i)\0?(?:[^\n ]{0,60}[\\/])?(?:powershell|pwsh|[a-z]{0,2}sh|python|perl|php|node|mshta)[\d.ex]*"
)
_COMMAND_LINE = re.compile(
    r'(?i)\0\s*"?(?:[\w:%\\]{0,60}\\)?(?:[\w.]*\\)?(?:powershell|pwsh|cmd|mshta|%comspec%)(?:\.exe)?"? +\S'
)
_ENCODED_OPTION = re.compile(r"[-/](?:ec|e[ncodema]*)")
_CODE_OPTION = re.compile(r"-(?:[a-z]?c|e|r|c[omand]+)")
_DIGITS = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"


class Evaluated(NamedTuple):
    start: int  # of the tokens that it stands in
    end: int
    text: str | None  # None where the evaluator's argument is not constant
    language: str


def evaluated_texts(tokens: list[str], language: Language) -> Iterator[Evaluated]:
    distinct = set(tokens)
    short = {token for token in distinct if len(token) < 80}
    evaluators = {token for token in short if _word(token, language.ignores_case) in language.evaluators}
    launches = language.is_commands or language.name == "powershell"
    interpreters = set(filter(_INTERPRETER.fullmatch, short)) if launches else set()
    command_lines = set() if language.name == "batch" else set(filter(_COMMAND_LINE.match, distinct))
    marks = evaluators | interpreters | command_lines
    for place in [place for place, token in enumerate(tokens) if token in marks] if marks else ():
        token = tokens[place]
        if token in command_lines:
            yield Evaluated(place, place + 1, token[1:], "batch")
        elif token in interpreters:
            yield from _launched(tokens, place, language)
        elif launches or language.name == "vbscript" or tokens[place + 1] in "(]" or tokens[place + 1][0] in "$" + TEXT:
            found = _piped(tokens, place, language.name) or _given(tokens, place, language)
            yield found or _from_dictionary(tokens, place) or Evaluated(place, place, None, language.name)


def _word(token: str, ignores_case: bool = True) -> str:
    return token.removeprefix(TEXT).lower() if ignores_case else token.removeprefix(TEXT)


def _given(tokens: list[str], evaluator: int, language: Language) -> Evaluated | None:
    start = evaluator + 1
    while tokens[start] in _BETWEEN and start < evaluator + _OPTIONS_REACH:
        start += 1
    end = start
    while tokens[end][0] == TEXT or (end > start and tokens[end] == ","):
        end += 1
    texts = [token[1:] for token in tokens[start:end] if token != ","]
    after = tokens[end + (tokens[end] == ")" and language.name == "powershell")]
    if not texts or after in language.operators or after in language.members:
        return None
    if language.is_commands:
        return Evaluated(evaluator, end, " ".join(texts), language.name) if after[0] not in "($" else None
    return Evaluated(evaluator, end, max(texts, key=len), language.name)


def _piped(tokens: list[str], evaluator: int, language: str) -> Evaluated | None:
    pipe = evaluator - 1
    while tokens[pipe] in _BETWEEN:
        pipe -= 1
    place = pipe - 1
    while tokens[place] in _BETWEEN:
        place -= 1
    if tokens[pipe] != "|":
        return None
    before = tokens[place - 1 - (tokens[place - 1] == ",")]
    is_whole = tokens[place][0] == TEXT and (before in ("(", ";", "\n", "{") or _word(before) in ("echo", "printf"))
    text = backslashes(tokens[place][1:]) if _word(before) == "printf" else tokens[place][1:]
    return Evaluated(place, evaluator + 1, text if is_whole else None, language)


def _launched(tokens: list[str], program: int, language: Language) -> Iterator[Evaluated]:
    match = _PROGRAM.fullmatch(_word(tokens[program]))
    runs = match and ("vbscript" if match[1] == "mshta" else language_run_by(match[1]))
    if not runs:
        return
    if piped := _piped(tokens, program, runs):
        yield piped
    words = []
    for place in range(program + 1, min(program + _OPTIONS_REACH, len(tokens))):
        if tokens[place] in (";", "\n", "|", "&&", "||"):
            break
        if tokens[place] not in (",", LIST_COMMA):
            words.append(place)
    for option, place in pairwise(words):
        name, text = _word(tokens[option]), tokens[place][1:]
        if tokens[place][0] != TEXT or tokens[place + 1] in language.operators:
            continue
        if runs == "powershell" and _ENCODED_OPTION.fullmatch(name):
            with suppress(ValueError):
                yield Evaluated(option, place + 1, op.decode(op.from_base64(text), "utf16"), runs)
                return
        elif name in ("javascript:", "vbscript:") or _CODE_OPTION.fullmatch(name):
            yield Evaluated(option, place + 1, text, name[:-1] if name[-1] == ":" else runs)
            return


def _from_dictionary(tokens: list[str], evaluator: int) -> Evaluated | None:
    """A function that is given a text, a base, a count and a list of words, as in Dean Edwards' packer."""
    if tokens[evaluator + 1 : evaluator + 3] != ["(", "function"]:
        return None
    for place in range(evaluator, min(evaluator + 400, len(tokens) - 8)):
        opening, text, _, base, _, count, comma, bracket = tokens[place : place + 8]
        if (opening, text[0], comma, bracket) == ("(", TEXT, ",", "[") and number_of(count):
            radix, end = int(number_of(base) or 0), place + 8
            while tokens[end][0] == TEXT or tokens[end] == ",":
                end += 1
            words = [token[1:] for token in tokens[place + 8 : end : 2]]
            if 2 <= radix <= len(_DIGITS):
                return Evaluated(evaluator, end, _with_words(text[1:], words, radix), "javascript")
    return None


def _with_words(text: str, words: list[str], radix: int) -> str:
    def spelled(number: int) -> str:
        return (spelled(number // radix) if number >= radix else "") + _DIGITS[number % radix]

    meanings = {spelled(number): word for number, word in enumerate(words) if word}
    pieces = [meanings.get(piece, piece) for piece in re.split(r"(\w+)", text, flags=re.ASCII)]
    check_value_size(sum(map(len, pieces)))
    return "".join(pieces)
