"""Undo UPX's filters, which make the targets of calls and jumps absolute so that they compress better."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kinsift.programs.program import UnreadableProgram

_CALL, _JUMP, _BRANCH = 1, 2, 4
_FILTERED_SHARE = 0.04  # of the bytes that look like an opcode; by chance, under 1/256 hold the mark and a target


class _X86(NamedTuple):
    instructions: int
    order: str
    marked: bool  # whether only those were changed whose first operand byte is now the mark


_X86_FILTERS = {0x10 + kinds: _X86(kinds, "<", False) for kinds in (1, 2, 3)}
_X86_FILTERS |= {0x13 + kinds: _X86(kinds, ">", False) for kinds in (1, 2, 3)}
_X86_FILTERS |= {0x23 + kinds: _X86(kinds, ">", True) for kinds in (1, 2, 3)}
_X86_FILTERS |= {0x36: _X86_FILTERS[0x26], 0x46: _X86_FILTERS[0x26], 0x49: _X86(_CALL | _JUMP | _BRANCH, ">", True)}
_ARM, _ARM_BIG_ENDIAN, _ARM64, _POWERPC = 0x50, 0x51, 0x52, 0xD0


def unfilter(code: memoryview, filter_id: int, mark: int, start: int = 0) -> None:
    """In place. `start` is the code's own offset, where the targets count from an earlier place."""
    memory = np.frombuffer(code, np.uint8)
    if filter_id in _X86_FILTERS:
        _unfilter_x86(memory, _X86_FILTERS[filter_id], mark, start)
    elif filter_id in (_ARM, _ARM_BIG_ENDIAN):
        words = _words(memory, "<" if filter_id == _ARM else ">", len(memory) - 1)
        _make_relative(words, words >> 24 & 0x0F == 0x0B, 0xFFFFFF)
    elif filter_id == _ARM64:
        words = _words(memory, "<", len(memory))
        _make_relative(words, words >> 26 & 0x1F == 0x05, 0x3FFFFFF)
    elif filter_id == _POWERPC:
        words = _words(memory, ">", min(len(memory), 2**22 + 4))
        rows = np.flatnonzero(words >> 22 == 18 << 4 | mark)
        words[rows] = words[rows] & 0xFC000003 | (words[rows] & 0x3FFFFC) - 4 * rows & 0x3FFFFFC
    elif filter_id:
        raise UnreadableProgram(f"unknown UPX filter {filter_id:#x}")


def infer_x86_filter(code: memoryview, start: int) -> tuple[int, int]:
    """A filter and its mark, for a file whose header was wiped. In filtered code most calls begin with one byte."""
    memory = np.frombuffer(code, np.uint8)
    sites = {kind: _sites(memory, kind) for kind in (_CALL, _JUMP, _BRANCH)}
    mark = int(np.bincount(memory[sites[_CALL] + 1], minlength=1).argmax())
    kinds = 0
    for kind, places in sites.items():
        targets = memory[places[:, None] + np.arange(1, 5)].view(">u4")[:, 0].astype(np.int64) - (mark << 24) - start
        if np.count_nonzero((targets >= 0) & (targets < len(memory))) > _FILTERED_SHARE * len(places):
            kinds |= kind
    if not kinds & _CALL:
        return 0, 0
    return 0x49 if kinds & _BRANCH else 0x26 if kinds & _JUMP else 0x24, mark


def _words(memory: NDArray[np.uint8], order: str, size: int) -> NDArray[np.uint32]:
    return memory[: max(size, 0) // 4 * 4].view(f"{order}u4")


def _make_relative(words: NDArray[np.uint32], is_call: NDArray[np.bool_], mask: int) -> None:
    rows = np.flatnonzero(is_call)
    words[rows] = words[rows] & (0xFFFFFFFF ^ mask) | words[rows] - rows & mask


def _sites(memory: NDArray[np.uint8], instructions: int) -> NDArray[np.int64]:
    """The places of the opcodes that a 32-bit distance follows."""
    opcodes = memory[:-5]
    found = np.zeros(len(opcodes), bool)
    if instructions & _CALL:
        found |= opcodes == 0xE8
    if instructions & _JUMP:
        found |= opcodes == 0xE9
    if instructions & _BRANCH:
        found[1:] |= (opcodes[:-1] == 0x0F) & (opcodes[1:] >> 4 == 8)
    return np.flatnonzero(found)


def _unfilter_x86(memory: NDArray[np.uint8], kind: _X86, mark: int, start: int) -> None:
    sites = _sites(memory, kind.instructions)
    if kind.marked:
        sites = sites[memory[sites + 1] == mark]
    # What looks like an opcode inside a changed operand is none; a branch's opcode begins one byte earlier.
    changed, free = [], 0
    for site, first in zip(sites.tolist(), (sites - (memory[sites] < 0xE8)).tolist(), strict=True):
        if first >= free:
            changed.append(site)
            free = site + 5
    operands = np.array(changed, np.int64)[:, None] + np.arange(1, 5)
    targets = memory[operands].view(f"{kind.order}u4").astype(np.int64) - (mark << 24 if kind.marked else 0)
    memory[operands] = (targets - operands[:, :1] - start).astype("<u4").view(np.uint8)
