"""Family names as people write them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from kinsift._util.numbers import is_blank
from kinsift._util.spelling import spelling_key, tidy
from kinsift.errors import InputError

UNKNOWN = "unknown"
_NO_LABEL = {UNKNOWN, "-1", "-1.0"}  # "None" is not among them: it is a class in public data
_DATE = re.compile(
    r"(?i)(\d{4}[-/.]\d\d?([-/.]\d\d?)?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|(19|20)\d\d[01]\d[0-3]\d|1\d{9}(\d{3})?"
    r"|(\d\d?[ -])?(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?[ -](\d\d?,? )?(\d\d){1,2})"
    r"([T ,]+\d\d?:\d\d.*)?"
)


@lru_cache(1 << 16)
def family_key(name: str) -> str:
    """Equal for spellings of one family."""
    return spelling_key(name)


@lru_cache(1 << 16)
def is_unlabelled(name: str | None) -> bool:
    key = family_key(name or "")
    return key in _NO_LABEL or key.startswith("singleton:") or is_blank(key)


def looks_like_date(name: str) -> bool:
    return bool(_DATE.fullmatch(name))


def check_are_families(names: Iterable[str]) -> None:
    distinct = [name for name in dict.fromkeys(names) if not is_unlabelled(name)]
    if 2 * len(dates := list(filter(looks_like_date, distinct))) > len(distinct):
        raise InputError(f"the labels are dates, such as {dates[0]!r}: add a column called family")


def common_spellings(names: Iterable[str]) -> dict[str, str]:
    """Map each name to the commonest spelling of its family."""
    counts = Counter(names)
    chosen = {
        family_key(name): tidy(name)
        for name in sorted(counts, key=lambda n: (counts[n], not n.endswith("."), n.istitle(), n))
    }
    return {name: chosen[family_key(name)] for name in counts}
