"""From each released format to the next. A migration is a pure function of the tree and its arrays.

It imports no model class and spells out every value that it adds, so that later changes cannot reach it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from kinsift.model.file.migrations import format_1, format_2

_FROM_FORMAT = {1: format_1.migrate, 2: format_2.migrate}
FORMAT_VERSION = max(_FROM_FORMAT) + 1


def migrated(tree: Any, arrays: dict[str, np.ndarray], version: int) -> tuple[Any, dict[str, np.ndarray]]:
    """The tree and arrays of a file of that format, in today's."""
    for older in range(version, FORMAT_VERSION):
        tree, arrays = _FROM_FORMAT[older](tree, arrays)
    return tree, arrays
