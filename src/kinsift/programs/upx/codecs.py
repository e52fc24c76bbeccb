"""UPX's compression methods, by their numbers."""

from __future__ import annotations

import lzma

import numpy as np

from kinsift.programs.program import UnreadableProgram, check_limit

MAX_BYTES = 512 * 2**20
LZMA = 14
NRV = range(2, 11)  # NRV2B, NRV2D and NRV2E, each with its bits in words of three sizes
METHODS = (*NRV, LZMA)
_WORD_SIZES = (4, 1, 2)
_LARGEST_WINDOW = 64 * 2**20
_LZMA_STEP = 4096


def decompress(source: bytes | memoryview, method: int, size: int, *, exact: bool = True) -> bytearray:
    """`size` bytes. If it is not `exact` it is only a bound, and LZMA, which has no end mark, may give a few more."""
    check_limit(size, MAX_BYTES, "unpacked bytes")
    if method in NRV:
        content = _nrv(source, method, size)
    elif method == LZMA:
        content = _lzma(source, size) if exact else _lzma_of_unknown_size(source, size)
    else:
        raise UnreadableProgram(f"unknown UPX method {method}")
    if exact and len(content) != size:
        raise UnreadableProgram("damaged: a UPX block has not the size that it states")
    return content


def _nrv(source: bytes | memoryview, method: int, size: int) -> bytearray:
    from kinsift.programs.upx import nrv  # numba is slow to import, and most files are not packed

    codec, words = divmod(method - NRV.start, 3)
    target = np.empty(size, np.uint8)
    written = nrv.decode(np.frombuffer(source, np.uint8), target, codec, _WORD_SIZES[words])
    if written < 0:
        raise UnreadableProgram("damaged: its NRV stream is unsound")
    return bytearray(target[:written].data)


def _lzma_decoder(source: bytes | memoryview, size: int) -> lzma.LZMADecompressor:
    """UPX keeps LZMA's three parameters in two bytes of its own."""
    window = min(max(size, 4096), _LARGEST_WINDOW)
    parameters = {"pb": source[0] & 7, "lp": source[1] >> 4, "lc": source[1] & 15, "dict_size": window}
    try:
        return lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=[{"id": lzma.FILTER_LZMA1, **parameters}])
    except lzma.LZMAError as error:
        raise UnreadableProgram("damaged: its LZMA parameters are unsound") from error


def _lzma(source: bytes | memoryview, size: int) -> bytearray:
    try:
        return bytearray(_lzma_decoder(source, size).decompress(source[2:], size))
    except lzma.LZMAError as error:
        raise UnreadableProgram("damaged: its LZMA stream is unsound") from error


def _lzma_of_unknown_size(source: bytes | memoryview, bound: int) -> bytearray:
    """The step that meets the stream's end is lost to an error, so it is taken again, a byte at a time."""
    content = bytearray()
    for step in (_LZMA_STEP, 1):
        decoder, last = _lzma_decoder(source, bound), min(bound, len(content) + _LZMA_STEP) if step == 1 else bound
        try:
            content = bytearray(decoder.decompress(source[2:], len(content)))
            while len(content) < last and (more := decoder.decompress(b"", step)):
                content += more
        except (lzma.LZMAError, EOFError):
            continue
    return content
