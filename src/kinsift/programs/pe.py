"""Windows programs: PE32 and PE32+."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import distinct, find, integers
from kinsift.filetypes import pe
from kinsift.filetypes.layout import file_part
from kinsift.filetypes.pe import PAGE, SECTOR, PeHeaders, Section, rounded_up
from kinsift.programs.bytecode.dotnet import read_dotnet
from kinsift.programs.native.eh_frame import frame_extents
from kinsift.programs.native.extract import extract
from kinsift.programs.native.image import Image, Region, lay_out
from kinsift.programs.pe_tables import Tables
from kinsift.programs.program import FEWEST_EXPORTS_OF_HOST, Program, UnreadableProgram, UnsupportedProgram

_ARCHITECTURES = {0x14C: "x86", 0x8664: "x86-64", 0xAA64: "arm64"}
_UNSUPPORTED = {
    0x166: "MIPS", 0x169: "MIPS", 0x184: "Alpha", 0x1A2: "SuperH", 0x1A6: "SuperH", 0x1C0: "32-bit ARM",
    0x1C2: "32-bit ARM", 0x1C4: "32-bit ARM", 0x1F0: "PowerPC", 0x200: "Itanium", 0xEBC: "EFI byte code",
    0x5032: "RISC-V", 0x5064: "RISC-V", 0x6264: "LoongArch",
}  # fmt: skip
_ARM64_RETURN = 0xD65F03C0
_GRANULARITY = 1 << 16  # of the addresses at which Windows loads programs
_MOST_BASES, _HIGHEST_BASE = 256, 1 << 62
_DECLARED_WEIGHT = 4  # a declared function is seldom met by chance
CLR_HEADER_BYTES = 72
_CLR_STARTERS = {"_CorExeMain", "_CorDllMain"}
_FILLER = re.compile(rb"[\0\x90\xcc]*|[PADINGX\0]*")  # that linkers put after a section's stated end


@dataclass
class Module:
    """A PE file in memory, and where its tables are. Headers say so, or else the tables are searched for."""

    image: Image
    directories: defaultdict[int, tuple[int, int]]  # address and size, or zeros
    is_library: bool
    headers: list[Region] = field(default_factory=list)  # tables may lie there too
    frames: list[tuple[int, int]] = field(default_factory=list)  # address and size of .eh_frame
    may_have_moved: bool = False  # from the base of `image`

    @property
    def tables(self) -> Tables:
        return Tables(self.image, replace(self.image, regions=[*self.image.regions, *self.headers]))


def read_pe(data: bytes, base_address: int | None = None) -> Program:
    headers = PeHeaders(data)
    if not headers.is_sound:
        raise UnreadableProgram("damaged: its PE headers cannot be read")
    is_mapped = is_dump(data, headers)
    module = _load(data, headers, is_mapped)
    image = module.image
    if is_mapped:
        image.base = headers.base if base_address is None else base_address
        module.may_have_moved = base_address is None
    if not headers.machine:
        image.architecture = _architecture_of_code(image)
    if _is_managed(module, headers):
        read_names(module)
        return read_dotnet(image, data, headers.directories[pe.CLR][0])
    if not image.architecture:
        processor = _UNSUPPORTED.get(headers.machine, "unknown")
        raise UnsupportedProgram(f"unsupported processor: {processor} (PE machine {headers.machine:#x})")
    return read_module(module, data)


def pe_image(data: bytes) -> Image:
    """Of a native file that `read_pe` takes."""
    headers = PeHeaders(data)
    return _with_tables(_load(data, headers, is_dump(data, headers)))


def read_module(module: Module, data: bytes) -> Program:
    return extract(_with_tables(module), data)


def _with_tables(module: Module) -> Image:
    image, tables, directories = module.image, module.tables, module.directories
    exported = read_names(module)
    tables.read_imports(directories[pe.IMPORTS][0])
    tables.read_delay_imports(directories[pe.DELAY_IMPORTS][0])
    relocated = tables.relocated_places(*directories[pe.RELOCATIONS])
    image.relocated = len(relocated) > 0
    tables.read_unwind_table(*directories[pe.EXCEPTIONS])
    if module.may_have_moved:
        image.base = _base_of_relocations(image, relocated)
    if module.is_library or len(exported) >= FEWEST_EXPORTS_OF_HOST:
        image.exported = exported
    callbacks = tables.callbacks(directories[pe.TLS][0])
    image.starts = distinct(image.starts, exported, callbacks, integers([image.entry or -1]))
    for start, size in module.frames:
        image.extents, end = frame_extents(image, start, size)
        image.metadata.append((start, end))
    image.pointers = image.stored_pointers(relocated) if image.relocated else image.guessed_pointers()
    return image


def read_names(module: Module) -> NDArray[np.int64]:
    """Note what names the program itself, so that it is no feature. Returns the addresses of its exports."""
    tables = module.tables
    tables.read_debug(*module.directories[pe.DEBUG])
    tables.read_resources(module.directories[pe.RESOURCES][0])
    return tables.read_exports(*module.directories[pe.EXPORTS])


def is_dump(data: bytes, headers: PeHeaders) -> bool:
    """Whether its sections lie at their addresses. The import table shows it best, as padding can be forged."""

    def has_imports(is_mapped: bool) -> bool:
        regions = [_region(data, headers, section, is_mapped, may_be_cut=True) for section in headers.sections]
        memory = Image("", "", 0, headers.word, regions)
        return Tables(memory, memory).has_imports(headers.directories[pe.IMPORTS][0])

    seems_mapped = headers.is_mapped(data)
    return seems_mapped if has_imports(seems_mapped) or not has_imports(not seems_mapped) else not seems_mapped


def _load(data: bytes, headers: PeHeaders, is_mapped: bool) -> Module:
    entry = headers.entry or None
    directories = defaultdict(lambda: (0, 0), enumerate(headers.directories[: headers.directory_count]))
    names = [_full_name(data, headers, section) for section in headers.sections]
    used = {headers.section_of(address) for address in (headers.entry, directories[pe.IMPORTS][0])}
    regions = [
        _region(data, headers, section, is_mapped, may_be_cut=is_mapped)
        for section in headers.sections
        if section in used or not _is_debug(section)
    ]
    first_address = min((section.address for section in headers.sections), default=PAGE)
    head = Region(0, memoryview(data)[: len(data) if headers.is_flat else min(first_address, PAGE)], executable=False)
    if entry and entry < head.end and not headers.section_of(entry):
        regions.append(replace(head, executable=True))
    architecture = _ARCHITECTURES.get(headers.machine, "")
    image = Image(f"pe{headers.word * 8}", architecture, headers.base, headers.word, lay_out(regions, len(data)))
    image.entry = entry
    # MinGW's name for the frames is cut to eight letters, or kept in the string table.
    named = zip(headers.sections, names, strict=True)
    frames = [(section.address, section.size) for section, name in named if name.startswith(b".eh_fram")]
    return Module(image, directories, headers.is_library, [head], frames)


def _full_name(data: bytes, headers: PeHeaders, section: Section) -> bytes:
    if not (headers.symbols and (match := re.match(rb"/(\d+)", section.name))):
        return section.name
    start = headers.long_names + int(match[1])
    return data[start : start + 16]


def _is_debug(section: Section) -> bool:
    is_discarded = section.flags & pe.DISCARDABLE and not section.flags & pe.EXECUTABLE
    return bool(is_discarded) and section.name.startswith((b"/", b".debug"))


def _region(data: bytes, headers: PeHeaders, section: Section, is_mapped: bool, may_be_cut: bool) -> Region:
    start, size = section.address, section.size or section.stored_size
    offset, stored = (start, size) if is_mapped else (section.offset, min(size, section.stored_size))
    # The loader accepts a last sector that is not filled up.
    if may_be_cut or (offset + stored - len(data) < SECTOR and stored % SECTOR == 0):
        stored = max(min(stored, len(data) - offset), 0)
    # It reads whole sectors and maps whole pages, so what lies past the stated sizes is there too.
    mapped = rounded_up(size, PAGE) if is_mapped else rounded_up(section.stored_size, SECTOR)
    if not is_mapped:  # the next section's bytes are no part of this one
        mapped = min([mapped, *(other.offset - offset for other in headers.stored_sections if other.offset > offset)])
    surplus = b"" if headers.is_flat else data[offset + stored : offset + mapped]
    if not _FILLER.fullmatch(surplus):
        stored += len(surplus.rstrip(b"\0"))
    executable = bool(section.flags & pe.EXECUTABLE) or start <= (headers.entry or -1) < start + max(size, stored)
    return Region(start, file_part(data, offset, stored), executable, bool(section.flags & pe.WRITABLE), size)


def _is_managed(module: Module, headers: PeHeaders) -> bool:
    """The runtime ignores the count of directories, so a program that starts it by an import may state too few."""
    address = headers.directories[pe.CLR][0]
    size, _, metadata = [*module.image.numbers(address, 3, "u4").tolist(), 0, 0, 0][:3]
    if not address or (size != CLR_HEADER_BYTES and module.image.read(metadata, 4) != b"BSJB"):
        return False
    if headers.directory_count > pe.CLR:
        return True
    module.tables.read_imports(module.directories[pe.IMPORTS][0])
    return not _CLR_STARTERS.isdisjoint(module.image.slots.values())


def _architecture_of_code(image: Image) -> str:
    """Data sets such as SOREL zero the machine type, so that their samples cannot be run."""
    if image.word == 4:
        return "x86"
    words = [image.numbers(region.start, 1 << 16, "u4") for region in image.regions if region.executable]
    return "arm64" if sum((part == _ARM64_RETURN).sum() for part in words) > 2 else "x86-64"


def _base_of_relocations(image: Image, places: NDArray) -> int:
    """Where a dump was loaded: the base at which the most relocated addresses lead to strings and functions."""
    stored = image.gather(places, f"u{image.word}")
    if not len(stored) or image.base >= _HIGHEST_BASE:
        return image.base
    highest = min(int(np.median(stored)), _HIGHEST_BASE) & -_GRANULARITY
    bases = range(highest, max(highest - image.span, -1), -_GRANULARITY)[:_MOST_BASES]
    stored = stored[:: len(stored) // 4096 + 1]

    functions = distinct(image.extents[:, 0])

    def fit(base: int) -> int:
        offsets = stored[(stored >= base) & (stored < base + image.span)] - base
        follows_filler = np.isin(image.gather(offsets - 1, "u1"), (0, 0x90, 0xC3, 0xCC))
        is_start = follows_filler & (image.gather(offsets, "u1") != 0)
        return len(offsets) + int(is_start.sum()) + _DECLARED_WEIGHT * int((find(functions, offsets) >= 0).sum())

    return max([image.base, *bases], key=fit)
