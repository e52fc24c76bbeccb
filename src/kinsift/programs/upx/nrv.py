"""The NRV2B, NRV2D and NRV2E codecs of the UCL library: literals and matches, steered by a stream of bits."""

from __future__ import annotations

import numpy as np
from numba import njit
from numpy.typing import NDArray

NRV2B, NRV2D, NRV2E = range(3)
_POSITION, _BITS, _BITS_LEFT, _WORD_SIZE = range(4)  # the reader's state
_END_MARK = 0xFFFFFFFF


@njit(cache=True)
def _byte(source: NDArray[np.uint8], state: NDArray[np.int64]) -> int:
    """Past the end it gives 0xFF, whose bits end every loop."""
    state[_POSITION] += 1
    return np.int64(source[state[_POSITION] - 1]) if state[_POSITION] <= len(source) else 0xFF  # type: ignore[return-value]


@njit(cache=True)
def _bit(source: NDArray[np.uint8], state: NDArray[np.int64]) -> int:
    if state[_BITS_LEFT] == 0:
        state[_BITS], state[_BITS_LEFT] = 0, 8 * state[_WORD_SIZE]
        for place in range(state[_WORD_SIZE]):
            state[_BITS] |= _byte(source, state) << 8 * place
    state[_BITS_LEFT] -= 1
    return state[_BITS] >> state[_BITS_LEFT] & 1


@njit(cache=True)
def _number(source: NDArray[np.uint8], state: NDArray[np.int64], paired: bool) -> int:
    """A leading 1, then digits that alternate with a bit that says "stop". `paired` digits come two at a time."""
    number = 2 + _bit(source, state)
    while not _bit(source, state) and number <= _END_MARK:
        if paired:
            number = 2 * (number - 1) + _bit(source, state)
        number = 2 * number + _bit(source, state)
    return number


@njit(cache=True)
def decode(source: NDArray[np.uint8], target: NDArray[np.uint8], codec: int, word_size: int) -> int:
    """How many bytes were written when the end mark came, or -1 if the stream is unsound or `target` too small."""
    state = np.array([0, 0, 0, word_size], np.int64)
    written, distance = 0, 1
    while state[_POSITION] <= len(source):
        if _bit(source, state):
            if written == len(target):
                return -1
            target[written] = _byte(source, state)
            written += 1
            continue
        high = _number(source, state, codec != NRV2B)
        code = -1 if high == 2 else (high - 3) * 256 + _byte(source, state)  # 2 repeats the last distance
        if code == _END_MARK:
            return written
        if code >= 0:
            distance = 1 + (code if codec == NRV2B else code >> 1)
        first = _bit(source, state) if codec == NRV2B or code < 0 else 1 - (code & 1)
        second = _bit(source, state)
        if not first and not second:
            length = _number(source, state, False) + (4 if codec == NRV2E else 3)
        elif codec != NRV2E:
            length = 2 * first + second + 1
        else:
            length = 2 + second if first else 4 + _bit(source, state)
        length += distance > (0xD00 if codec == NRV2B else 0x500)
        if distance > written or written + length > len(target):
            return -1
        for position in range(written, written + length):
            target[position] = target[position - distance]
        written += length
    return -1
