"""The name of a Windows import that a program asks for by number."""

from __future__ import annotations

import ordlookup


def ordinal_name(library: str, ordinal: int) -> str:
    """The function's name where the library's numbers never change, as in ws2_32; else "library#ordinal"."""
    stem = library.lower().removesuffix(".dll")
    name = ordlookup.ords.get(f"{stem}.dll".encode(), {}).get(ordinal)
    return name.decode() if name else f"{stem}#{ordinal}"
