"""Explanations for any model: the nearest known samples, and the evidence in the form that suits the input."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, cast

import numpy as np

from kinsift._util.progress import Progress, silent
from kinsift.analysis.explain.evidence import Evidence, Explanation, Neighbour
from kinsift.analysis.explain.lime import lime_weights, submodular_pick, variant_masks
from kinsift.analysis.explain.programs import ProgramEvidence
from kinsift.kinds.image import region_grid
from kinsift.kinds.kind import Parts, Probe
from kinsift.kinship.matching.capability import MatchesTokens
from kinsift.kinship.program_tokens import tokens_featurizer
from kinsift.model.file.container import check_unchanged
from kinsift.model.model import Model
from kinsift.model.references import stack_rows
from kinsift.model.verdicts import Judged, judge
from kinsift.openset.capabilities import HasNetwork
from kinsift.openset.numerics.blas import one_blas_thread
from kinsift.openset.numerics.digests import row_digests
from kinsift.openset.recognizer import Vectors
from kinsift.samples import Batch, sample_at

NEIGHBOURS = 3
DONORS = 64
TRIALS = 600
FEWEST_TRIALS = 100
_HURRIED_TRIALS_PER_PART, _FEWEST_HURRIED_TRIALS = 4, 32
_VARIANTS_AT_ONCE = 4096
_WORK_PER_SAMPLE = 30_000_000
_WORK_AT_ONCE = 4_000_000


class _Experiment(NamedTuple):
    """An explanation that waits for the scores of its sample's variants."""

    explanation: Explanation
    parts: Parts
    masks: np.ndarray

    @property
    def work(self) -> int:
        return len(self.masks) * self.parts.size


class Explainer:
    """`top` is how many pieces of evidence of each kind to give, and `trials` the most variants that LIME tries."""

    def __init__(self, model: Model, top: int = 8, trials: int = TRIALS, progress: Progress = silent) -> None:
        self.model, self.top, self.trials, self.progress = model, top, trials, progress

    def explain(self, batches: Iterable[Batch]) -> Iterator[Explanation]:
        for judged in judge(self.model, batches):
            for explanation in self.explanations(judged):
                check_unchanged()
                yield explanation

    def explanations(self, judged: Judged) -> Iterator[Explanation]:
        """Where a sample's variants are few and small, those of several samples are scored together."""
        waiting: list[Explanation | _Experiment] = []
        variants = work = 0
        for each in self._begun(judged):
            waiting.append(each)
            if isinstance(each, _Experiment):
                variants, work = variants + len(each.masks), work + each.work
            if not variants or variants >= _VARIANTS_AT_ONCE or work >= _WORK_AT_ONCE:
                yield from self._finished(waiting)
                waiting, variants, work = [], 0, 0
        yield from self._finished(waiting)

    def _begun(self, judged: Judged) -> Iterator[Explanation | _Experiment]:
        featurizer, recognizer = self.model.featurizer, self.model.recognizer
        if judged.judgement and not isinstance(recognizer, MatchesTokens):
            distances, nearest = self._search.kneighbors(recognizer.embed(judged.judgement.x))
        for row, verdict in enumerate(judged.verdicts):
            self.progress("explaining", row, len(judged.verdicts))
            explanation = Explanation(verdict)
            if judged.judgement is None or verdict.score is None:
                yield explanation
            elif isinstance(recognizer, MatchesTokens):
                evidence = ProgramEvidence(judged.batch.samples[row], tokens_featurizer(featurizer), recognizer)
                rows, similarities = recognizer.neighbours(evidence.query, NEIGHBOURS)
                explanation = replace(explanation, neighbours=self._described(rows, 1 - similarities))
                yield evidence.explained(explanation, self.model.references, next(iter(rows), None), self.top)
            else:
                explanation = replace(explanation, neighbours=self._described(nearest[row], distances[row]))
                yield self._by_probing(explanation, sample_at(judged.batch.samples, row), judged.judgement.x[[row]])

    def parts(self, sample: Any, x: Vectors, family: Any, *, unknown: bool) -> Parts:
        """What an unknown lacks is filled in from its nearest family, and what a known one lacks from the others."""
        references, rng = self.model.references, _own_generator(x)
        rows = np.flatnonzero((references.classes == references.families.searchsorted(family)) == unknown)
        donors = references.x[rng.permutation(rows if len(rows) else len(references))[:DONORS]]
        return self.model.input_kind.parts(Probe(self.model.featurizer, sample, x, donors, rng))

    def _by_probing(self, explanation: Explanation, sample: Any, x: Vectors) -> Explanation | _Experiment:
        family, unknown = explanation.verdict.nearest, explanation.verdict.verdict == "unknown"
        kind, recognizer = self.model.input_kind, self.model.recognizer
        explanation = replace(explanation, image=kind.picture(x))
        if explanation.image is not None and isinstance(recognizer, HasNetwork):
            return self._with_saliency(explanation, np.asarray(x))
        if (attention := kind.attention(self.model.featurizer, recognizer, sample)) is not None:
            places = np.argsort(-attention, kind="stable")[: self.top].tolist()
            attended = [Evidence("call", f"{sample[at]} at {at}", float(attention[at]), part=at) for at in places]
            explanation = replace(explanation, attended=attended)
        parts = self.parts(sample, x, family, unknown=unknown)
        if not parts.names:
            return explanation
        return _Experiment(explanation, parts, variant_masks(len(parts.names), self._trials(parts), _own_generator(x)))

    def _trials(self, parts: Parts) -> int:
        if self.trials <= FEWEST_TRIALS:  # in a hurry
            return min(self.trials, max(_HURRIED_TRIALS_PER_PART * len(parts.names), _FEWEST_HURRIED_TRIALS))
        return min(self.trials, max(FEWEST_TRIALS, _WORK_PER_SAMPLE // max(parts.size, 1)))

    def _finished(self, waiting: list[Explanation | _Experiment]) -> list[Explanation]:
        scores = iter(self._scores([each for each in waiting if isinstance(each, _Experiment)]))
        with one_blas_thread():
            return [each if isinstance(each, Explanation) else self._with_lime(each, *next(scores)) for each in waiting]

    def _scores(self, experiments: list[_Experiment]) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each, its variants' novelty and nearest family. Only the last may be too large to make at once."""
        if not experiments:
            return []
        *small, last = experiments
        first, *others = np.array_split(last.masks, min(len(last.masks), 1 + last.work // _WORK_AT_ONCE))
        together = stack_rows([*(each.parts.vectors(each.masks) for each in small), last.parts.vectors(first)])
        judged = map(self.model.judge_vectors, chain([together], map(last.parts.vectors, others)))
        novelty, nearest = map(np.concatenate, zip(*((each.novelty, each.nearest) for each in judged), strict=True))
        ends = np.cumsum([len(each.masks) for each in small], dtype=int)
        return list(zip(np.split(novelty, ends), np.split(nearest, ends), strict=True))

    def _with_lime(self, experiment: _Experiment, novelty: np.ndarray, nearest: np.ndarray) -> Explanation:
        explanation, parts, masks = experiment
        unknown = explanation.verdict.verdict == "unknown"
        novelty = (novelty - novelty.min()) / max(np.ptp(novelty), 1e-12)
        outcomes = novelty if unknown else (1 - novelty) * (self.model.families[nearest] == explanation.verdict.nearest)
        found = self._ranked(parts.kind, parts.names, lime_weights(masks, outcomes))
        return replace(explanation, new=found) if unknown else replace(explanation, evidence=found)

    def _with_saliency(self, explanation: Explanation, x: np.ndarray) -> Explanation:
        from kinsift.analysis.explain.saliency import feedback_saliency

        net = cast(HasNetwork, self.model.recognizer).net
        means = self._class_features
        direction = means[explanation.verdict.nearest] - (
            np.mean(list(means.values()), axis=0) if len(means) > 1 else 0
        )
        image, blank = (next(net.batches(each)) for each in (x, self.blank_image))
        saliency = feedback_saliency(net, image, blank, direction)
        regions, names = region_grid(*saliency.shape)
        weights = np.bincount(regions.ravel(), saliency.ravel()) / max(float(saliency.sum()), 1e-12)
        return replace(explanation, saliency=saliency, evidence=self._ranked("region", names, weights))

    def _ranked(self, kind: str, names: list[str], weights: np.ndarray) -> list[Evidence]:
        best = np.argsort(-weights, kind="stable")[: self.top].tolist()
        return [Evidence(kind, names[part], float(weights[part]), part=part) for part in best if weights[part] > 0]

    def _described(self, rows: np.ndarray, distances: np.ndarray) -> list[Neighbour]:
        known = self.model.references
        return [
            Neighbour(known.ids[row], known.sha256[row] or None, known.labels[row].item(), float(distance))
            for row, distance in zip(rows, distances, strict=True)
        ]

    @cached_property
    def blank_image(self) -> np.ndarray:
        images = np.asarray(self.model.references.x[:1000])
        return np.median(images, axis=0, keepdims=True).astype(images.dtype)

    @cached_property
    def _class_features(self) -> dict[Any, np.ndarray]:
        net, known = cast(HasNetwork, self.model.recognizer).net, self.model.references
        rows = {family: np.flatnonzero(known.labels == family)[:DONORS] for family in self.model.families.tolist()}
        return {family: net.evaluate(known.x[members])[0].mean(axis=0) for family, members in rows.items()}

    @cached_property
    def _search(self) -> Any:
        from sklearn.neighbors import NearestNeighbors

        known = self.model.recognizer.embed(self.model.references.x)
        return NearestNeighbors(n_neighbors=min(NEIGHBOURS, known.shape[0]), algorithm="brute").fit(known)


def summing_up(explanations: Sequence[Explanation], count: int) -> list[Explanation]:
    """SP-LIME: for each family, up to `count` of its named samples whose evidence covers most of the family's."""
    families: dict[Any, list[Explanation]] = {}
    for explanation in explanations:
        if explanation.verdict.verdict == "known":
            families.setdefault(explanation.verdict.family, []).append(explanation)
    return [
        members[index]
        for _, members in sorted(families.items())
        for index in submodular_pick([_weights(member) for member in members], count)
    ]


def _weights(explanation: Explanation) -> dict[Any, float]:
    return {(item.kind, item.known_address or item.text): item.weight or 0 for item in explanation.evidence}


def _own_generator(x: Vectors) -> np.random.Generator:
    """Seeded by the sample, so that its explanation does not depend on the batch."""
    return np.random.default_rng(int(row_digests(x)[0]))
