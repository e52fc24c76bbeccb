"""Long runs of base64, hex or numbers within any file, in one or two bytes a character, and what they decode to."""

from __future__ import annotations

import re
import string

import numpy as np

from kinsift.filetypes.identify import layout_of

_ALPHABET = (string.ascii_letters + string.digits + "+/_-,\r\n").encode()
_IN_ALPHABET = np.isin(np.arange(256), list(_ALPHABET))
_CHARACTER = b"[%b]" % re.escape(_ALPHABET)
_RUN = re.compile(b"%b{256,}|(?:%b\0){256,}+" % (_CHARACTER, _CHARACTER))
_STRIDE = 16
_FEWEST_SAMPLES = 15  # that 256 characters are sure to cover
_LEAST_DIGITS = 0.04  # base64 of a program or a script has twice that share, and lists of names have less
_MOST_RUNS = 64
# How the base64 or hex of a program, a zip file or a gzip stream begins.
_KNOWN_START = re.compile(rb"TV[o-r]|f0VM|UEsD|H4sI|4[dD]5[aA]|7[fF]454[cC]")
_LONGEST_LABEL = 64


def encoded_runs(data: bytes) -> list[range]:
    """The longest, in order. Only every sixteenth character is looked at first, so every program can afford it."""
    memory = np.frombuffer(data, np.uint8)
    # Of two bytes of UTF-16, the larger is the character.
    is_letter = _IN_ALPHABET.take(np.maximum(memory[:-1:_STRIDE], memory[1::_STRIDE]))
    edges = np.flatnonzero(np.diff(is_letter, prepend=False, append=False)).reshape(-1, 2)
    windows = edges[edges[:, 1] - edges[:, 0] >= _FEWEST_SAMPLES] * _STRIDE
    found = (match for start, end in windows.tolist() for match in _RUN.finditer(data, start - _STRIDE, end + 2))
    runs = [range(*match.span()) for match in found if _has_digits(match[0])]
    return sorted(sorted(runs, key=len, reverse=True)[:_MOST_RUNS], key=lambda run: run.start)


def _has_digits(run: bytes) -> bool:
    letters = run[:: len(run) // 4096 | 1].translate(None, b"\0A")  # zeros are spelled with A
    return len(letters) - len(letters.translate(None, string.digits.encode())) > _LEAST_DIGITS * len(letters)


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
