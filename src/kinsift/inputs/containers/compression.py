"""Compressed bytes in memory, unpacked no further than they are asked for."""

from __future__ import annotations

import bz2
import io
import lzma
import zlib
from typing import Any

from kinsift._util.zstd import zstd
from kinsift.errors import InputError
from kinsift.inputs.options import Limits

CUT_SHORT = "damaged: its compressed data is cut short"
_INPUT_BYTES = 64 << 10
_OUTPUT_BYTES = 4 << 20
_WINDOW_BITS = {"zlib": 15, "gzip": 31, "deflate": -15}


def decompressor(format: str) -> Any:
    if format in _WINDOW_BITS:
        return zlib.decompressobj(_WINDOW_BITS[format])
    if format == "zstd":
        return zstd().ZstdDecompressor()
    return bz2.BZ2Decompressor() if format == "bzip2" else lzma.LZMADecompressor()


class Decompressed:
    """One stream, as any of the standard library's decompressors gives it."""

    def __init__(self, decompressor: Any, packed: bytes | memoryview) -> None:
        self._decompressor, self._packed, self._fed = decompressor, packed, 0

    @property
    def ended(self) -> bool:
        return self._decompressor.eof

    @property
    def packed_bytes(self) -> int:
        """How much input has been used."""
        return self._fed - len(self._decompressor.unused_data)

    def read(self, size: int) -> bytes:
        unpacked = io.BytesIO()
        while block := self._block(size - unpacked.tell()):
            unpacked.write(block)
        return unpacked.getvalue()

    def read_all(self, limits: Limits) -> bytes:
        data = self.read(limits.file_bytes + 1)
        limits.check_file_size(len(data))
        if not self.ended:
            raise InputError(CUT_SHORT)
        return data

    def skip(self, size: int) -> int:
        """Returns how many bytes there were to skip."""
        skipped = 0
        while block := self._block(size - skipped):
            skipped += len(block)
        return skipped

    def _block(self, most: int) -> bytes:
        while most > 0 and not self.ended:
            # zlib hands back the input that it has not used; the others keep it.
            given = getattr(self._decompressor, "unconsumed_tail", b"")
            is_hungry = getattr(self._decompressor, "needs_input", not given)
            if is_hungry:
                given = self._packed[self._fed : self._fed + _INPUT_BYTES]
                self._fed += len(given)
            try:
                block = self._decompressor.decompress(given, min(most, _OUTPUT_BYTES))
            except (zlib.error, lzma.LZMAError, OSError, zstd().ZstdError) as error:
                raise InputError("damaged: its compressed data cannot be decoded") from error
            if block or (is_hungry and not given):
                return block
        return b""


def unpacked_exactly(format: str, packed: bytes | memoryview, size: int) -> bytes:
    data = Decompressed(decompressor(format), packed).read(size)
    if len(data) < size:
        raise InputError(CUT_SHORT)
    return data
