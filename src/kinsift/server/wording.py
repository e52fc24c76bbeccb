"""Messages as the workbench gives them. Its user has no command line to give an option on."""

from __future__ import annotations

import re

# As in "... (give it with --password), ..." and "...: to relabel it, give --move (move=True)".
_ADVICE = re.compile(r" \(give [^()]*--[a-z-]+\)|[:;] (?:[^:;,]*, )?give [^:;]*--[a-z][^:;]*$")


def without_options(message: str) -> str:
    return _ADVICE.sub("", message)
