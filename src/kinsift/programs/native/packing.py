"""Whether a program's visible code is only a packer's stub."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from kinsift.programs.native.image import Image
from kinsift.programs.program import SignOfPacking

_BLOCK = 1024
# Bits per byte in a block. Random bytes reach 7.8, UPX's fastest setting about 7.3, machine code under 6.8.
_COMPRESSED = 7.0
_STUB_INSTRUCTIONS = 3000
_ORDINARY_IMPORTS = 40
_MAKES_CODE = {"VirtualProtect", "VirtualAlloc", "VirtualAllocEx", "GetProcAddress", "mprotect", "mmap", "memfd_create"}
_MAKES_CODE |= {"System.Reflection.Assembly::Load", "System.AppDomain::Load", "System.Reflection.Assembly::LoadModule"}


def compressed_share(data: bytes | memoryview) -> float:
    """The share of blocks, among up to 64 spread evenly, that look compressed or encrypted."""
    blocks = np.frombuffer(data, np.uint8, len(data) // _BLOCK * _BLOCK).reshape(-1, _BLOCK)
    blocks = blocks[:: len(blocks) // 64 + 1]
    if not len(blocks):
        return 0.0
    rows = np.arange(len(blocks))[:, None] * 256
    shares = np.bincount((blocks + rows).ravel(), minlength=256 * len(blocks)).reshape(-1, 256) / _BLOCK
    entropy = -(shares * np.log2(np.maximum(shares, 1e-9))).sum(axis=1)
    return float((entropy > _COMPRESSED).mean())


def packed_layout(image: Image) -> str | None:
    """Signs that show before any code is decoded. Section names play no part: they are the first thing changed."""
    executable = [region for region in image.regions if region.executable]
    if any(region.writable and not len(region.data) and region.size >= 4096 for region in executable) and any(
        region.writable and region.start <= (image.entry or -1) < region.end for region in executable
    ):
        return SignOfPacking.of("its code unpacks into an empty section")
    few_imports = len(image.slots) + len(image.imports) < _ORDINARY_IMPORTS
    size = sum(len(region.data) for region in executable)
    suspect = [region.data for region in executable if few_imports or region.writable]
    if not len(image.extents) > 100 and sum(compressed_share(data) * len(data) for data in suspect) > 0.6 * size:
        return SignOfPacking.of("its code section is compressed or encrypted")
    if image.stubs is None and any(b"UPX!" in bytes(region.data[:1024]) for region in image.regions):
        return "packed with UPX"
    return None


def packed_code(image: Image, instructions: int) -> str | None:
    """Signs that show once the code is found: it is a small part of executable bytes that are otherwise noise."""
    executable = [region.data for region in image.regions if region.executable]
    noise = sum(compressed_share(data) * len(data) for data in executable) if instructions < _STUB_INSTRUCTIONS else 0
    # Without sections, even a block or two of noise among the code is a payload, and no ordinary table.
    if noise > (_BLOCK if image.stubs is None and not len(image.extents) and not image.slots else 8 * instructions):
        return SignOfPacking.of("its code section is compressed or encrypted")
    return None


def packed_stub(data: bytes, instructions: int, imports: Collection[str], writes_code: bool = False) -> str | None:
    """Little code, beside much compressed data, with the means to run it."""
    if instructions > _STUB_INSTRUCTIONS or len(data) < 40 * instructions:
        return None
    if (writes_code or not imports or _MAKES_CODE.intersection(imports)) and compressed_share(data) > 0.7:
        return SignOfPacking.of("a little code beside much compressed or encrypted data")
    return None
