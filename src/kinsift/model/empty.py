"""A model of programs that has no family yet. Everything is unknown to it, until clusters or samples are enrolled."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kinsift.kinds import kind_named
from kinsift.kinship.token_sets import as_rows
from kinsift.model.model import ExtraData, Model, blank_training_set
from kinsift.model.recipe import Recipe
from kinsift.model.references import References
from kinsift.openset.recognizer import Run


def empty_model(views: tuple[str, ...] | None = None) -> Model:
    kind, recipe, extra = kind_named("program"), Recipe(views=views), ExtraData()
    featurizer, recognizer = recipe.build(kind.name)
    no_rows = as_rows([np.empty(0, np.int64)], [np.empty(0, np.uint32)])[:0]
    references = replace(References.of(no_rows, np.empty(0, str), None), landmarks=no_rows)
    data = blank_training_set(references, extra)
    calibration = recipe.calibrate(recognizer.fit(data, Run(recipe.seed)), data)
    return Model(kind.name, recipe, featurizer, recognizer, references, extra, calibration, kind.extractor_version)
