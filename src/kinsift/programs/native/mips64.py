"""MIPS64 instructions, of either byte order. The encodings are those of MIPS32, with more of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import capstone
import numpy as np
from numpy.typing import NDArray

from kinsift.programs.native import mips
from kinsift.programs.native.code import Code, Flow, Frame
from kinsift.programs.native.image import Image
from kinsift.programs.native.risc import Control, blocks, name_mnemonics

_CONTROLS = (
    Control(0xFC1F003F, 9, Flow.CALL_INDIRECT),
    Control(0xFC1F003F, 8, Flow.SWITCH),
    Control(0xFFFF003F, 25 << 21 | 8, Flow.JUMP_INDIRECT),  # jr $t9
    Control(0xFFFF003F, 31 << 21 | 8, Flow.RETURN),  # jr $ra
)


def sweep(image: Image, pieces: Sequence[Sequence[int]]) -> Code:
    return Code.join(_decode(image, start + -start % 4, end) for start, end in blocks(image, pieces))


def _decode(image: Image, start: int, end: int) -> Code:
    code = mips.words_with_branches(image, start, end)
    code.mark_all(_CONTROLS)
    code.frame[code.where(0xFFFF8000, 0x67BD8000)] = Frame.PROLOGUE  # daddiu $sp
    opcode = code.word >> 26
    code.plain[(opcode >= 8) & (opcode < 16) | (opcode == 25) | (opcode >= 32)] |= 0xFFFF
    return code.folded(image, _PROCESSOR)


def _name(words: NDArray) -> NDArray[np.uint32]:
    return name_mnemonics(capstone.CS_ARCH_MIPS, capstone.CS_MODE_MIPS64, words.astype("<u4").tobytes(), mips.MNEMONICS)


_PROCESSOR = replace(mips.PROCESSOR, name=_name)
