"""Numbers as spreadsheets write them."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

from kinsift.errors import InputError

GAPS = ("", "-", "?", "na", "n/a", "#n/a", "nan", "null")
_WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(GAPS, math.nan)
_PLAIN = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)", re.ASCII)
_ACCOUNTANTS_MINUS = re.compile(r"^(?:\(([\d.,]+)\)|([\d.,]+)-)$")
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}(\D|$))")


def _written_with(decimal: str, thousands: str) -> re.Pattern[str]:
    return re.compile(
        rf"[-+]?([1-9]\d{{0,2}}(\{thousands}\d\d\d?)*\{thousands}\d{{3}}|\d+)(\{decimal}\d+)?(e[-+]?\d+)?"
    )


_STYLES = {".": _written_with(".", ","), ",": _written_with(",", ".")}


def _tidy(cell: str) -> str:
    text = unicodedata.normalize("NFKC", cell).strip().lower().replace("\u2212", "-")
    return _ACCOUNTANTS_MINUS.sub(r"-\1\2", _SPACED_THOUSANDS.sub("", text))


@dataclass
class NumberStyle:
    """One file's decimal mark, learned from the first cells that can be read in only one way."""

    decimal: str | None = None

    def learn(self, cells: Iterable[str]) -> None:
        if self.decimal:
            return
        votes = dict.fromkeys(_STYLES, 0)
        for text in map(_tidy, cells):
            marks = [mark for mark, style in _STYLES.items() if style.fullmatch(text)]
            if len(marks) == 1:
                votes[marks[0]] += 1
        if votes["."] != votes[","]:
            self.decimal = max(votes, key=lambda mark: votes[mark])

    def parse(self, cell: str) -> float | str:
        """The cell's number, NaN for a gap, or else its text."""
        text = _tidy(cell)
        if text in _WORDS:
            return _WORDS[text]
        if self.decimal is None and "," in text and _STYLES[","].fullmatch(text):
            raise InputError(f"{cell!r} may have a decimal comma or a thousands separator: write numbers as 1234.5")
        if self.decimal and _STYLES[self.decimal].fullmatch(text):
            return float(text.replace("," if self.decimal == "." else ".", "").replace(",", "."))
        if text.endswith("%") and isinstance(share := self.parse(text[:-1]), float):
            return share / 100
        return float(text) if _PLAIN.fullmatch(text) else cell.strip()
