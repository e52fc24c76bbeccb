"""The neutral kind of each instruction: from its mnemonic, and from what it does to control."""

from __future__ import annotations

import re

import numpy as np

from kinsift.programs.description import Operation
from kinsift.programs.native.code import Flow


class Mnemonics:
    """A processor's mnemonics, as a pattern for each `Operation`. The first one that matches the whole name counts."""

    def __init__(self, **patterns: str) -> None:
        self.pattern = "|".join(f"(?P<{name}>{pattern})" for name, pattern in patterns.items())

    def operation(self, mnemonic: str) -> int:
        match = re.fullmatch(self.pattern, mnemonic)
        return getattr(Operation, match.lastgroup) if match and match.lastgroup else Operation.OTHER


# Indexed by flow; 0 for those that leave control alone.
OF_FLOW = np.zeros(256, np.uint8)
OF_FLOW[Flow.CALL] = Operation.CALL
OF_FLOW[Flow.CALL_INDIRECT] = Operation.CALL_INDIRECT
OF_FLOW[Flow.BRANCH] = Operation.BRANCH
OF_FLOW[[Flow.JUMP, Flow.JUMP_INDIRECT]] = Operation.JUMP
OF_FLOW[Flow.SWITCH] = Operation.SWITCH
OF_FLOW[Flow.RETURN] = Operation.RETURN
