"""Whether bytes are x86 code. Any bytes decode to something, so the signs are those that data does not show by chance.

Code keeps to a few dozen instructions, uses many of them, and its jumps land on the starts of instructions.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from iced_x86 import Decoder, FlowControl, Instruction, Mnemonic

from kinsift.programs.dumps.landmarks import Memory, Places, memory_of

WINDOW = 1024
_STEP = 256
_MOST_TRIES = 32
_SETTLING = 4  # instructions, until a decoder that began within one is in step
_FEWEST_INSTRUCTIONS = 100  # in a row; in random bytes, every fifth is odd
_FEWEST_KINDS = 8
_FEWEST_JUMPS = 4  # to different places, and over different distances
_FEWEST_PREFIXES = 0.08  # of the instructions
_FEWEST_MOVES = 0.1  # of the instructions
_FEWEST_LANDINGS = 0.9  # of the jumps; in random bytes, a third land
_FEWEST_TYPICAL = 0.05  # of the bytes; in random ones, 0.03 are

# The opcodes of mov, lea, call, test, arithmetic with a small number, xor and the short jump.
_IS_TYPICAL = np.isin(np.arange(256), (0x89, 0x8B, 0x8D, 0xE8, 0x85, 0x83, 0x31, 0xEB))
_ODD_NAMES = """INVALID AAA AAD AAM AAS ARPL BOUND CLI CMC DAA DAS ENTER HLT IN INSB INSD INSW INT1 INTO IRET IRETD
IRETQ LAHF LDS LES OUT OUTSB OUTSD OUTSW RCL RCR RETF SAHF SALC STI XLATB LOOPE LOOPNE JO JNO SLDT STR"""
_ODD = frozenset(getattr(Mnemonic, name) for name in _ODD_NAMES.split())
_MOVES = frozenset((Mnemonic.MOV, Mnemonic.LEA, Mnemonic.MOVZX))
_JUMPS = (FlowControl.CONDITIONAL_BRANCH, FlowControl.UNCONDITIONAL_BRANCH, FlowControl.CALL)


class FoundCode(NamedTuple):
    architecture: str
    windows: Places  # the start of each that was tried and is code
    share: float  # of all bytes but zeros, about


def likely_windows(memory: Memory) -> Places:
    """The start of each window that has enough of code's commonest bytes."""
    steps = np.add.reduceat(_IS_TYPICAL[memory], np.arange(0, len(memory), _STEP), dtype=np.int32)
    counts = np.convolve(steps, np.ones(WINDOW // _STEP, np.int32))[WINDOW // _STEP - 1 :]
    return _STEP * np.flatnonzero(counts >= _FEWEST_TYPICAL * min(WINDOW, len(memory)))


def find_code(data: bytes) -> FoundCode | None:
    memory = memory_of(data)
    likely = likely_windows(memory)
    tried = likely[:: len(likely) // _MOST_TRIES + 1].tolist()
    windows = {start: data[start : start + WINDOW].strip(b"\0") for start in tried}
    found = {start: window for start, window in windows.items() if _is_code(window, 32) or _is_code(window, 64)}
    if not found:
        return None
    code_bytes = _STEP * len(likely) * len(found) / len(tried)
    return FoundCode(_architecture(found.values()), np.array(list(found)), code_bytes / np.count_nonzero(memory))


def _architecture(windows: Iterable[bytes]) -> str:
    """Read as 32-bit code, the prefixes of 64-bit code are inc and dec of one byte."""
    instructions = [each for window in windows for each in _longest_ordinary_stretch(list(Decoder(32, window)))]
    prefixes = sum(each.len == 1 and each.mnemonic in (Mnemonic.INC, Mnemonic.DEC) for each in instructions)
    return "x86-64" if prefixes > _FEWEST_PREFIXES * len(instructions) else "x86"


def _is_code(window: bytes, bits: int) -> bool:
    stretch = _longest_ordinary_stretch(list(Decoder(bits, window)))
    mnemonics = [each.mnemonic for each in stretch if each.mnemonic not in (Mnemonic.INT3, Mnemonic.NOP)]
    if len(mnemonics) < _FEWEST_INSTRUCTIONS or len(set(mnemonics)) < _FEWEST_KINDS:
        return False
    if sum(mnemonic in _MOVES for mnemonic in mnemonics) < _FEWEST_MOVES * len(mnemonics):
        return False
    starts, inside = {each.ip for each in stretch}, range(stretch[_SETTLING].ip, stretch[-1].ip)
    jumps = [each for each in stretch if each.flow_control in _JUMPS and each.near_branch_target in inside]
    landed = [each for each in jumps if each.near_branch_target in starts]
    places = {each.near_branch_target for each in landed}
    distances = {each.near_branch_target - each.next_ip for each in landed} - {0}
    return min(len(places), len(distances)) >= _FEWEST_JUMPS and len(landed) >= _FEWEST_LANDINGS * len(jumps)


def _longest_ordinary_stretch(instructions: list[Instruction]) -> list[Instruction]:
    """With at most one odd instruction. Shellcode keeps its text and tables beside its code."""
    odd = [-1, *(place for place, each in enumerate(instructions) if each.mnemonic in _ODD), *[len(instructions)] * 2]
    before, after = max(zip(odd, odd[2:], strict=False), key=lambda ends: ends[1] - ends[0])
    return instructions[before + 1 : after]
