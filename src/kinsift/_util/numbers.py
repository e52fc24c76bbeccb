"""Text to numbers, as people and spreadsheets write them. Readers and featurizers both come here."""

from __future__ import annotations

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

_GAPS = ("", "-", "?", "na", "n/a", "#n/a", "nan", "null")
_WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(_GAPS, math.nan)
_SPREADSHEET_ERROR = r"#[^\s#]+[!?]|#n/?[a-z]|#+|#error|#getting_data|err:\d{3}"
_NO_VALUE = re.compile(rf"<na>|\\n|\?+|[-\u2013\u2014]+|{_SPREADSHEET_ERROR}")
_NO_NUMBER = re.compile(r"none|nil|nat|undefined|missing|unknown|n\.a\.?|\.")
_HEX = re.compile(r"[-+]?0x[0-9a-f]{1,16}")  # anything longer is a digest
_PLAIN = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)", re.ASCII)
_ACCOUNTANTS_MINUS = re.compile(r"^(?:\(([\d.,]+)\)|([\d.,]+)-)$")
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}(\D|$))")
_BY_DECIMAL_MARK = {
    ".": re.compile(r"[-+]?([1-9]\d{0,2}(,\d\d\d?)*,\d{3}(\.\d+)?|\d+(\.\d+)?(e[-+]?\d+)?)", re.ASCII),
    ",": re.compile(r"[-+]?([1-9]\d{0,2}(\.\d{3})+(,\d+)?|\d+(,\d+)?(e[-+]?\d+)?)", re.ASCII),
}
_OTHER_MARK = {".": ",", ",": "."}


def _tidy(cell: str) -> str:
    text = unicodedata.normalize("NFKC", cell).strip().lower().replace("\u2212", "-")
    return _ACCOUNTANTS_MINUS.sub(r"-\1\2", _SPACED_THOUSANDS.sub("", text))


def parse_cell(cell: str, decimal_mark: str = ".") -> float | str:
    """The cell's number, NaN for a gap, or else its text.

    `decimal_mark` matters only for a cell that can be read in two ways, such as 1,234. What may as well be a
    category, such as None or 0x14c, stays text until `cell_as_number` is asked.
    """
    text = _tidy(cell)
    if text in _WORDS:
        return _WORDS[text]
    for mark in (decimal_mark, _OTHER_MARK[decimal_mark]):
        if _BY_DECIMAL_MARK[mark].fullmatch(text):
            return float(text.replace(_OTHER_MARK[mark], "").replace(",", "."))
    if text.endswith("%") and isinstance(share := parse_cell(text.rstrip("%"), decimal_mark), float):
        return share / 100
    return float(text) if _PLAIN.fullmatch(text) else cell.strip()


def cell_as_number(cell: str) -> float | None:
    """What the cell means in a column of numbers: a number, NaN for a gap, or None if it is neither."""
    value = parse_cell(cell)
    if isinstance(value, float):
        return value
    text = _tidy(cell)
    if _HEX.fullmatch(text):
        return float(int(text, 16))
    return math.nan if _NO_VALUE.fullmatch(text) or _NO_NUMBER.fullmatch(text) else None


def is_blank(cell: str) -> bool:
    """Whether a person or a program wrote this for want of a value, in a column of any type."""
    text = _tidy(cell)
    return text in _GAPS or bool(_NO_VALUE.fullmatch(text))


def decimal_mark_of(cells: Iterable[str]) -> str | None:
    """The mark of most of the cells that can be read in only one way, if there are any."""
    votes: Counter[str] = Counter()
    for cell in cells:
        text = _tidy(cell).rstrip("% ")
        marks = [mark for mark, style in _BY_DECIMAL_MARK.items() if style.fullmatch(text)]
        if len(marks) == 1:
            votes[marks[0]] += 1
    return None if votes["."] == votes[","] else votes.most_common(1)[0][0]
