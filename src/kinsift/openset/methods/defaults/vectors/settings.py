"""The default's settings. A model file holds them all, so a change here moves no saved model's scores."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

from kinsift._util.setting_types import Count, Positive, Rule, check_settings
from kinsift.openset.numerics.distances import BLOCK

Blocks = Annotated[Count, Rule(f"that is a multiple of {BLOCK}", lambda value: value % BLOCK == 0)]


@dataclass(kw_only=True)
class ScoringSettings:
    neighbours: Blocks = 8  # that a local fit takes from each class
    local_classes: Count = 6  # in each local fit
    sharpness: Positive = 1.5  # the kernel is exp(-sharpness * distance / the mean distance)
    ridge: Positive = 0.1
    scale_pairs: Blocks = 4096  # of rows, whose distances give the mean distance

    shortlist: Count = 16  # classes that are searched in full
    pivots: Count = 8192  # rows that are searched to draw up the shortlist
    shortlist_votes: Positive = 0.1  # a class with this share of the trees is always on the shortlist

    log_floor: Positive = 0.02  # added under each logarithm, so that no one certain member outweighs the rest
    runner_up_ratio: Positive = 0.75  # a second class with this share of the first's support fits about as well

    def __post_init__(self) -> None:
        check_settings(self)


@dataclass(kw_only=True)
class Settings(ScoringSettings):
    trees: Count = 200
    cascade: bool = True  # whether cheap members settle the clear rows of a dense table
    max_rows: Count = 65_536  # to learn from; the largest classes are thinned first
    max_class_rows: Count = 8192  # to learn from in any one class
