"""Long runs of base64, hex or numbers within any file, in one or two bytes a character, and what they decode to."""

from __future__ import annotations

import re
import string
from collections.abc import Iterator

import numpy as np

from kinsift.filetypes.identify import layout_of
from kinsift.programs.padding.runs import repetitions

_ALPHABET = (string.ascii_letters + string.digits + "+/_-,\r\n").encode()
_CLASSES = bytes(ord("a") if byte in _ALPHABET else ord(" ") if byte else 0 for byte in range(256))
_SHORTEST_RUN = 256  # characters
_RUNS = {b"a" * _SHORTEST_RUN: re.compile(rb"a+"), b"a\0" * _SHORTEST_RUN: re.compile(rb"(?:a\0)++")}
_STRIDE = 32
_SAMPLED_RUN = re.compile(b"a{%d}a*" % (_SHORTEST_RUN // _STRIDE - 1))
_DIGITS, _CAPITALS = string.digits.encode(), string.ascii_uppercase.encode()
_SHORTEST_NUMBERS = 1024  # characters; programs hold shorter runs as keys and tables
_MOST_RUNS = 64
_SHORTEST_PADDING = 64 << 20  # bytes of one pattern, which are not worth the copies that a search makes
# How the base64 or hex of a program, a zip file or a gzip stream begins.
_KNOWN_START = re.compile(rb"TV[o-r]|f0VM|UEsD|H4sI|4[dD]5[aA]|7[fF]454[cC]")
_LONGEST_LABEL = 64


def encoded_runs(data: bytes) -> list[range]:
    """The longest, in order. Only a sample of the characters is looked at first, so every program can afford it."""
    # Of two bytes of UTF-16, the larger is the character.
    memory = np.frombuffer(data, np.uint8)
    characters = np.maximum(memory[:-1:_STRIDE], memory[1::_STRIDE])
    for run in repetitions(data) if len(data) >= _SHORTEST_PADDING else ():
        if len(run) >= _SHORTEST_PADDING:
            characters[run.start // _STRIDE : run.stop // _STRIDE] = 0
    sample = characters.tobytes().translate(_CLASSES)
    runs = []
    for sampled in _SAMPLED_RUN.finditer(sample):
        first = max(sampled.start() - 1, 0) * _STRIDE
        window = data[first : sampled.end() * _STRIDE + 2]
        runs += [range(first + start, first + end) for start, end in _runs_in(window) if _is_encoded(window[start:end])]
    return sorted(sorted(runs, key=len, reverse=True)[:_MOST_RUNS], key=lambda run: run.start)


def _runs_in(window: bytes) -> Iterator[tuple[int, int]]:
    classes = window.translate(_CLASSES)
    for shortest, whole in _RUNS.items():
        end = 0
        while (start := classes.find(shortest, end)) >= 0 and (run := whole.match(classes, start)):
            end = run.end()
            yield start, end


def _is_encoded(run: bytes) -> bool:
    """Tables of names and of small numbers make such runs too."""
    letters = run[:: len(run) // 4096 | 1].translate(None, b"\0A\r\n")  # zeros are spelled with A

    def share(characters: bytes) -> float:
        return 1 - len(letters.translate(None, characters)) / max(len(letters), 1)

    if share(b"0123456789abcdefxBCDEF,-") > 0.95:
        return len(run) >= _SHORTEST_NUMBERS and len(set(letters)) >= len(_DIGITS)
    # Of base64, a sixth is digits, two fifths are capitals, and at most one in 64 is an underscore.
    return share(_DIGITS) > 0.04 and share(_CAPITALS) > 0.28 and share(b"_") < 0.04


def decoded_run(run: bytes) -> bytes | None:
    """The program, archive, document or script that it holds. A label may be joined to its start."""
    from kinsift.programs.scripts.blobs import decodings

    run = run.replace(b"\0", b"").strip(b",-\r\n")
    known = _KNOWN_START.search(run, 0, _LONGEST_LABEL)
    second_line = run.find(b"\n", 0, _LONGEST_LABEL) + 1
    for start in dict.fromkeys((known.start() if known else 0, 0, second_line)):
        if found := decodings(run[start:]):
            return _without_label(found[0])
    return None


def _without_label(decoded: bytes) -> bytes:
    """A word that follows the run decodes to a few more bytes, which would change a program's hash."""
    layout = layout_of(decoded)
    return decoded[: layout.size] if layout and len(decoded) - layout.size < _LONGEST_LABEL else decoded
