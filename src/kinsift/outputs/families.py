"""Families as text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from kinsift._util.counting import counted
from kinsift.analysis.explain.evidence import place_of
from kinsift.analysis.family.hallmarks import Function
from kinsift.analysis.family.overlap import Overlap
from kinsift.analysis.family.portrait import Family, Variant
from kinsift.outputs.text import printable

_LONGEST_TEXT = 100
ORDERS = {
    "dates": "the first seen comes first",
    "growth": "in the order of their growth",
    "guess": "which came first is a guess, since there are no dates and no steady growth",
}


def write_families(families: Sequence[Family], top: int) -> None:
    for number, family in enumerate(families):
        for line in [""] * bool(number) + list(_lines(family, top)):
            print(printable(line))


def _lines(family: Family, top: int) -> Iterator[str]:
    yield f"{family.family}: {counted(family.size, 'sample')} in {counted(len(family.variants), 'variant')}"
    yield "  variants" + f" ({ORDERS[family.ordered_by]})" * (len(family.variants) > 1)
    yield from (f"    {line}" for line in _tree(family.variants))
    yield f"  what all its samples hold, and no other family: {describe_hallmarks(family)}"
    if family.functions:
        yield f"    the addresses are those of {family.representative}"
    yield from (f"    function  {describe_function(each, family)}" for each in family.functions[:top])
    yield from (f"    string    {_shortened(text)}" for text in family.strings[:top])
    yield "  shares code with" + " no other family" * (not family.shares_code_with)
    yield from (f"    {each.family}: {describe_overlap(each)}" for each in family.shares_code_with[:top])
    if len(family.shares_code_with) > top:
        yield f"    and {len(family.shares_code_with) - top} more"
    if family.rule or family.no_rule:
        yield f"  draft rule: {family.rule.summary()}" if family.rule else f"  no rule: {family.no_rule}"
    yield from (f"  note: {note}" for note in family.notes)


def _tree(variants: Sequence[Variant]) -> Iterator[str]:
    """A line of descent runs straight down, and only a fork moves to the right."""
    children: dict[int | None, list[Variant]] = {}
    for variant in variants:
        children.setdefault(variant.parent, []).append(variant)
    waiting = [(variants[0], "", "")]
    while waiting:
        variant, joint, margin = waiting.pop()
        others = f" and {len(variant.samples) - 1} more" * (len(variant.samples) > 1)
        about = describe_variant(variant)
        yield f"{joint}{variant.number}  {variant.samples[0]}{others}" + f"  ({about})" * bool(about)
        below = children.get(variant.number, [])
        if len(below) == 1:
            waiting.append((below[0], margin, margin))
            continue
        for child in reversed(below):
            is_last = child is below[-1]
            waiting.append((child, margin + ("`- " if is_last else "|- "), margin + ("   " if is_last else "|  ")))


def describe_variant(variant: Variant) -> str:
    parts = [f"first seen {variant.first_seen}"] if variant.first_seen else []
    if variant.parent is not None:
        code = f"+{variant.functions_added} -{variant.functions_removed} functions"
        code = "built otherwise" if variant.functions_added is None else code
        parts.append(f"from {variant.parent}: +{variant.strings_added} -{variant.strings_removed} strings, {code}")
    return "; ".join(parts)


def describe_hallmarks(family: Family) -> str:
    strings = len(family.strings) + family.strings_without_text
    return f"{counted(len(family.functions), 'function')} and {counted(strings, 'string')}"


def describe_function(function: Function, family: Family) -> str:
    size = function.instructions and counted(function.instructions, "atom" if family.unit else "instruction")
    likeness = f"identical in {function.identical_in} of {family.size}" if family.size > 1 else None
    about = ", ".join(filter(None, [function.name, size or None, likeness]))
    return place_of(function.address, family.unit) + f" ({about})" * bool(about)


def describe_overlap(overlap: Overlap) -> str:
    items = f"{counted(overlap.functions, 'identical function')} and {counted(overlap.strings, 'string')}"
    return f"{overlap.share:.0%} of this family's code, {overlap.their_share:.0%} of theirs ({items})"


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."
