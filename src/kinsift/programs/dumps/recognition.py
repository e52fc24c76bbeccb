"""Whether bytes are x86 code. Any bytes decode to something, so the signs are those that data does not show by chance.

Code keeps to a few dozen instructions, uses many of them, and its jumps land on the starts of instructions.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from iced_x86 import Decoder, FlowControl, Mnemonic

from kinsift.programs.dumps.landmarks import Memory, Places, looks_wide, memory_of

WINDOW = 1024
_STEP = 256
_MOST_TRIES = 32
_SETTLING = 4  # instructions, until a decoder that began within one is in step
_FEWEST_INSTRUCTIONS = 120
_FEWEST_KINDS = 8
_FEWEST_JUMPS = 5  # to different places, and over different distances
_MOST_ODD = 0.02  # of the instructions; in random bytes, a fifth are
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
    is_wide = looks_wide(b"".join(data[start : start + WINDOW] for start in tried))
    found = {bits: [start for start in tried if _is_code(data[start : start + WINDOW], bits)] for bits in (64, 32)}
    # Much 64-bit code also passes for 32-bit code, and some the other way round.
    bits = 64 if len(found[64]) * (2 if is_wide else 0.5) > len(found[32]) else 32
    if not found[bits]:
        return None
    code_bytes = _STEP * len(likely) * len(found[bits]) / len(tried)
    return FoundCode("x86-64" if bits == 64 else "x86", np.array(found[bits]), code_bytes / np.count_nonzero(memory))


def _is_code(window: bytes, bits: int) -> bool:
    instructions = list(Decoder(bits, window.strip(b"\0")))
    starts, end = {each.ip for each in instructions}, instructions[-1].ip if instructions else 0
    instructions = [each for each in instructions[_SETTLING:-1] if each.mnemonic not in (Mnemonic.INT3, Mnemonic.NOP)]
    mnemonics = [each.mnemonic for each in instructions]
    if len(mnemonics) < _FEWEST_INSTRUCTIONS or len(set(mnemonics)) < _FEWEST_KINDS:
        return False
    if sum(mnemonic in _ODD for mnemonic in mnemonics) > _MOST_ODD * len(mnemonics):
        return False
    if sum(mnemonic in _MOVES for mnemonic in mnemonics) < _FEWEST_MOVES * len(mnemonics):
        return False
    jumps = [each for each in instructions if each.flow_control in _JUMPS and 0 < each.near_branch_target < end]
    landed = [each for each in jumps if each.near_branch_target in starts]
    places = {each.near_branch_target for each in landed}
    distances = {each.near_branch_target - each.next_ip for each in landed} - {0}
    return min(len(places), len(distances)) >= _FEWEST_JUMPS and len(landed) >= _FEWEST_LANDINGS * len(jumps)
