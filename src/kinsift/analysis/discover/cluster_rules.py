"""The clusters' draft rules, which the collection keeps."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from kinsift._util.progress import Progress, silent
from kinsift.analysis.collection import clusters as cluster_table
from kinsift.analysis.collection.collection import Collection
from kinsift.analysis.discover.description import SAMPLE, Cluster, holdings_of, traits_of
from kinsift.analysis.rules.drafting import draft_rules
from kinsift.analysis.rules.files import FilesAtHand
from kinsift.analysis.rules.rule import Rule, Subject

MEMBERS_COMPARED = 50  # enough to tell what lasts


def with_rules(
    collection: Collection,
    clusters: Sequence[Cluster],
    files: FilesAtHand,
    in_batch: Mapping[str, Iterable[str]] | None = None,
    named: Mapping[str, Any] | None = None,
    progress: Progress = silent,
) -> list[Cluster]:
    """`in_batch` has each cluster's hashes among `files.inputs`, and `named` the families of the known files there."""
    subjects = [_subject(collection, cluster, sorted((in_batch or {}).get(cluster.id, ()))) for cluster in clusters]
    rules = draft_rules(collection.model, subjects, files, named, progress).values()
    return [
        replace(cluster, rule=rule) if isinstance(rule, Rule) else replace(cluster, no_rule=rule)
        for cluster, rule in zip(clusters, rules, strict=True)
    ]


def _subject(collection: Collection, cluster: Cluster, at_hand: list[str]) -> Subject:
    latest = collection.samples(cluster_table.members(collection.database, cluster.id, SAMPLE))
    hashes = list(dict.fromkeys([*at_hand, *sorted(each.key for each in latest)]))
    numbers = sorted(collection.numbers_of(hashes[:MEMBERS_COMPARED]).values())

    def kept_strings() -> list[tuple[str, ...]]:
        return [traits.strings for traits in traits_of(collection, numbers).values()]

    sizes = [each.verdict.size for each in latest if each.verdict.size]
    holdings = partial(holdings_of, collection, numbers)
    return Subject(cluster.id, False, cluster.size, hashes, at_hand, holdings, kept_strings, max(sizes, default=0))


def keep_rules(collection: Collection, clusters: Sequence[Cluster]) -> None:
    """Each is kept for as long as its cluster's size stays."""
    sql = "UPDATE clusters SET rule = ?2, rule_size = (SELECT count(*) FROM samples WHERE cluster = ?1) WHERE id = ?1"
    collection.database.change(sql, [(each.id, each.rule and json.dumps(asdict(each.rule))) for each in clusters])


def kept_rule(collection: Collection, id: str) -> Rule | None:
    """One without `notes` is an earlier release's, which had no guards."""
    sql = """SELECT rule FROM clusters WHERE id = ?1 AND json_extract(rule, '$.notes') IS NOT NULL
        AND rule_size = (SELECT count(*) FROM samples WHERE cluster = ?1)"""
    return next((Rule(**json.loads(text)) for text in collection.database.column(sql, id)), None)
