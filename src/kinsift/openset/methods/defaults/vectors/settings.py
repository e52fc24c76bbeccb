"""The default's settings. A model file holds them all, so a change here moves no saved model's scores."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from numbers import Real

from kinsift._util.checks import positive
from kinsift.errors import SettingError
from kinsift.openset.numerics.distances import BLOCK


@dataclass(kw_only=True)
class ScoringSettings:
    neighbours: int = 8  # that a local fit takes from each class
    local_classes: int = 6  # in each local fit
    sharpness: float = 1.5  # the kernel is exp(-sharpness * distance / the mean distance)
    ridge: float = 0.1
    scale_pairs: int = 4096  # of rows, whose distances give the mean distance

    shortlist: int = 16  # classes that are searched in full
    pivots: int = 8192  # rows that are searched to draw up the shortlist
    shortlist_votes: float = 0.1  # a class with this share of the trees is always on the shortlist

    log_floor: float = 0.02  # added under each logarithm, so that no one certain member outweighs the rest
    runner_up_ratio: float = 0.75  # a second class with this share of the first's support fits about as well

    def check(self) -> None:
        """Compiled code trusts these numbers, which may come from a user or a file."""
        for field in fields(ScoringSettings):
            value = getattr(self, field.name)
            if field.type == "int":
                positive(**{field.name: value})
            elif not (isinstance(value, Real) and 0 < float(value) < math.inf):
                raise SettingError(f"{field.name} must be a number above 0, not {value!r}")
        for name, value in (("neighbours", self.neighbours), ("scale_pairs", self.scale_pairs)):
            if value % BLOCK:
                raise SettingError(f"{name} must be a multiple of {BLOCK}, not {value}")


@dataclass(kw_only=True)
class Settings(ScoringSettings):
    trees: int = 200
    max_rows: int = 65_536  # to learn from; the largest classes are thinned first
    max_class_rows: int = 8192  # to learn from in any one class

    def __post_init__(self) -> None:
        positive(trees=self.trees, max_rows=self.max_rows, max_class_rows=self.max_class_rows)
        self.check()
