"""A script's bytes as text."""

from __future__ import annotations

import codecs
import re

_WIDE_LITTLE = re.compile(rb"(?:[\t-~]\0){4}")
_WIDE_BIG = re.compile(rb"(?:\0[\t-~]){4}")
# Obfuscators put UTF-16's mark before a batch file of single bytes, so that editors show it as Chinese.
_FALSE_MARK = re.compile(rb"\xff\xfe[\t-~]{16}")
_NOT_TEXT = re.compile("[\0-\x06\x0e-\x19\x1c-\x1f\x80-\x9f\ufffd]")
_MOST_NOT_TEXT = 0.03


def as_text(data: bytes) -> str:
    """UTF-16 or UTF-8, with or without a mark. In any other code page, each byte is a character."""
    return _decoded(data).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _decoded(data: bytes) -> str:
    if _FALSE_MARK.match(data):
        data = data[2:]
    elif data.startswith(codecs.BOM_UTF16_LE) or _WIDE_LITTLE.match(data):
        return data.decode("utf-16-le", "replace")
    elif data.startswith(codecs.BOM_UTF16_BE) or _WIDE_BIG.match(data):
        return data.decode("utf-16-be", "replace")
    try:
        return codecs.getincrementaldecoder("utf-8")().decode(data)  # which lets the last character be cut short
    except UnicodeDecodeError:
        return data.removeprefix(codecs.BOM_UTF8).decode("latin-1")


def is_text(text: str) -> bool:
    head = text[:2048]
    return bool(head) and len(_NOT_TEXT.findall(head)) <= _MOST_NOT_TEXT * len(head)


def is_wide(data: bytes) -> bool:
    return b"\0" in data[:8]
