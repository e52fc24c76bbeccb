"""ZipCrypto's cipher (APPNOTE 6.1), compiled. In pure Python it would take several times as long as extraction."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import njit
from pyzipper.zipfile import CRCZipDecrypter
from pyzipper.zipfile_aes import AESZipExtFile


@njit(cache=True)
def _decrypt(data: np.ndarray, crc: np.ndarray, key0: int, key1: int, key2: int) -> tuple[np.ndarray, int, int, int]:
    plain = np.empty_like(data)
    for position in range(len(data)):
        seed = (key2 | 2) & 0xFFFF
        byte = data[position] ^ (seed * (seed ^ 1) >> 8 & 0xFF)
        plain[position] = byte
        key0 = key0 >> 8 ^ crc[(key0 ^ byte) & 0xFF]
        key1 = (key1 + (key0 & 0xFF)) * 134775813 + 1 & 0xFFFFFFFF
        key2 = key2 >> 8 ^ crc[(key2 ^ key1 >> 24) & 0xFF]
    return plain, key0, key1, key2


class _Decrypter(CRCZipDecrypter):
    key0: int
    key1: int
    key2: int

    def decrypt(self, data: bytes) -> bytes:
        keys = self.key0, self.key1, self.key2
        plain, self.key0, self.key1, self.key2 = _decrypt(np.frombuffer(data, np.uint8), np.array(self.crctable), *keys)
        return plain.tobytes()


class CompiledZipMember(AESZipExtFile):
    def setup_decrypter(self) -> Any:
        chosen = super().setup_decrypter()
        return _Decrypter if chosen is CRCZipDecrypter else chosen
