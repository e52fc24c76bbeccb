"""Windows programs: PE32 and PE32+."""

from __future__ import annotations

import struct
from typing import Any

import lief
import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import distinct, integers, pairs
from kinsift.filetypes.layout import file_part
from kinsift.filetypes.pe import (
    ADDRESS_TABLE,
    CLR,
    DEBUG,
    DISCARDABLE,
    EXCEPTIONS,
    EXECUTABLE,
    EXPORTS,
    IMPORTS,
    RELOCATIONS,
    SECTION_BYTES,
    WRITABLE,
    PeHeaders,
)
from kinsift.programs.bytecode.dotnet import read_dotnet
from kinsift.programs.native.eh_frame import frame_extents
from kinsift.programs.native.extract import extract
from kinsift.programs.native.image import Image, Region, lay_out, text
from kinsift.programs.ordinals import ordinal_name
from kinsift.programs.program import FEWEST_EXPORTS_OF_HOST, Program, UnreadableProgram, UnsupportedProgram

lief.logging.disable()

_ARCHITECTURES = {0x14C: "x86", 0x8664: "x86-64", 0xAA64: "arm64"}
_UNSUPPORTED = {
    0x166: "MIPS", 0x169: "MIPS", 0x184: "Alpha", 0x1A2: "SuperH", 0x1A6: "SuperH", 0x1C0: "32-bit ARM",
    0x1C2: "32-bit ARM", 0x1C4: "32-bit ARM", 0x1F0: "PowerPC", 0x200: "Itanium", 0xEBC: "EFI byte code",
    0x5032: "RISC-V", 0x5064: "RISC-V", 0x6264: "LoongArch",
}  # fmt: skip
_ARM64_RETURN = 0xD65F03C0
_NAMING_RESOURCES = (16, 24)  # version and manifest
_CHAINED = 0x20  # UNW_FLAG_CHAININFO in the first byte of the unwind information
_SECTOR = 512
_GRANULARITY = 1 << 16  # of the addresses at which Windows loads programs
_MOST_BASES = 256
_CLR_HEADER_SIZE = 72


def read_pe(data: bytes, base_address: int | None = None) -> Program:
    headers = PeHeaders(data)
    machine = headers.machine
    mapped = _as_mapped(data, headers) if headers.is_mapped(data) else None
    binary = _parse(data := mapped or data)
    header = binary.optional_header
    word = 8 if header.magic == lief.PE.PE_TYPE.PE32_PLUS else 4
    entry = header.addressof_entrypoint or None
    regions = lay_out(
        (_region(data, section, entry) for section in binary.sections if not _is_debug(section)), len(data)
    )
    base = base_address if mapped and base_address is not None else header.imagebase
    image = Image(f"pe{word * 8}", _ARCHITECTURES.get(machine, ""), base, word, regions, entry=entry)
    if not machine:
        image.architecture = _architecture_of_code(image)
    directories = [(entry.rva, entry.size) for entry in binary.data_directories] + [(0, 0)] * 16
    _read_names(image, binary)
    if directories[CLR][0] and image.numbers(directories[CLR][0], 1, "u4").tolist() == [_CLR_HEADER_SIZE]:
        return read_dotnet(image, data, directories[CLR][0])
    if not image.architecture:
        raise UnsupportedProgram(
            f"unsupported processor: {_UNSUPPORTED.get(machine, 'unknown')} (PE machine {machine:#x})"
        )
    for index in (EXPORTS, IMPORTS, EXCEPTIONS, RELOCATIONS, DEBUG, ADDRESS_TABLE):
        start, size = directories[index]
        if start:
            image.metadata.append((start, start + size))
    _read_imports(image, binary)
    relocated = _relocated_places(image, *directories[RELOCATIONS])
    image.relocated = len(relocated) > 0
    if mapped and base_address is None:
        image.base = _base_of_relocations(image, relocated)
    _read_starts(image, binary, directories[EXCEPTIONS])
    image.pointers = image.stored_pointers(relocated) if image.relocated else image.guessed_pointers()
    del binary, header  # they hold a copy of the file
    return extract(image, data)


def _architecture_of_code(image: Image) -> str:
    """Data sets such as SOREL zero the machine type, so that their samples cannot be run."""
    if image.word == 4:
        return "x86"
    words = [image.numbers(region.start, 1 << 16, "u4") for region in image.regions if region.executable]
    return "arm64" if sum((part == _ARM64_RETURN).sum() for part in words) > 2 else "x86-64"


def _as_mapped(data: bytes, headers: PeHeaders) -> bytes:
    """For a dump of a loaded program, a copy whose section headers say where the sections now are."""
    copy = bytearray(data)
    for number, section in enumerate(headers.sections):
        size = max(0, min(section.size or section.stored_size, len(data) - section.address))
        struct.pack_into("<II", copy, headers.section_table + SECTION_BYTES * number + 16, size, section.address)
    return bytes(copy)


def _parse(data: bytes) -> Any:
    config = lief.PE.ParserConfig()
    # Relocations and unwind entries are read as arrays, which is far faster than an object for each.
    config.parse_signature = config.parse_reloc = config.parse_exceptions = False
    binary = lief.PE.parse(data, config)
    if binary is None:
        raise UnreadableProgram("damaged: its PE headers cannot be read")
    return binary


def _is_debug(section: Any) -> bool:
    flags = section.characteristics
    return bool(flags & DISCARDABLE and not flags & EXECUTABLE and text(section.name).startswith(("/", ".debug")))


def _region(data: bytes, section: Any, entry: int | None) -> Region:
    start, size = section.virtual_address, section.virtual_size or section.sizeof_raw_data
    offset, stored = section.pointerto_raw_data, min(size, section.sizeof_raw_data)
    # The loader accepts a last sector that is not filled up.
    if 0 < offset + stored - len(data) < _SECTOR and stored % _SECTOR == 0:
        stored = max(len(data) - offset, 0)
    executable = bool(section.characteristics & EXECUTABLE) or start <= (entry or -1) < start + size
    content = file_part(data, offset, stored if offset else 0)
    return Region(start, content, executable, bool(section.characteristics & WRITABLE), size)


def _read_imports(image: Image, binary: Any) -> None:
    libraries = [(library, library.import_address_table_rva) for library in binary.imports]
    for library, table in libraries + [(library, library.iat) for library in binary.delay_imports]:
        name = text(library.name)
        image.exports.add(name)
        for index, entry in enumerate(library.entries):
            if entry.is_ordinal:
                symbol = ordinal_name(name, entry.ordinal)
            else:
                symbol, hint = text(entry.name), entry.data & 0x7FFFFFFF
                image.metadata.append((hint, hint + 3 + len(symbol)))
            image.slots[table + index * image.word] = symbol


def _read_names(image: Image, binary: Any) -> None:
    """Note what names the program itself, so that it is no feature."""
    if binary.has_exports:
        image.own_names.add(text(binary.get_export().name))
        image.exports.update(text(entry.name) for entry in binary.get_export().entries)
    for entry in binary.debug:
        image.metadata.append((entry.addressof_rawdata, entry.addressof_rawdata + entry.sizeof_data))
        if isinstance(entry, lief.PE.CodeViewPDB):
            image.own_names.add(text(entry.filename))
    nodes = [node for node in binary.resources.childs if node.id in _NAMING_RESOURCES] if binary.has_resources else []
    while nodes:
        node = nodes.pop()
        nodes += node.childs
        if node.is_data:
            for section in binary.sections:
                if 0 <= (offset := node.offset - section.pointerto_raw_data) < section.sizeof_raw_data:
                    start = section.virtual_address + offset
                    image.metadata.append((start, start + len(node.content)))


def _read_starts(image: Image, binary: Any, exceptions: tuple[int, int]) -> None:
    exported = integers(entry.address for entry in binary.get_export().entries) if binary.has_exports else integers()
    callbacks = image.offsets(np.array(binary.tls.callbacks if binary.has_tls else [], np.uint64))
    if binary.header.has_characteristic(lief.PE.Header.CHARACTERISTICS.DLL) or len(exported) >= FEWEST_EXPORTS_OF_HOST:
        image.exported = exported
    image.starts = distinct(exported, callbacks, integers([image.entry or -1]))
    if image.architecture == "x86-64" and exceptions[0]:
        _read_unwind_table(image, *exceptions)
    if image.architecture == "arm64" and exceptions[0]:
        image.starts = distinct(image.starts, image.numbers(exceptions[0], exceptions[1] // 4, "u4")[::2])
    for section in binary.sections:
        # MinGW's name for it is cut to eight letters, or kept in the string table.
        name = text(section.coff_string.string if section.coff_string else section.name)
        if name.startswith(".eh_fram"):
            image.extents, end = frame_extents(image, section.virtual_address, section.virtual_size)
            image.metadata.append((section.virtual_address, end))


def _read_unwind_table(image: Image, start: int, size: int) -> None:
    table = image.numbers(start, size // 4, "u4")
    begin, end, unwind = table[: len(table) // 3 * 3].reshape(-1, 3).T
    image.extents = np.column_stack([begin, end])[end > begin]
    # A part of a function has unwind information that ends in the entry of the part it continues.
    owner = begin
    for _ in range(32):
        head = image.gather(unwind, "u4")
        indirect = unwind & 1 == 1
        chained = indirect | (head & _CHAINED != 0)
        if not chained.any():
            break
        parent = np.where(indirect, unwind - 1, unwind + 4 + 2 * ((head >> 16 & 0xFF) + 1 & ~1))
        owner = np.where(chained, image.gather(parent, "u4"), owner)
        unwind = np.where(chained, image.gather(parent + 8, "u4"), unwind)
    image.fragments = np.column_stack([begin, owner])[owner != begin]


def _base_of_relocations(image: Image, places: NDArray) -> int:
    """Where a dump was loaded, if its relocated addresses do not fit the base in its header.

    Of the bases that they fit, the one is taken at which most of them lead to the start of a string or a function.
    """
    stored = image.gather(places, f"u{image.word}")
    if not len(stored) or (image.offsets(stored) >= 0).mean() > 0.5:
        return image.base
    highest = int(np.median(stored)) & -_GRANULARITY
    bases = [base for base in range(highest, highest - image.span, -_GRANULARITY)[:_MOST_BASES] if base >= 0]
    stored = stored[:: len(stored) // 4096 + 1]

    def fit(base: int) -> int:
        offsets = stored[(stored >= base) & (stored < base + image.span)] - base
        follows_filler = np.isin(image.gather(offsets - 1, "u1"), (0, 0x90, 0xC3, 0xCC))
        return len(offsets) + int((follows_filler & (image.gather(offsets, "u1") != 0)).sum())

    return max(bases, key=fit, default=image.base)


def _relocated_places(image: Image, start: int, size: int) -> NDArray[np.int64]:
    table = image.read(start, size)
    blocks, position = [], 0
    while position + 8 <= len(table):
        page, length = struct.unpack_from("<II", table, position)
        if length < 8 or length % 2 or position + length > len(table):
            break
        blocks.append((page, length // 2))
        position += length
    pages, counts = pairs(blocks).T
    entries = np.frombuffer(table, "<u2", position // 2)
    is_pointer = entries >> 12 == (10 if image.word == 8 else 3)
    is_pointer[((np.cumsum(counts) - counts)[:, None] + np.arange(4)).ravel()] = False
    return distinct((np.repeat(pages, counts) + (entries & 0xFFF))[is_pointer])
