"""COW_PC (Hassen and Chan, "Learning to identify known and unknown classes", 2018).

COW with an outlier detector per class: the forest names a class first, and that class's own detector judges the
sample. A class with too few samples for a density uses the detector of all classes. What `cow` could not confirm
holds here too.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kinsift._util.setting_types import (
    Count,
)
from kinsift.openset.methods.cow import Cow


@dataclass(kw_only=True)
class CowPerClass(Cow):
    fewest_points: Count = 5  # for a density of the class's own

    def density_points(self, nearest: np.ndarray) -> np.ndarray:
        own = nearest[:, None] == self.point_classes
        return own | (own.sum(1, keepdims=True) < self.fewest_points)
