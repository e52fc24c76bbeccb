"""Everything that a report shows about a batch, gathered in one pass."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from kinsift._util.progress import Progress, silent
from kinsift.analysis.collection import clusters
from kinsift.analysis.collection.collection import Remembered
from kinsift.analysis.collection.database import Database
from kinsift.analysis.discover.discovery import Discoverer, Discovery
from kinsift.analysis.explain.evidence import Explanation
from kinsift.analysis.explain.explainer import FEWEST_TRIALS, TRIALS, Explainer
from kinsift.analysis.rules.files import FilesAtHand
from kinsift.errors import InputError
from kinsift.model.model import Model
from kinsift.model.references import stack_rows
from kinsift.model.verdicts import Judged, judge
from kinsift.openset.clustering import leading_components
from kinsift.openset.recognizer import Vectors
from kinsift.samples import Batch, Origin

MOST_SAMPLES = 100_000
KNOWN_ON_MAP = 500
LAID_OUT = 1500
EARLIER_LISTED = 500  # of one cluster
THOROUGH = 500  # past this many samples, LIME tries fewer variants of each


@dataclass(frozen=True)
class Review:
    model: Model
    discovery: Discovery
    explanations: list[Explanation]  # one per verdict
    points: np.ndarray  # on the map: one per verdict that has a score, then one per `known_rows`
    known_rows: np.ndarray
    holder_of: dict[str, str] = field(default_factory=dict)  # by id, for holders that are members themselves
    cluster_sizes: dict[str, int] = field(default_factory=dict)  # copies count once
    earlier: dict[str, list[Remembered]] = field(default_factory=dict)  # by cluster, its latest members from before


def review(
    model: Model,
    batches: Iterable[Batch],
    database: Database | None = None,
    files: FilesAtHand | None = None,
    progress: Progress = silent,
) -> Review:
    discoverer, explainer = Discoverer(model, database=database), Explainer(model, progress=progress)
    explanations: list[Explanation] = []
    embeddings = []
    holder_of: dict[str, str] = {}
    for judged in judge(model, batches):
        count = len(explanations) + len(judged.verdicts)
        if count > MOST_SAMPLES:
            raise InputError(f"a report holds at most {MOST_SAMPLES:,} samples: split the batch")
        explainer.trials = TRIALS if count <= THOROUGH else FEWEST_TRIALS
        explanations += explainer.explanations(judged)
        discoverer.add(judged)
        holder_of |= holders_in(judged)
        if judged.judgement:
            embeddings.append(model.recognizer.embed(judged.judgement.x)[np.flatnonzero(~judged.judgement.opaque)])
    discovery = discoverer.finish(files, progress)
    progress("drawing the map", 0, 0)
    points, known_rows = map_of(model, embeddings)
    sizes = clusters.sizes(discoverer.collection.database, (cluster.id for cluster in discovery.clusters))
    earlier = _earlier_members(discoverer, [cluster.id for cluster in discovery.clusters if cluster.earlier])
    return Review(model, discovery, explanations, points, known_rows, holder_of, sizes, earlier)


def origins_of(judged: Judged) -> list[Origin]:
    return [*judged.batch.origins, *(failure.origin for failure in judged.batch.failures)]


def holders_in(judged: Judged) -> dict[str, str]:
    """What holds each holder. Ids do not tell, since a name may have a "!" and a plain archive has no verdict."""
    holders = (holder for origin in origins_of(judged) if origin.holder for holder in origin.holder.lineage())
    return {holder.id: holder.holder.id for holder in holders if holder.holder}


def _earlier_members(discoverer: Discoverer, ids: list[str]) -> dict[str, list[Remembered]]:
    collection = discoverer.collection
    in_batch = set(collection.numbers_of(filter(None, discoverer.keys)).values()) if ids else set()
    numbers = {id: [each for each in clusters.members(collection.database, id) if each not in in_batch] for id in ids}
    return {id: collection.samples(numbers[id][:EARLIER_LISTED]) for id in ids}


def map_of(model: Model, embeddings: list[Vectors]) -> tuple[np.ndarray, np.ndarray]:
    """A point for each embedded sample and then for some training samples, and the rows of those."""
    known_rows = np.arange(min(KNOWN_ON_MAP, len(model.references)))
    return _map(stack_rows([*embeddings, model.recognizer.embed(model.references.x[known_rows])])), known_rows


def _map(embeddings: Vectors) -> np.ndarray:
    """t-SNE of a sample, in the unit square. Every other point goes beside its nearest sampled one."""
    from sklearn.manifold import TSNE
    from sklearn.metrics import pairwise_distances_argmin

    rng = np.random.default_rng(0)
    points = leading_components(embeddings, 48)
    sample = points[rng.permutation(len(points))[:LAID_OUT]]
    places = rng.random((len(sample), 2))
    if len(sample) > 3 and np.ptp(sample, axis=0).any():
        few = len(sample) < 200  # where the usual step size throws points far out
        settings = {"method": "exact", "learning_rate": 5} if few else {"max_iter": 500}
        places = TSNE(perplexity=min(30, len(sample) / 6), init="random", random_state=0, **settings).fit_transform(
            sample
        )
    places = places[pairwise_distances_argmin(points, sample)]
    places = (places - places.min(axis=0)) / np.ptp(places, axis=0).clip(1e-9)
    return places + rng.normal(0, 0.004, places.shape)  # so that twins do not hide each other
