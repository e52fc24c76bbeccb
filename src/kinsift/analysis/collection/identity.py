"""Which features and which model a remembered sample was read and judged with."""

from __future__ import annotations

import json

import numpy as np
import xxhash

from kinsift.model.file.schema import checksum, encode
from kinsift.model.model import Model

_KNOWLEDGE = "knowledge"


def featurizer_digest(model: Model) -> str:
    """Models that agree in this make comparable rows of a sample. Enrolling keeps it, and training may not."""
    if comparable_as := model.featurizer.comparable_as:
        return f"{model.kind} {comparable_as}"
    tree, arrays = encode(model.featurizer)
    return xxhash.xxh3_64_hexdigest(f"{model.kind} {json.dumps(tree, sort_keys=True)} {checksum(arrays)}".encode())


def knowledge_version(model: Model) -> str | None:
    """Of the built-in knowledge of common code, for a featurizer that uses it."""
    return getattr(model.featurizer, _KNOWLEDGE, None)


def model_digest(model: Model, featurizer: str) -> str:
    """It changes with any edit of the model. The held-out scores stand for all that the method has learned."""
    background = model.extra.background
    labels = model.references.labels.tolist()
    facts = featurizer, knowledge_version(model), model.recipe.name, labels, model.calibration.threshold
    arrays = {
        "samples": np.ascontiguousarray(model.references.digests),
        "known": np.ascontiguousarray(model.calibration.known),
        "background": np.array([0 if background is None else background.shape[0]]),
    }
    return xxhash.xxh3_64_hexdigest(f"{json.dumps(facts)} {checksum(arrays)}".encode())
