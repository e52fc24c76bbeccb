"""The record in which iced-x86 holds one decoded instruction."""

from __future__ import annotations

from collections.abc import Callable

import iced_x86 as iced
import numpy as np

# An instruction's pickled state. One call fetches all of it, where attributes would take a dozen.
STATE = np.dtype(
    [
        ("next_ip", "<i8"),
        ("displacement", "<i8"),  # also a branch's target, and the high half of a 64-bit immediate
        ("flags", "<u4"),
        ("immediate", "<i4"),
        ("code", "<u2"),
        ("base", "u1"),
        ("index", "u1"),
        ("registers", "u1", 4),
        ("kinds", "u1", 4),
        ("scale", "u1"),  # log2
        ("displacement_size", "u1"),  # 3 and up: 32 bits or more
        ("length", "u1"),
        ("unused", "u1"),
    ]
)
state_of: Callable[[iced.Instruction], bytes] = iced.Instruction.__getstate__
BATCH = 1 << 15  # the states that a sweep hands over at a time
