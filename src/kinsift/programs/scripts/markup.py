"""The scripts in HTML, HTA, WSF, scriptlet and SVG files."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator

_START = re.compile(r"(?i)\s*+<(?:[!?]|[a-z][\w:-]*+[\s>/])")
_SCRIPT = re.compile(
    r"(?is)<(?:\w++:)?script\b(?P<attributes>[^>]{0,2000}+)(?<!/)>(?P<body>(?:[^<]++|<(?!/(?:\w++:)?script))*+)"
    r"|\son(?:load|error|begin|pageshow)\s*+=\s*+(?P<quote>['\"])(?P<handler>.*?)(?:(?P=quote)|\Z)"
    r"|<%(?![@=-])(?P<server>(?:[^%]++|%(?!>))*+)"
)
_DATA = re.compile(r"(?i)type\s*=\s*['\"]?(?![^\s>]*(?:script|module|babel|vbs))\w")
_BASIC = re.compile(r"(?i)\bvbs")
_WRAPPING = re.compile(r"<!\[CDATA\[|\]\]>|\A\s*<!--|-->\s*\Z")


def is_markup(text: str) -> bool:
    return _START.match(text) is not None and "<?php" not in text[:200_000].lower()


def scripts_in(text: str) -> Iterator[tuple[str, str, int]]:
    """Each one's language, or "" where the page does not say, its text and the line at which it begins."""
    line, counted = 1, 0
    is_xml = text.lstrip()[:5].lower() in ("<?xml", "<svg ", "<svg>")
    for match in _SCRIPT.finditer(text):
        attributes = match["attributes"] or ""
        body = match["body"] or match["server"] or html.unescape(match["handler"] or "")
        if not body.strip() or _DATA.search(attributes):
            continue
        line += text.count("\n", counted, match.start())
        counted = match.start()
        if is_xml and match["body"] and "<![CDATA[" not in body:
            body = html.unescape(body)
        language = "vbscript" if _BASIC.search(attributes) else "javascript" if match["body"] else ""
        yield language, _WRAPPING.sub("", body), line + attributes.count("\n")
