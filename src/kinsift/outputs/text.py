"""Keeping untrusted text inert."""

from __future__ import annotations


def describe_score(nearest: object, score: float) -> str:
    return f"score {score:.3f}" if nearest is None else f"nearest {nearest}, score {score:.3f}"


def printable(text: str) -> str:
    """Spell out control and direction characters, which a terminal would obey."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def spreadsheet_text(text: str) -> str:
    """Also stop a spreadsheet from taking the text for a formula, even where it splits cells at semicolons."""
    cells = printable(text).split(";")
    return ";".join(f"'{cell}" if cell.lstrip(' "').startswith(("=", "+", "-", "@")) else cell for cell in cells)
