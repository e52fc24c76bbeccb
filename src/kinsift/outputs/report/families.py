"""The page of families: each one's tree of variants, and a map of the code that they share."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee

from kinsift._util import destinations
from kinsift._util.arrays import rows_by_label
from kinsift.analysis.family.overlap import Overlap
from kinsift.analysis.family.portrait import Family, Variant
from kinsift.outputs import families as words
from kinsift.outputs.report.data import inert
from kinsift.outputs.report.page import filled

LISTED = 100  # of a family's functions and strings, and of a variant's samples
LISTED_AMONG_MANY = 20
FEW_FAMILIES = 50


def write_family_page(
    families: Family | Sequence[Family], path: str | os.PathLike[str], model_name: str | None = None
) -> None:
    """Draw what `OpenSetClassifier.family` or `families` found."""
    families = [families] if isinstance(families, Family) else families
    most = LISTED if len(families) <= FEW_FAMILIES else LISTED_AMONG_MANY
    sizes = {each.family: each.size for each in families}
    data = {
        "overview": overview_data(sizes, {each.family: each.shares_code_with for each in families}),
        "families": [family_data(each, most) for each in families],
    }
    page = filled("families.html", ["scripts", "scripts/families"], data, model_name=inert(model_name))
    with destinations.REPORT.replacing(Path(path)) as partial:
        partial.write_text(page, "utf-8")


def overview_data(sizes: Mapping[Any, int], shared: Mapping[Any, Sequence[Overlap]]) -> dict[str, Any]:
    """Families go by their places in `names`, which begins with those that have `sizes`, and so can be opened."""
    names = list(dict.fromkeys([*sizes, *(each.family for found in shared.values() for each in found)]))
    places = {name: place for place, name in enumerate(names)}
    links: dict[tuple[int, int], float] = {}
    for name, found in shared.items():
        for each in found:
            first, second = sorted((places[name], places[each.family]))
            links[first, second] = max(each.share, each.their_share)
    return {
        "names": inert(list(map(str, names))),
        "sizes": list(sizes.values()),
        "groups": _groups(list(links), len(names)),
        "links": [[*pair, share] for pair, share in links.items()],
    }


def _groups(pairs: list[tuple[int, int]], count: int) -> list[list[int]]:
    """The families that are linked, the largest group first. In each, those with a link stand near one another."""
    if not pairs:
        return []
    graph = sparse.csr_array((np.ones(len(pairs)), tuple(np.array(pairs, np.int32).T)), (count, count))
    order = reverse_cuthill_mckee(graph)
    groups = [order[rows].tolist() for rows in rows_by_label(connected_components(graph, directed=False)[1][order])]
    return sorted((group for group in groups if len(group) > 1), key=lambda group: -len(group))


def family_data(family: Family, most: int = LISTED) -> dict[str, Any]:
    rule = family.rule
    return inert(
        {
            "name": str(family.family),
            "size": family.size,
            "order": words.ORDERS[family.ordered_by],
            "variants": [_variant_data(each, most) for each in family.variants],
            "hallmarks": words.describe_hallmarks(family),
            "representative": family.representative,
            "functions": [words.describe_function(each, family) for each in family.functions[:most]],
            "strings": family.strings[:most],
            "isCut": max(len(family.functions), len(family.strings)) > most,
            "shares": [[str(each.family), words.describe_overlap(each)] for each in family.shares_code_with],
            "notes": family.notes,
            "rule": rule and rule.text.splitlines(),
            "check": rule.summary() if rule else family.no_rule,
        }
    )


def _variant_data(variant: Variant, most: int) -> dict[str, Any]:
    return {
        "parent": None if variant.parent is None else variant.parent - 1,
        "size": len(variant.samples),
        "samples": variant.samples[:most],
        "about": words.describe_variant(variant),
        "newStrings": variant.new_strings,
    }
