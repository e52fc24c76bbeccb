"""A compiled sweep of x86 code, which asks iced-x86 once for all the instructions that differ only in numbers.

An instruction ends in its displacement and its immediate. The bytes before those are its key, and decide all else.
No key begins with another, so a trie of the keys leads to an instruction's template.
"""

from __future__ import annotations

import struct
import threading
from collections.abc import Iterator

import iced_x86 as iced
import numpy as np
from iced_x86 import OpKind
from numba import njit
from numpy.typing import NDArray

from kinsift.programs.native.x86_state import BATCH, STATE, state_of

# A state as 64-bit words, of which the third has the immediate in its high half.
_WORDS = STATE.itemsize // 8
_NEXT_IP, _DISPLACEMENT, _IMMEDIATE = range(3)
# A template is a state at address 0 with its numbers 0, and then these words.
_MASK, _IS_RELATIVE, _DISPLACEMENT_AT, _DISPLACEMENT_SIZE, _IMMEDIATE_AT, _IMMEDIATE_SIZE = range(_WORDS, _WORDS + 6)
_TEMPLATE = struct.Struct(f"={STATE.itemsize}s6q")
_LONGEST = 15  # bytes of an instruction
_NODE = 256
_MOST_NODES = 1 << 15
_MOST_TEMPLATES = 1 << 18
_LONGEST_INVALID_KEY = 4
_ADDRESS_SIZE_PREFIX = 0x67
_ALL_BITS, _LOW_HALF = -1, 0xFFFFFFFF
_BRANCH_MASKS = {OpKind.NEAR_BRANCH16: 0xFFFF, OpKind.NEAR_BRANCH32: _LOW_HALF, OpKind.NEAR_BRANCH64: _ALL_BITS}


class _Kept(threading.local):
    def __init__(self) -> None:
        self.by_bits: dict[int, Templates] = {}


_kept = _Kept()


def templates(bits: int) -> Templates:
    """They last from file to file, since programs have most of their keys in common."""
    kept = _kept.by_bits
    if bits not in kept or kept[bits].is_full:
        kept[bits] = Templates(bits)
    return kept[bits]


class Templates:
    """An entry of the trie is the start of the next node if positive, minus a template's number, or 0 if unknown."""

    def __init__(self, bits: int) -> None:
        self.bits = bits
        self._trie = np.zeros(_MOST_NODES * _NODE, np.int32)
        self._templates = np.zeros((_MOST_TEMPLATES, _TEMPLATE.size // 8), np.int64)
        self._node_count = self._template_count = 1

    @property
    def is_full(self) -> bool:
        return self._node_count + _LONGEST > _MOST_NODES or self._template_count == _MOST_TEMPLATES

    def decode(self, code: bytes, pieces: NDArray[np.int64]) -> Iterator[NDArray]:
        """As `x86_decoding.decode`."""
        memory, remaining = np.frombuffer(code, np.uint8), np.array(pieces, np.int64, order="C")
        piece = 0
        while piece < len(pieces):
            states, count = np.empty((BATCH, _WORDS), np.int64), 0
            while True:
                piece, count = _sweep(memory, remaining, piece, self._trie, self._templates, states, count)
                if piece == len(pieces) or count == BATCH:
                    break
                start, end, address = remaining[piece].tolist()
                unknown = code[start : min(start + _LONGEST, end)]
                if not self._learn(unknown):
                    instruction = iced.Decoder(self.bits, unknown, ip=address).decode()
                    states[count] = np.frombuffer(state_of(instruction), np.int64)
                    remaining[piece] = start + instruction.len, end, instruction.next_ip
                    count += 1
            if count:
                yield states[:count].view(STATE).ravel()

    def _learn(self, code: bytes) -> bool:
        """Make a template of the instruction that begins `code`, if it can stand for others."""
        decoder = iced.Decoder(self.bits, code)
        instruction = decoder.decode()
        numbers = decoder.get_constant_offsets(instruction)
        key = code[: instruction.len - numbers.displacement_size - numbers.immediate_size]
        is_cut_short = instruction.is_invalid and len(code) < _LONGEST
        if self.is_full or is_cut_short or not _has_plain_numbers(instruction, numbers, key):
            return False
        _TEMPLATE.pack_into(self._templates.data, self._template_count * _TEMPLATE.size, *self._template(key, numbers))
        self._insert(key, -self._template_count)
        self._template_count += 1
        return True

    def _template(self, key: bytes, numbers: iced.ConstantOffsets) -> tuple:
        instruction = iced.Decoder(self.bits, key + bytes(_LONGEST)).decode()
        displacement = numbers.displacement_offset, numbers.displacement_size
        immediate = numbers.immediate_offset, numbers.immediate_size
        is_narrow = self.bits == 32 or instruction.memory_base == iced.Register.EIP
        mask = _LOW_HALF if is_narrow else _ALL_BITS
        is_branch = instruction.op0_kind in _BRANCH_MASKS
        if is_branch:
            displacement, immediate, mask = immediate, (0, 0), _BRANCH_MASKS[instruction.op0_kind]
        elif numbers.immediate_size == 8:
            displacement, immediate, mask = (immediate[0] + 4, 4), (immediate[0], 4), _LOW_HALF
        is_relative = is_branch or instruction.is_ip_rel_memory_operand
        return state_of(instruction), mask, is_relative, *displacement, *immediate

    def _insert(self, key: bytes, entry: int) -> None:
        trie, node = self._trie.data, 0
        for byte in key[:-1]:
            if not trie[node + byte]:
                trie[node + byte] = self._node_count * _NODE
                self._node_count += 1
            node = trie[node + byte]
        trie[node + key[-1]] = entry


def _has_plain_numbers(instruction: iced.Instruction, found: iced.ConstantOffsets, key: bytes) -> bool:
    """Whether the instruction's last bytes are just a displacement and an immediate, to be copied as they are."""
    if instruction.is_invalid:
        return instruction.len <= _LONGEST_INVALID_KEY
    if len(key) == instruction.len:
        return True
    first_number = found.displacement_offset if found.displacement_size else found.immediate_offset
    is_scaled = found.displacement_size == 1 and instruction.encoding == iced.EncodingKind.EVEX
    holds_register = instruction.op_count == 5  # in half of its immediate
    is_odd = found.immediate_size2 or is_scaled or holds_register or _ADDRESS_SIZE_PREFIX in key
    return first_number == len(key) and not is_odd


@njit(cache=True, nogil=True)
def _sweep(
    code: NDArray, pieces: NDArray, piece: int, trie: NDArray, templates: NDArray, states: NDArray, count: int
) -> tuple[int, int]:
    """Add to `states` until they are full, the pieces end or an instruction has no template.

    The piece at which it stops is shortened to what is left of it. Returns that piece, and the count of states.
    """
    while piece < len(pieces):
        start, end, address = pieces[piece, 0], pieces[piece, 1], pieces[piece, 2]
        while start < end:
            entry, position = trie[code[start]], start + 1
            while entry > 0 and position < end:
                entry, position = trie[entry + code[position]], position + 1
            if entry >= 0 or count == len(states) or start + templates[-entry, _NEXT_IP] > end:
                pieces[piece, 0], pieces[piece, 2] = start, address
                return piece, count
            template = templates[-entry]
            for word in range(_WORDS):
                states[count, word] = template[word]
            displacement = template[_DISPLACEMENT] + template[_IS_RELATIVE] * address
            displacement += _signed(code, start + template[_DISPLACEMENT_AT], template[_DISPLACEMENT_SIZE])
            immediate = _unsigned(code, start + template[_IMMEDIATE_AT], template[_IMMEDIATE_SIZE])
            states[count, _DISPLACEMENT] = displacement & template[_MASK]
            states[count, _IMMEDIATE] |= immediate << 32
            states[count, _NEXT_IP] += address
            length = template[_NEXT_IP]
            start, address, count = start + length, address + length, count + 1
        piece += 1
    return piece, count


@njit(inline="always")
def _unsigned(code: NDArray, start: int, size: int) -> np.int64:
    number = np.int64(0)
    for place in range(size):
        number |= np.int64(code[start + place]) << 8 * place
    return number


@njit(inline="always")
def _signed(code: NDArray, start: int, size: int) -> np.int64:
    unused_bits = (64 - 8 * size) % 64
    return _unsigned(code, start, size) << unused_bits >> unused_bits


next(Templates(64).decode(b"\x90", np.array([[0, 1, 0]])))  # loads the compiled code, so that forked workers share it
