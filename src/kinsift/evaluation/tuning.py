"""Search for a network that beats the default on families left out of training."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import xxhash

from kinsift._util import destinations
from kinsift._util.checks import chosen, positive
from kinsift._util.progress import Progress, silent
from kinsift._util.setting_types import (
    CountOrZero,
    check_values,
)
from kinsift.api.estimator import OpenSetClassifier
from kinsift.api.inputs import given, kind_of, labelled
from kinsift.errors import InputError, KinsiftError, SettingError
from kinsift.evaluation.comparison import Protocol, compare, prepare
from kinsift.evaluation.metrics import oscr
from kinsift.evaluation.result import Evaluation
from kinsift.evaluation.splits import Split
from kinsift.kinds import kind_named
from kinsift.model.file import container as model_file
from kinsift.model.recipe import Recipe
from kinsift.model.references import References
from kinsift.openset.methods.networks.network import Network
from kinsift.openset.recognizer import Run, TrainingSet, Vectors
from kinsift.openset.training.evolution import SHAPES, Candidate, Genome, Search
from kinsift.samples import Batch

SEARCH_SPLITS, FINAL_SPLITS = 2, 3
_ROUNDS_IN_A_FIT = 3  # a round is this part of the encoder's usual training
_MOST_ROUNDS = 6  # that the winner is trained for
_SAVE_INTERVAL_SECONDS = 5


@dataclass(frozen=True)
class Tuning:
    """The scores are OSCR on splits that the search never saw. A tie goes to the default."""

    evolved: Recipe
    evolved_score: float
    default_score: float
    tried: int

    @property
    def recipe(self) -> Recipe:
        return self.evolved if self.evolved_score > self.default_score else Recipe(seed=self.evolved.seed)


def tune(
    X: Any,
    y: Any,
    *,
    budget: float = 300,
    encoder: str | None = None,
    state: str | os.PathLike[str] | None = None,
    steps: int | None = None,
    groups: Any = None,
    false_unknown_rate: float = 0.05,
    device: str = "auto",
    random_state: CountOrZero = 0,
) -> OpenSetClassifier:
    """Evolve networks for about `budget` seconds, and fit the best, or the default if that does better.

    The search follows Real et al., "Large-scale evolution of image classifiers", 2017.

    Parameters
    ----------
    X, y : N samples and their N labels, as for `OpenSetClassifier.fit`, of at least three classes.
    budget : in seconds, which count the earlier runs of the same search too.
    encoder : the name of the network to evolve. By default "mlp", or "cnn" for images.
    state : a file in which the search is kept, and from which it goes on.
    steps : the training that each candidate gets. By default a third of the encoder's usual.
    groups : N values. Samples that share one are duplicates of one another.
    false_unknown_rate, device, random_state : as for `OpenSetClassifier`.

    Returns
    -------
    A fitted `OpenSetClassifier`, whose `tuning_` has `evolved_score`, `default_score` and the number `tried`.
    """
    check_values(tune, {"budget": budget, "false_unknown_rate": false_unknown_rate, "random_state": random_state})
    classifier = OpenSetClassifier(false_unknown_rate=false_unknown_rate, device=device, random_state=random_state)
    classifier._recipe().check()
    X = list(X) if isinstance(X, Iterator) else X
    batch, labels = labelled(given(X, kind_of(X), classifier._reading()), y, groups)
    path = None if state is None else Path(state)
    found = search(batch, labels, budget, encoder=encoder, state=path, steps=steps, seed=random_state, device=device)
    best = found.recipe
    classifier.set_params(encoder=best.encoder, loss=best.loss, detector=best.detector, options=best.options or None)
    classifier.tuning_ = found
    return classifier.fit(X, y, groups=groups)


def search(
    batch: Batch,
    labels: np.ndarray,
    budget: float,
    *,
    encoder: str | None = None,
    state: Path | None = None,
    steps: int | None = None,
    seed: int = 0,
    device: str = "auto",
    progress: Progress = silent,
) -> Tuning:
    """`budget` covers the earlier runs in `state` too, and leaves time for the last comparison and one more fit."""
    started = time.monotonic()
    if not 0 < budget < math.inf:
        raise SettingError(f"the budget must be a number of seconds above 0, not {budget}")
    encoder = encoder or kind_named(batch.kind).usual_encoder
    shape = chosen(SHAPES, encoder, "the encoder to tune")
    plain = Recipe(encoder=encoder, seed=seed)
    usual = cast(Network, plain.build(batch.kind)[1])
    steps = usual.steps // _ROUNDS_IN_A_FIT if steps is None else steps
    positive(steps=steps)
    trainer = _CandidateTrainer(batch, labels, plain, steps, device)
    found = _resumed(state, Search(trainer.digest, seed))
    started -= found.seconds

    def final_score(recipe: Recipe) -> dict[str, Any]:
        protocol = Protocol(FINAL_SPLITS, seed=seed + 1, baselines=False)
        return compare(batch, labels, {recipe.name: recipe}, protocol, device=device, progress=progress).summary[0]

    def reserve() -> float:
        fit = found.best.seconds * min(found.best.rounds, _MOST_ROUNDS)
        return FINAL_SPLITS * fit + max(fit, found.default_seconds) + SEARCH_SPLITS * found.best.seconds

    if found.default_score is None:
        record = final_score(Recipe(seed=seed))
        found.default_score, found.default_seconds = record["oscr"], record["seconds"]
    saved = -math.inf
    try:
        while not found.population or time.monotonic() - started + reserve() < budget:
            progress(f"evolving candidate {found.tried + 1}, seconds", int(time.monotonic() - started), int(budget))
            found.advance(Genome(encoder, shape, usual.learning_rate), trainer.trained)
            if found.best.score < 0:
                raise InputError(f"no {encoder} could be trained: {trainer.last_failure}")
            found.seconds = time.monotonic() - started
            if state and time.monotonic() - saved > _SAVE_INTERVAL_SECONDS:
                model_file.write(found, state)
                saved = time.monotonic()
    finally:
        if state:
            model_file.write(found, state)
    evolved = trainer.recipe(found.best.genome, min(found.best.rounds, _MOST_ROUNDS))
    return Tuning(evolved, final_score(evolved)["oscr"], found.default_score, found.tried)


def _resumed(state: Path | None, fresh: Search) -> Search:
    if state is None:
        return fresh
    destinations.SEARCH.check(state)
    if not state.exists() or not state.stat().st_size:
        return fresh
    found = model_file.read(state)
    if not isinstance(found, Search) or found.problem != fresh.problem:
        raise InputError(
            f"{state} is not a search on these samples and settings: delete it, or name another state file"
        )
    return found


@dataclass(frozen=True)
class _Trial:
    training: TrainingSet
    test: Vectors
    truth: np.ndarray  # the class of each test sample, or -1 for a left-out family

    @classmethod
    def of(cls, batch: Batch, families: np.ndarray, split: Split, recipe: Recipe) -> _Trial:
        train, test = batch.take(split.train.tolist()), batch.take(split.test.tolist())
        featurizer = recipe.build(batch.kind)[0].fit(train.samples)
        known, y = np.unique(families[split.train], return_inverse=True)
        references = References.of(featurizer.transform(train.samples), y, train.origins)
        truth = np.where(np.isin(families[split.test], known), np.searchsorted(known, families[split.test]), -1)
        training = TrainingSet(references.x, y, references.duplicate_groups())
        return cls(training, featurizer.transform(test.samples), truth)


class _CandidateTrainer:
    """Trains and scores candidates, all on the same splits."""

    def __init__(self, batch: Batch, labels: np.ndarray, plain: Recipe, steps: int, device: str) -> None:
        self._kind, self._plain, self._steps, self._device = batch.kind, plain, steps, device
        prepared = prepare(batch, labels, Protocol(SEARCH_SPLITS, seed=plain.seed), Evaluation())
        self._trials = [_Trial.of(prepared.batch, prepared.families, split, plain) for split in prepared.splits]
        digest = xxhash.xxh3_64(f"{plain.encoder} {plain.seed} {steps}".encode())
        for trial in self._trials:
            for x, y in ((trial.training.x, trial.training.y), (trial.test, trial.truth)):
                digest.update(References.of(x, y, None).digests.tobytes() + y.tobytes())
        self.digest = digest.hexdigest()
        self.last_failure: KinsiftError | None = None

    def recipe(self, genome: Genome, rounds: int) -> Recipe:
        options = {
            "steps": rounds * self._steps,
            "learning_rate": genome.learning_rate,
            "encoder_options": genome.shape,
        }
        return replace(self._plain, loss=genome.loss, detector=genome.detector, options=options)

    def trained(self, candidate: Candidate) -> Candidate:
        """After one more round, from whichever of its parent's weights still fit."""
        started, scores, weights = time.monotonic(), [], []
        for number, trial in enumerate(self._trials):
            network = cast(Network, self.recipe(candidate.genome, 1).build(self._kind)[1])
            network.initial_weights = candidate.weights[number] if candidate.weights else {}
            try:
                network.fit(trial.training, Run(self._plain.seed, self._device))
            except KinsiftError as error:
                self.last_failure = error
                return Candidate(candidate.genome, 1)  # it diverged, and loses its next tournament
            found = network.recognize(trial.test)
            scores.append(oscr(found.novelty, trial.truth < 0, found.nearest == trial.truth))
            weights.append(network.weights)
        seconds = (time.monotonic() - started) / len(self._trials)
        return Candidate(candidate.genome, candidate.rounds + 1, float(np.mean(scores)), seconds, weights)
