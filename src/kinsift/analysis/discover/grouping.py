"""Joining the collection's new unknown samples with those that it remembers.

The new samples are clustered together with their likely relatives and those relatives' clusters, not with all that is
remembered, so the cost follows the batch and not the collection.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, zip_longest

import numpy as np
from scipy import sparse

from kinsift._util.progress import Progress, silent
from kinsift.analysis.collection import clusters
from kinsift.analysis.collection.collection import Collection, Remembered, within_weight
from kinsift.analysis.collection.database import LIST, listed
from kinsift.analysis.collection.token_sample import likely_relatives
from kinsift.analysis.discover.ids import succession
from kinsift.errors import SettingError
from kinsift.kinship.matching.capability import MatchesTokens
from kinsift.model.model import Model
from kinsift.openset.capabilities import Clusters
from kinsift.openset.clustering import cluster_vectors, family_reach, without_singletons
from kinsift.openset.recognizer import Vectors

CLUSTERINGS = ("default", "pcn")
MOST_BYTES = 160 << 20  # of the new rows in one clustering, and again of the remembered ones
RELATIVES = 24  # of one new program
CLOSEST = 2  # of its relatives, those that come before any cluster's other members
KNOWN_FOR_SCALE = 2000


@dataclass(frozen=True)
class _Budget:
    new: int  # samples in one clustering
    fewest_remembered: int
    remembered_per_new: float


def _budget(model: Model) -> _Budget:
    return _Budget(1000, 200, 1.25) if isinstance(model.recognizer, MatchesTokens) else _Budget(100_000, 3000, 0)


def check_clustering(model: Model, clustering: str) -> None:
    if clustering not in CLUSTERINGS or (clustering == "pcn" and not isinstance(model.recognizer, Clusters)):
        raise SettingError("the clustering is default or, for a model trained with --method ocn-pcn, pcn")


def group_pending(collection: Collection, clustering: str = "default", progress: Progress = silent) -> None:
    """Group every unknown sample that waits for it, also those of a run that was killed."""
    database = collection.database
    pending = "FROM samples WHERE pending AND featurizer = ?"
    with database.grouping():
        (total,), done = database.column(f"SELECT count(*) {pending}", collection.featurizer), 0
        # In order of content, so that the order of the input does not matter.
        sql = f"SELECT number, weight {pending} ORDER BY cluster, key LIMIT {_budget(collection.model).new}"
        while done < total and (new := within_weight(database.query(sql, collection.featurizer), MOST_BYTES)):
            progress("grouping", done, total)
            samples, x = _still_unknown(collection, new + company_of(collection, new))
            labels = _labels(collection.model, x, clustering) if len(samples) > 1 else np.full(len(samples), -1)
            with database.writing():
                _record(collection, samples, labels.tolist())
                database.query(f"UPDATE samples SET pending = 0 WHERE number IN {LIST}", listed(new))
            done += len(new)


def company_of(collection: Collection, new: list[int]) -> list[int]:
    """The remembered unknowns to cluster the new ones with. Where there is no room for all, the closest come first."""
    budget = _budget(collection.model)
    room = max(budget.fewest_remembered, int(budget.remembered_per_new * len(new)))
    database, chosen, own = collection.database, dict[int, int](), set(new)
    samples, x = collection.with_vectors(new)
    met = {each.cluster for each in samples if each.cluster}
    met |= set(clusters.former_ids(database, (each.key for each in samples)).values())

    def invite(numbers: Iterable[int]) -> None:
        sql = """SELECT number, weight, cluster FROM json_each(?) AS asked JOIN samples ON number = value
            WHERE groupable AND featurizer = ? AND (NOT pending OR cluster IS NOT NULL) ORDER BY asked.key"""
        asked = dict.fromkeys(number for number in numbers if number not in own and number not in chosen)
        for number, weight, cluster in database.query(sql, listed(asked), collection.featurizer)[: room - len(chosen)]:
            chosen[number] = weight
            met.update([cluster] if cluster else [])

    for relatives in _relatives(collection, x, room) if samples else ():
        invite(relatives)
        if met and len(chosen) < room:
            each = 1 + 2 * room // len(met)
            invite(_in_turn([clusters.members(database, id, each) for id in sorted(met)]))
    return within_weight(chosen.items(), MOST_BYTES)


def _relatives(collection: Collection, x: Vectors, room: int) -> list[list[int]]:
    """In rounds, the closest first. Samples other than token sets have no index, so for them it is the latest."""
    database, recognizer = collection.database, collection.model.recognizer
    if isinstance(recognizer, MatchesTokens):
        # The new samples are in the index too, and may outvote all others.
        found = likely_relatives(database, recognizer, sparse.csr_array(x), 8 * RELATIVES)
        sql = f"""SELECT number FROM samples WHERE number IN {LIST}
            AND groupable AND (NOT pending OR cluster IS NOT NULL)"""
        settled = set(database.column(sql, listed(set(chain.from_iterable(found)))))
        found = [[number for number in numbers if number in settled][:RELATIVES] for numbers in found]
        return [_in_turn([each[:CLOSEST] for each in found]), _in_turn([each[CLOSEST:] for each in found])]
    of_each = "SELECT max(number) FROM samples WHERE cluster IS NOT NULL GROUP BY cluster ORDER BY 1 DESC LIMIT ?"
    latest = "SELECT number FROM samples WHERE groupable AND NOT pending ORDER BY 1 DESC LIMIT ?"
    return [database.column(of_each, room // 4) + database.column(latest, room // 2), database.column(latest, room)]


def _in_turn(lists: list[list[int]]) -> list[int]:
    """The first of each list, then the second of each, and so on."""
    return [number for rank in zip_longest(*lists) for number in rank if number is not None]


def _still_unknown(collection: Collection, numbers: list[int]) -> tuple[list[Remembered], Vectors]:
    """In order of content. Those that an earlier model judged may be of a family that has been enrolled since."""
    sql = f"SELECT number FROM samples WHERE number IN {LIST} AND groupable ORDER BY key"
    samples, x = collection.with_vectors(collection.database.column(sql, listed(numbers)))
    outdated = np.flatnonzero([each.model != collection.model_digest for each in samples])
    if not len(outdated):
        return samples, x
    kept = np.delete(np.arange(len(samples)), outdated[~collection.model.judge_vectors(x[outdated]).rejected])
    return [samples[row] for row in kept], x[kept]


def _labels(model: Model, x: Vectors, clustering: str) -> np.ndarray:
    recognizer = model.recognizer
    if clustering == "pcn" and isinstance(recognizer, Clusters):
        return without_singletons(recognizer.cluster(x))
    if isinstance(recognizer, MatchesTokens):
        return without_singletons(recognizer.group(x))
    known = np.arange(min(KNOWN_FOR_SCALE, len(model.references)))  # in order of hash, and so a fair sample
    embeddings, references = recognizer.embed(x), model.references
    reach = family_reach(embeddings, recognizer.embed(references.x[known]), references.labels[known])
    return cluster_vectors(embeddings, reach)


def _record(collection: Collection, samples: list[Remembered], labels: list[int]) -> None:
    database = collection.database
    former = clusters.former_ids(database, (each.key for each in samples))
    previous = [each.cluster or former.get(each.key) for each in samples]
    present = Counter(each.cluster for each in samples)
    sizes = clusters.sizes(database, set(filter(None, previous)))
    partial = {id: size for id, size in sizes.items() if size > present[id]}
    outcome = succession(labels, previous, partial)
    ids, places, alone = dict(outcome.ids), {}, []
    for sample, label in zip(samples, labels, strict=True):
        if sample.cluster in partial:
            continue
        if label < 0:
            alone.append(sample.number)
            continue
        if label not in ids:
            ids[label] = clusters.new_id(database, sample.key)
        places[sample.number] = ids[label]
    clusters.merge(database, outcome.mergers)
    clusters.assign(database, places)
    lone = [id for id, size in clusters.sizes(database, set(places.values())).items() if size == 1]
    clusters.release(database, alone + [clusters.members(database, id)[0] for id in lone])
