"""A linear sweep of x86 code, as the states that iced-x86 gives its instructions."""

from __future__ import annotations

import io
import sys
import threading
from collections.abc import Iterator
from itertools import chain, islice

import iced_x86 as iced
import numpy as np
from numpy.typing import NDArray

from kinsift.programs.native.x86_state import BATCH, STATE, state_of

# Asking iced-x86 about this much code takes about as long as loading the compiled sweep.
_BYTES_BEFORE_TEMPLATES = 6 << 20


class _Tally(threading.local):
    bytes_swept = 0


_tally = _Tally()


def decode(bits: int, code: bytes, pieces: NDArray[np.int64]) -> Iterator[NDArray]:
    """The states, BATCH at a time. A row of `pieces` holds a start and an end in `code`, and the start's address."""
    _tally.bytes_swept += int((pieces[:, 1] - pieces[:, 0]).sum())
    if _tally.bytes_swept <= _BYTES_BEFORE_TEMPLATES and f"{__package__}.x86_templates" not in sys.modules:
        return decode_each(bits, code, pieces)
    from kinsift.programs.native.x86_templates import templates

    return templates(bits).decode(code, pieces)


def decode_each(bits: int, code: bytes, pieces: NDArray[np.int64]) -> Iterator[NDArray]:
    decoders = (iced.Decoder(bits, code[start:end], ip=address) for start, end, address in pieces.tolist())
    states = map(state_of, chain.from_iterable(decoders))

    def next_batch() -> bytes:
        buffer = io.BytesIO()
        buffer.writelines(islice(states, BATCH))  # unlike join, frees each state while it is still in the cache
        return buffer.getvalue()

    return (np.frombuffer(batch, STATE) for batch in iter(next_batch, b""))
