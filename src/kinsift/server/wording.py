"""Messages as the workbench gives them. Its user has no command line to give an option on."""

from __future__ import annotations

import re

_ADVICE = re.compile(
    r" \(give [^()]*--[a-z-]+\)"  # (give it with --password)
    r"|[:;] (?:[^:;,]*, )?give [^:;]*--[a-z][^:;]*(?=$|; )"  # : to relabel it, give --move (move=True)
    r"|: `kinsift \w+` lists [^:;]*$"
)


def without_options(message: str) -> str:
    return _ADVICE.sub("", message)
