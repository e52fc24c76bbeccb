"""Family names as people write them."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

UNKNOWN = "unknown"
# "None" is not among them: it is a class in public data.
_NO_LABEL = {"", "-", "n/a", "#n/a", "na", "nan", "null", UNKNOWN}


@lru_cache(1 << 16)
def family_key(name: str) -> str:
    """Equal for spellings of one family."""
    return _tidy(name).casefold()


def _tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name.replace("\0", " ")).split())


def is_unlabelled(name: str | None) -> bool:
    key = family_key(name or "")
    return key in _NO_LABEL or key.startswith("singleton:")


def common_spellings(names: Iterable[str]) -> dict[str, str]:
    """Map each name to the commonest spelling of its family."""
    counts = Counter(names)
    chosen = {family_key(name): _tidy(name) for name in sorted(counts, key=lambda n: (counts[n], n.istitle(), n))}
    return {name: chosen[family_key(name)] for name in counts}
