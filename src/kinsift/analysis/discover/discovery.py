"""From judged batches to clusters of their unknown samples."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, replace
from typing import Any, cast

import numpy as np
from scipy import sparse

from kinsift._util.arrays import rows_by_label
from kinsift._util.progress import Progress, silent
from kinsift.analysis.discover.ledger import Ledger, name_clusters
from kinsift.analysis.discover.rules import Rule, draft_rules
from kinsift.analysis.discover.traits import (
    SHOWN,
    ProgramTraits,
    Trait,
    program_traits,
    shared_traits,
    standout_features,
    tally,
)
from kinsift.errors import SettingError
from kinsift.model.model import Model
from kinsift.model.references import stack_rows
from kinsift.model.verdicts import Judged, Verdict
from kinsift.openset.capabilities import Clusters, MatchesTokens
from kinsift.openset.clustering import cluster_token_sets, cluster_vectors, without_singletons
from kinsift.openset.methods.defaults.programs.neighbours import TokenNeighbours
from kinsift.openset.methods.defaults.programs.token_index import MOST_CLASSES
from kinsift.openset.numerics.digests import row_digests
from kinsift.openset.recognizer import Vectors

CLUSTERINGS = ("default", "pcn")
MOST_TOKENS = 40_000_000
_SAMPLING_BIT = 32
SAMPLE = 500  # members, or known samples, that are enough to describe a cluster

# Given the cluster of each file by SHA-256 (None for known ones), yields each file's cluster and bytes.
FileSource = Callable[[Mapping[str, str | None]], Iterable[tuple[str | None, bytes]]]


@dataclass(frozen=True)
class Cluster:
    id: str
    members: list[str]
    representative: str
    nearest: Any  # the known family that most members are nearest to
    evidence: list[Trait]
    rule: Rule | None = None

    def record(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Discovery:
    verdicts: list[Verdict]
    membership: list[str | None]  # the cluster of each verdict
    clusters: list[Cluster]  # the largest first

    def records(self) -> Iterator[dict[str, Any]]:
        """Each verdict with its cluster. A representative's record also describes the cluster."""
        described = {(cluster.id, cluster.representative): cluster for cluster in self.clusters}
        for verdict, id in zip(self.verdicts, self.membership, strict=True):
            cluster = described.pop((id or "", verdict.id), None)
            about = cluster.record() if cluster else {}
            extra = {name: about[name] for name in ("evidence", "rule") if about}
            yield verdict.record() | {"cluster": id, "representative": cluster is not None} | extra


class Discoverer:
    """Takes batches one by one, and keeps of them only what clustering needs."""

    def __init__(self, model: Model, clustering: str = "default") -> None:
        if clustering not in CLUSTERINGS or (clustering == "pcn" and not isinstance(model.recognizer, Clusters)):
            raise SettingError("the clustering is default or, for a model trained with --method ocn-pcn, pcn")
        self.model, self.clustering = model, clustering
        self._verdicts: list[Verdict] = []
        self._unknown: list[int] = []
        self._keys: list[str] = []
        self._vectors: list[Vectors] = []
        self._halvings = 0
        self._traits: list[ProgramTraits] = []

    def add(self, judged: Judged) -> None:
        rows = [row for row, verdict in enumerate(judged.verdicts) if verdict.verdict == "unknown"]
        if rows and judged.judgement:
            digests = row_digests(judged.judgement.x[rows]).tolist()
            self._keep(judged.judgement.x[rows])
            self._keys += [judged.verdicts[row].sha256 or f"{d:016x}" for row, d in zip(rows, digests, strict=True)]
            self._unknown += [len(self._verdicts) + row for row in rows]
            if self.model.input_kind.has_files:
                self._traits += [program_traits(self.model, judged.batch.samples[row]) for row in rows]
        self._verdicts += judged.verdicts

    def finish(
        self,
        ledger: AbstractContextManager[Ledger] | None = None,
        files: FileSource | None = None,
        progress: Progress = silent,
    ) -> Discovery:
        membership: list[str | None] = [None] * len(self._verdicts)
        if not self._unknown:
            return Discovery(self._verdicts, membership, [])
        # In order of content, and each file once, so that neither the input's order nor its copies matter.
        _, first, copy_of = np.unique(self._keys, return_index=True, return_inverse=True)
        x, self._vectors = stack_rows(self._vectors), []
        x = x[first]
        labels = self._labels(x, progress)
        groups, positions = _members(labels), _members(labels[copy_of])
        with ledger or nullcontext({}) as remembered:
            ids = name_clusters([[self._keys[row] for row in first[group]] for group in groups], remembered)
        traits = self._common_traits(x, groups, first)
        clusters = []
        for id, group, copies, common in zip(ids, groups, positions, traits, strict=True):
            members = [self._verdicts[self._unknown[row]] for row in copies]
            for row in copies:
                membership[self._unknown[row]] = id
            centre = group[self._most_central(x[group[:SAMPLE]])]
            representative = min(self._verdicts[self._unknown[row]].id for row in copies[copy_of[copies] == centre])
            nearest = Counter(sorted(member.nearest for member in members)).most_common(1)[0][0]
            clusters.append(Cluster(id, sorted(m.id for m in members), representative, nearest, common[:SHOWN]))
        if files and self._traits:
            progress("checking rules", 0, 0)
            pairs = zip(self._verdicts, membership, strict=True)
            owners = {v.sha256: id for v, id in pairs if v.sha256 and (id or v.verdict in ("known", "ambiguous"))}
            rules = draft_rules(dict(zip(ids, traits, strict=True)), lambda: files(owners))
            clusters = [replace(cluster, rule=rules.get(cluster.id)) for cluster in clusters]
        return Discovery(self._verdicts, membership, sorted(clusters, key=lambda c: (-len(c.members), c.id)))

    def _keep(self, x: Vectors) -> None:
        """Past a budget, every token set keeps only the same half, quarter and so on of all tokens."""
        recognizer = self.model.recognizer
        if not isinstance(recognizer, MatchesTokens):
            self._vectors.append(x)
            return
        x = sparse.csr_array(x)
        self._vectors.append(_with_entries(x, (recognizer.holders(x.indices) <= MOST_CLASSES) & self._sampled(x)))
        while sum(part.size for part in self._vectors) > MOST_TOKENS:
            self._halvings += 1
            for at, part in enumerate(self._vectors):
                self._vectors[at] = _with_entries(part, self._sampled(part))

    def _sampled(self, x: sparse.csr_array) -> np.ndarray:
        return x.indices >> _SAMPLING_BIT & (1 << self._halvings) - 1 == 0

    def _labels(self, x: Vectors, progress: Progress) -> np.ndarray:
        recognizer: Any = self.model.recognizer
        if self.clustering == "pcn":
            return without_singletons(recognizer.cluster(x))
        if isinstance(recognizer, MatchesTokens):
            return cluster_token_sets(sparse.csr_array(x), cast(TokenNeighbours, recognizer), progress)
        progress("grouping", 0, 0)
        return cluster_vectors(recognizer.embed(x))

    def _common_traits(self, x: Vectors, groups: list[np.ndarray], first: np.ndarray) -> list[list[Trait]]:
        if not self._traits:
            known = self.model.references.x[:SAMPLE]
            return [standout_features(self.model, x[group[:SAMPLE]], known) for group in groups]
        everywhere = tally([self._traits[row] for row in first])
        return [shared_traits(tally([self._traits[row] for row in first[g]]), everywhere, len(g)) for g in groups]

    def _most_central(self, x: Vectors) -> int:
        points = self.model.recognizer.embed(x)
        mean = np.asarray(points.mean(axis=0))
        return int(np.argmin(np.asarray((points * points).sum(axis=1)) - 2 * (points @ mean)))


def _with_entries(x: sparse.csr_array, kept: np.ndarray) -> sparse.csr_array:
    places = np.flatnonzero(kept)
    return sparse.csr_array((x.data[places], x.indices[places], np.searchsorted(places, x.indptr)), x.shape)


def _members(labels: np.ndarray) -> list[np.ndarray]:
    return [group for group in rows_by_label(labels) if labels[group[0]] >= 0]
