"""The sweep by templates, against iced-x86 asked about every instruction."""

import random
import sys
from pathlib import Path

import iced_x86
import numpy as np
import pytest

from kinsift.programs.native import x86_templates
from kinsift.programs.native.x86_decoding import decode_each
from kinsift.programs.native.x86_state import STATE
from kinsift.programs.native.x86_templates import Templates

ESCAPES = [b"", b"", b"\x0f", b"\x0f\x0f", b"\x0f\x38", b"\x0f\x3a", b"\x66", b"\x67", b"\x66\x0f", b"\x48", b"\xf0"]
ESCAPES += [b"\xc5\xf9", b"\xc4\xe3\x79", b"\xc4\xe3\x79\x48", b"\x62\xf1\x7d\x48", b"\x8f\xe8\x78", b"\x8f\xea\x78"]


def assert_as_iced(bits, pieces):
    """Also the batches must be the same, since an instruction is read in the light of the others in its batch."""
    edges = np.cumsum([0, *(len(content) for _, content in pieces)])
    places = np.column_stack([edges[:-1], edges[1:], [address for address, _ in pieces]]).astype(np.int64)
    code = b"".join(content for _, content in pieces)
    for found, expected in zip(Templates(bits).decode(code, places), decode_each(bits, code, places), strict=True):
        for field in STATE.names:
            np.testing.assert_array_equal(found[field], expected[field], field)


def noise(rng, count):
    """Random bytes, with the rarer encodings made common."""
    return b"".join(rng.choice(ESCAPES) + rng.randbytes(rng.randrange(1, 8)) for _ in range(count))


@pytest.mark.parametrize("bits", [32, 64])
def test_noise_in_pieces_of_any_size(bits):
    rng = random.Random(bits)
    counts = [0, 1, 2, 120_000, *(rng.randrange(60) for _ in range(500))]
    assert_as_iced(bits, [(rng.randrange(1 << 30), noise(rng, count)) for count in counts])


@pytest.mark.parametrize("bits", [32, 64])
def test_a_real_program(bits):
    assert_as_iced(bits, [(0x1000, Path(sys.modules[iced_x86.Decoder.__module__].__file__).read_bytes()[:1_500_000])])


@pytest.mark.parametrize("count", [2**15 - 1, 2**15, 2**15 + 1])
def test_code_that_just_fills_a_batch(count):
    assert_as_iced(64, [(0, b"\x90" * count), (1 << 20, b"")])


def test_a_known_instruction_that_is_cut_short():
    call = bytes.fromhex("e8 11 22 33 44")
    assert_as_iced(64, [(0, call), *((0x100 * size, call[:size]) for size in range(5)), (0x1000, call)])


def test_nothing():
    assert_as_iced(64, [])


def test_a_full_trie_learns_no_more(monkeypatch):
    monkeypatch.setattr(x86_templates, "_MOST_NODES", 64)
    assert_as_iced(64, [(0, noise(random.Random(0), 5000))])
