"""From judged batches to clusters of their unknown samples and of those that the collection remembers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from kinsift._util.progress import Progress, silent
from kinsift.analysis.collection.collection import Collection
from kinsift.analysis.collection.database import LIST, Database, listed
from kinsift.analysis.collection.remembering import remember
from kinsift.analysis.discover.cluster_rules import keep_rules, with_rules
from kinsift.analysis.discover.description import Cluster, describe
from kinsift.analysis.discover.grouping import check_clustering, group_pending
from kinsift.analysis.discover.traits import program_traits
from kinsift.analysis.rules.files import FilesAtHand
from kinsift.model.model import Model
from kinsift.model.verdicts import Judged, Verdict, judge
from kinsift.samples import Batch


@dataclass(frozen=True)
class Discovery:
    verdicts: list[Verdict]
    membership: list[str | None]  # the cluster of each verdict
    clusters: list[Cluster]  # those with a member in the batch, the largest first

    def records(self) -> Iterator[dict[str, Any]]:
        """Each verdict with its cluster. A representative's record also describes the cluster."""
        described = {(cluster.id, cluster.representative): cluster for cluster in self.clusters}
        for verdict, id in zip(self.verdicts, self.membership, strict=True):
            cluster = described.pop((id or "", verdict.id), None)
            about = cluster.record() if cluster else {}
            extra = {name: about[name] for name in ("earlier", "evidence", "rule", "no_rule") if about}
            yield verdict.record() | {"cluster": id, "representative": cluster is not None} | extra


def remember_judged(collection: Collection, judged: Judged, when: datetime | None = None) -> list[str | None]:
    """Write a batch to the collection, with what later describes its clusters. Gives each verdict's key."""
    model = collection.model
    unknown = [row for row, verdict in enumerate(judged.verdicts) if verdict.verdict == "unknown"]
    described = unknown if model.input_kind.has_files else []
    traits = {row: program_traits(model, judged.batch.samples[row])._asdict() for row in described}
    return remember(collection, judged, traits, when)


def remembered_verdicts(
    collection: Collection, batches: Iterable[Batch], progress: Progress = silent
) -> Iterator[Verdict]:
    """Each verdict once it is on the disk. At the end the unknown samples are grouped."""
    started = datetime.now(UTC)
    for judged in judge(collection.model, batches):
        remember_judged(collection, judged, started)
        yield from judged.verdicts
    group_pending(collection, progress=progress)


def clusters_of(collection: Collection, keys: Iterable[str | None]) -> dict[str, str]:
    """By key, for those of the samples that are in one."""
    sql = f"SELECT key, cluster FROM samples WHERE key IN {LIST} AND cluster IS NOT NULL"
    return dict(collection.database.query(sql, listed(set(filter(None, keys)))))


class Discoverer:
    """Takes batches one by one into the collection, or without one into a temporary one, and then groups them."""

    def __init__(self, model: Model, clustering: str = "default", database: Database | None = None) -> None:
        check_clustering(model, clustering)
        self.collection, self.clustering = Collection(model, database or Database()), clustering
        self._started = datetime.now(UTC)  # all of one run arrives at once
        self._verdicts: list[Verdict] = []
        self.keys: list[str | None] = []

    def add(self, judged: Judged, when: datetime | None = None) -> None:
        self.keys += remember_judged(self.collection, judged, when or self._started)
        self._verdicts += judged.verdicts

    def finish(self, files: FilesAtHand | None = None, progress: Progress = silent) -> Discovery:
        group_pending(self.collection, self.clustering, progress)
        keys = [key if each.verdict == "unknown" else None for key, each in zip(self.keys, self._verdicts, strict=True)]
        found = clusters_of(self.collection, keys)
        membership = [found.get(key or "") for key in keys]
        names: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for verdict, key, id in zip(self._verdicts, keys, membership, strict=True):
            if key and id:
                names[id][key].append(verdict.id)
        progress("describing the clusters", 0, 0)
        clusters = describe(self.collection, names)
        if files and self.collection.model.input_kind.has_files:
            known = (each for each in self._verdicts if each.verdict in ("known", "ambiguous"))
            named = {each.sha256: each.nearest for each in known if each.sha256}
            clusters = with_rules(self.collection, clusters, files, names, named, progress)
            keep_rules(self.collection, clusters)
        return Discovery(self._verdicts, membership, clusters)
