"""`kinsift functions`, from Python."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from kinsift.analysis.explain.function_labels import FunctionLabels, check_takes_programs, label_functions
from kinsift.api.diffing import GivenProgram, given_programs, reading_with
from kinsift.errors import ModelError
from kinsift.model.model import Model


def functions(
    program: GivenProgram,
    model: Any = None,
    *,
    cache: bool = True,
    passwords: Sequence[str] = (),
    base_address: int | None = None,
    limits: Mapping[str, float] | None = None,
) -> FunctionLabels:
    """Whose each function is. With `model`, a path or a classifier, also its counterpart in the nearest family."""
    reading = reading_with(cache, passwords, base_address, limits)
    known = None if model is None else _model_of(model)
    if known:
        check_takes_programs(known)
    (read,) = given_programs({"program": program}, reading)
    return label_functions(*read, known, reading)


def _model_of(given: Any) -> Model:
    if isinstance(given, str | os.PathLike):
        return Model.load(Path(given))
    if not hasattr(given, "model_"):
        raise ModelError("`model` must be a model's path, or a classifier that has been fitted or loaded")
    return given.model_
