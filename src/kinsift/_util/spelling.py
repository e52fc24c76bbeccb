"""Names as people type them."""

from __future__ import annotations

import unicodedata


def tidy(name: str) -> str:
    """In one Unicode form, with single plain spaces."""
    return " ".join(unicodedata.normalize("NFKC", name.replace("\0", " ")).split())


def spelling_key(name: str) -> str:
    """Equal for spellings of one name, whatever their letter case, spacing and final full stop."""
    key = tidy(name).casefold()
    return key.removesuffix(".") or key
