"""Doubtful labels: samples that look like another family, and families that look like one."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from kinsift._util.progress import Progress, silent
from kinsift.model.model import Model

FOLDS = 5
# Of each family's samples, the share that must take the other's name: with their own family left out, or even with it.
ALIAS_WHEN_ABSENT = 0.75
ALIAS_WHEN_PRESENT = 0.25
MOST_STRAYS = 2  # between two families, that are taken for wrong labels however small the families are


@dataclass(frozen=True)
class Finding:
    finding: Literal["alias", "mislabelled"]
    family: Any
    looks_like: Any
    reason: str
    id: str | None = None
    sha256: str | None = None
    score: float | None = None


@dataclass(frozen=True)
class _Naming:
    """What a model refitted without some references called them: a family's number, or -1."""

    names: np.ndarray
    scores: np.ndarray


def audit(model: Model, progress: Progress = silent) -> list[Finding]:
    """Judge every training sample by a model refitted without it, and every family by one refitted without that."""
    references, families = model.references, model.families.tolist()
    y = np.searchsorted(model.families, references.labels)
    rng = np.random.default_rng(model.recipe.seed)
    # Twins under two labels are what an audit is for, so only twins under one label stay together.
    twins = np.unique(y * len(y) + references.duplicate_groups(), return_inverse=True)[1]
    first = present = _cross_named(model, twins % FOLDS, np.ones(len(y), bool), "samples", progress)
    # A stray draws its true kin to its wrong label, and in a small family that looks like an alias. So the doubtful
    # samples are judged again by the others alone. Of a family that is all doubtful, none is more so than the rest.
    doubted = (first.names >= 0) & (first.names != y)
    trusted = ~doubted | (np.bincount(y, ~doubted) == 0)[y]
    if not trusted.all():
        present = _cross_named(model, twins % FOLDS, trusted, "doubtful samples", progress)
    order = rng.permutation(len(families))
    # Two aliases may be left out together once, but hardly twice.
    absent = [_cross_named(model, (at % FOLDS)[y], trusted, "families", progress) for at in (order, order // FOLDS)]
    confused, absorbed = _mixed_up(y, first, present), _shares(y, absent[0]) | _shares(y, absent[1])
    findings, aliases = [], set()
    for a, b in sorted({(min(pair), max(pair)) for pair in absorbed | confused if pair[0] != pair[1]}):
        for shares, least, when in (
            (confused, ALIAS_WHEN_PRESENT, "held-out samples"),
            (absorbed, ALIAS_WHEN_ABSENT, "with their family left out, samples"),
        ):
            if min(shares[a, b], shares[b, a]) >= least and (a, b) not in aliases:
                aliases |= {(a, b), (b, a)}
                reason = f"{when} take the other's name: {shares[a, b]:.0%} and {shares[b, a]:.0%}"
                findings.append(Finding("alias", families[a], families[b], reason))
    doubtful = np.flatnonzero(doubted & (present.names >= 0) & (present.names != y))
    for row in doubtful[np.argsort(present.scores[doubtful], kind="stable")]:
        own, other = y[row], present.names[row]
        if (own, other) not in aliases:
            sample = references.ids[row], references.sha256[row] or None, float(present.scores[row])
            reason = f"a model that has not seen it names it {families[other]}"
            findings.append(Finding("mislabelled", families[own], families[other], reason, *sample))
    return findings


def _cross_named(model: Model, folds: np.ndarray, trusted: np.ndarray, what: str, progress: Progress) -> _Naming:
    naming = _Naming(np.full(len(folds), -1), np.zeros(len(folds)))
    for fold in np.unique(folds):
        progress(f"leaving {what} out", int(fold), FOLDS)
        tested, kept = np.flatnonzero(folds == fold), np.flatnonzero(trusted & (folds != fold))
        if len(kept):
            trial = model.narrowed(kept)
            judged = trial.judge_vectors(model.references.x[tested])
            names = np.searchsorted(model.families, trial.families)[judged.nearest]
            naming.names[tested], naming.scores[tested] = np.where(judged.rejected, -1, names), judged.novelty
    return naming


def _mixed_up(y: np.ndarray, first: _Naming, second: _Naming) -> Counter[tuple[int, int]]:
    """The first naming's shares, for the pairs of families that the second still confuses in more than a few strays."""
    sizes, shares, lasting = np.bincount(y), _shares(y, first), _shares(y, second)
    for a, b in list(shares):
        if round(lasting[a, b] * sizes[a] + lasting[b, a] * sizes[b]) <= MOST_STRAYS:
            del shares[a, b]
    return shares


def _shares(y: np.ndarray, naming: _Naming) -> Counter[tuple[int, int]]:
    sizes, named = np.bincount(y), naming.names >= 0
    counts = Counter(zip(y[named].tolist(), naming.names[named].tolist(), strict=True))
    return Counter({pair: count / sizes[pair[0]] for pair, count in counts.items()})
