"""What a cluster is like: its size, its most typical member, what its members share, and a draft rule."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from kinsift.analysis.collection import clusters as cluster_table
from kinsift.analysis.collection.collection import BYTES_AT_ONCE, Collection, within_weight
from kinsift.analysis.collection.database import LIST, listed
from kinsift.analysis.discover.traits import (
    SHOWN,
    ProgramTraits,
    Tally,
    Trait,
    shared_traits,
    standout_features,
    tally,
)
from kinsift.analysis.rules.rule import Rule
from kinsift.features.hashing import hash_texts
from kinsift.kinship.channels.text import STRINGS
from kinsift.kinship.holdings import Holdings
from kinsift.kinship.matching.capability import MatchesTokens
from kinsift.kinship.token_sets import as_tokens
from kinsift.openset.recognizer import Vectors

SAMPLE = 500  # members, or other samples, that are enough to describe a cluster
FEWEST_EARLIER = 2  # of a cluster's earlier members, when a batch touches so many clusters that not all can be read


@dataclass(frozen=True)
class Cluster:
    id: str
    members: list[str]  # the ids of those in the batch
    representative: str
    nearest: Any  # the known family that most members are nearest to; None if most share nothing with any
    evidence: list[Trait]
    rule: Rule | None = None
    earlier: int = 0  # its other samples, which the collection remembers
    no_rule: str | None = None  # why a cluster of programs has none

    @property
    def size(self) -> int:
        return len(self.members) + self.earlier

    def record(self) -> dict[str, Any]:
        return asdict(self)


def describe(collection: Collection, names: Mapping[str, Mapping[str, Sequence[str]]]) -> list[Cluster]:
    """The clusters, the largest first.

    `names` has for each cluster the samples at hand: by key, the ids of their copies.
    """
    database, model = collection.database, collection.model
    sizes = cluster_table.sizes(database, names)
    numbers = collection.numbers_of(chain.from_iterable(sorted(keys)[:SAMPLE] for keys in names.values()))
    each = max(FEWEST_EARLIER, SAMPLE // max(len(names), 1))
    at_hand = {id: [numbers[key] for key in sorted(keys)[:SAMPLE] if key in numbers] for id, keys in names.items()}
    read = {
        id: list(dict.fromkeys(own + cluster_table.members(database, id, len(own) + each)))[: len(own) + each]
        for id, own in at_hand.items()
    }
    traits = _program_traits(collection, read) if model.input_kind.has_files else {}
    found = []
    for id, keys in names.items():
        samples, x = collection.with_vectors(
            _affordable(collection, at_hand[id] if model.input_kind.has_files else read[id])
        )
        present = [row for row, sample in enumerate(samples) if sample.key in keys]
        if not present or id not in sizes:
            continue  # forgotten meanwhile, or read with other features
        if not model.input_kind.has_files:
            traits[id] = standout_features(model, x, model.references.x[:SAMPLE])
        centre = samples[present[_most_central(collection, x[present])]]
        nearest = Counter(sorted((sample.verdict.nearest for sample in samples), key=str)).most_common(1)[0][0]
        members, earlier = sorted(chain.from_iterable(keys.values())), max(sizes[id] - len(keys), 0)
        found.append(Cluster(id, members, min(keys[centre.key]), nearest, traits[id][:SHOWN], earlier=earlier))
    return sorted(found, key=lambda cluster: (-cluster.size, cluster.id))


def traits_of(collection: Collection, numbers: Iterable[int]) -> dict[int, ProgramTraits]:
    return {
        number: ProgramTraits(*(tuple(held.get(kind, ())) for kind in ProgramTraits._fields))
        for number, held in collection.traits(numbers).items()
    }


def holdings_of(collection: Collection, numbers: list[int]) -> Holdings:
    return Holdings(sparse.csr_array(collection.with_vectors(_affordable(collection, numbers))[1]))


def _program_traits(collection: Collection, members: Mapping[str, list[int]]) -> dict[str, list[Trait]]:
    """What other unknown programs hold too, in this batch or lately, is no cluster's own."""
    if not members:
        return {}
    sql = f"""SELECT number FROM samples WHERE number > (SELECT max(number) FROM samples) - {20 * SAMPLE}
        AND groupable AND coalesce(cluster, '') NOT IN {LIST} ORDER BY number DESC LIMIT {SAMPLE}"""
    others = collection.database.column(sql, listed(members))
    everywhere = tally(list(traits_of(collection, others).values()))
    tallies = {id: _members_traits(collection, numbers) for id, numbers in members.items()}
    for counts, _ in tallies.values():
        everywhere.update(counts)
    return {id: shared_traits(counts, everywhere, sizes) for id, (counts, sizes) in tallies.items()}


def _members_traits(collection: Collection, numbers: list[int]) -> tuple[Tally, dict[tuple[str, str], int]]:
    """How many members hold each trait, and of how many that is known.

    No text is kept of a member that arrived with a name, but its features tell which of the others' strings it holds.
    """
    described = traits_of(collection, numbers)
    counts = tally(list(described.values()))
    sizes = dict.fromkeys(counts, len(described))
    strings = [text for kind, text in counts if kind == "string"]
    undescribed = [number for number in numbers if number not in described]
    if strings and undescribed and isinstance(collection.model.recognizer, MatchesTokens):
        rows, tokens = holdings_of(collection, undescribed), as_tokens(hash_texts(strings), STRINGS.number)
        for text, holding, telling in zip(strings, rows.holding(tokens), rows.telling(tokens), strict=True):
            counts["string", text] += int(holding)
            sizes["string", text] += int(telling)
    return counts, sizes


def _affordable(collection: Collection, numbers: list[int]) -> list[int]:
    sql = """SELECT number, weight FROM json_each(?) AS asked JOIN samples ON number = value
        WHERE featurizer = ? ORDER BY asked.key"""
    return within_weight(collection.database.query(sql, listed(numbers), collection.featurizer), BYTES_AT_ONCE)


def _most_central(collection: Collection, x: Vectors) -> int:
    if x.shape[0] <= 2:
        return 0
    points = collection.model.recognizer.embed(x)
    mean = np.asarray(points.mean(axis=0))
    return int(np.argmin(np.asarray((points * points).sum(axis=1)) - 2 * (points @ mean)))
