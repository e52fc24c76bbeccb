"""What the escapes in a literal stand for."""

from __future__ import annotations

import re
from collections.abc import Callable

_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": ""}
_BACKSLASHED = re.compile(
    r"\\(?:[xu]\{([\da-fA-F]{1,5})\}|x([\da-fA-F]{1,2})|u([\da-fA-F]{4})|([0-7]{1,3})|(.))", re.DOTALL
)
_BACKTICKED = re.compile(r'`(.)|"(")', re.DOTALL)


def _backslashed(match: re.Match[str]) -> str:
    braced, byte, wide, octal, other = match.groups()
    if other is not None:
        return _CONTROLS.get(other, other)
    return chr(int(octal, 8) if octal else int(braced or byte or wide, 16))


def backslashes(body: str) -> str:
    return _BACKSLASHED.sub(_backslashed, body) if "\\" in body else body


def backticks(body: str) -> str:
    return _BACKTICKED.sub(lambda match: match[2] or _CONTROLS.get(match[1], match[1]), body)


def backslash_before(characters: str) -> Callable[[str], str]:
    pattern = re.compile(rf"\\(?:\n|([{re.escape(characters)}]))")
    return lambda body: pattern.sub(r"\1", body) if "\\" in body else body


def doubled(quote: str) -> Callable[[str], str]:
    return lambda body: body.replace(2 * quote, quote)


def verbatim(body: str) -> str:
    return body
