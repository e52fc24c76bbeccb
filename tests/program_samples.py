"""One small benign file in each program format, and ways to look at a `Program` in tests."""

from __future__ import annotations

import importlib.util
import io
import marshal
import re
import struct
import zipfile
from pathlib import Path

import compiled
import iced_x86
import lief

SOURCES = Path(__file__).parent / "programs" / "sources"


def seeds() -> dict[str, bytes]:
    """For corruption tests. SMDA reports and BinExport2 files come from their own tools: see `exports`."""
    files = {target: compiled.program("alder", 0, target).read_bytes() for target in compiled.TARGETS}
    files["universal"] = universal(files["macho-arm64"], files["macho64"])
    files["dex"], files["apk"] = (SOURCES / "main.dex").read_bytes(), apk()
    files["dotnet"] = (SOURCES / "Sample.dll").read_bytes()
    files["mapped-pe"] = mapped(files["pe32"])
    files["ida"] = ida_listing(compiled.build(compiled.family_source("alder", functions=4), "pe32", "-O2", strip=False))
    return files


def app_seeds() -> dict[str, bytes]:
    """Python and Java, for corruption tests. They are apart because a .pyc file depends on the interpreter."""
    script, java = (SOURCES / "ledger.py.txt").read_bytes(), (SOURCES / "Ledger.class").read_bytes()
    return {
        "script.py": script,
        "module.pyc": pyc(script),
        "app.pyz": zipped({"__main__.py": b"import books", "books/__init__.pyc": pyc(script), "json.py": b""}),
        "Ledger.class": java,
        "app.jar": jar({"a/Ledger.class": java, "lib/b.jar": jar({"a/b/Ledger.class": java})}, "Main-Class: a.Ledger"),
    }


def exports(path: Path) -> dict[str, bytes]:
    """A PE file as SMDA and lancelot export it. Skips the test without them."""
    import json

    import pytest

    smda = pytest.importorskip("smda.Disassembler", reason="SMDA writes the report")
    lancelot = pytest.importorskip("lancelot", reason="lancelot writes the BinExport2 file")
    report = smda.Disassembler().disassembleFile(str(path)).toDict()
    return {
        "smda": json.dumps(report).encode(),
        "binexport": lancelot.get_binexport2_bytes_from_bytes(path.read_bytes()),
    }


def zipped(members: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def apk() -> bytes:
    return zipped(
        {
            "AndroidManifest.xml": android_manifest("org.example"),
            "classes2.dex": (SOURCES / "second.dex").read_bytes(),
            "classes.dex": (SOURCES / "main.dex").read_bytes(),
            "assets/classes3.dex": b"not loaded by Android",
        }
    )


def jar(members: dict[str, bytes], header: str = "") -> bytes:
    return zipped({"META-INF/MANIFEST.MF": f"Manifest-Version: 1.0\r\n{header}\r\n".encode()} | members)


def pyc(source: bytes) -> bytes:
    return importlib.util.MAGIC_NUMBER + bytes(12) + marshal.dumps(compile(source, "app.py", "exec"))


def android_manifest(package: str, utf8: bool = False) -> bytes:
    """<manifest package="..."/> in binary XML."""
    texts = [
        bytes([len(text)] * 2) + text.encode() + b"\0" if utf8 else f"{chr(len(text))}{text}\0".encode("utf-16-le")
        for text in ("manifest", "package", package)
    ]
    body = struct.pack("<3I", 0, len(texts[0]), len(texts[0] + texts[1])) + b"".join(texts)
    body += bytes(-len(body) % 4)
    pool = struct.pack("<HH6I", 1, 28, 28 + len(body), 3, 0, 0x100 * utf8, 40, 0) + body
    element = struct.pack("<HHIIiiI6H", 0x102, 16, 56, 1, -1, -1, 0, 20, 20, 1, 0, 0, 0)
    element += struct.pack("<iIIHBBI", -1, 1, 2, 8, 0, 3, 2)
    end = struct.pack("<HHIIiiI", 0x103, 16, 24, 1, -1, -1, 0)
    return struct.pack("<HHI", 3, 8, 8 + len(pool + element + end)) + pool + element + end


def universal(*slices: bytes) -> bytes:
    header, body = struct.pack(">II", 0xCAFEBABE, len(slices)), b""
    for content in slices:
        header += struct.pack(">5I", *struct.unpack_from("<II", content, 4), 4096 + len(body), len(content), 12)
        body += content + bytes(-len(content) % 4096)
    return header.ljust(4096, b"\0") + body


def mapped(data: bytes, base: int | None = None) -> bytes:
    """A PE32 file as the loader lays it out, relocated to `base` if that is given."""
    binary = lief.PE.parse(data)
    memory = bytearray(binary.optional_header.sizeof_image)
    memory[: binary.sizeof_headers] = data[: binary.sizeof_headers]
    for section in binary.sections:
        memory[section.virtual_address : section.virtual_address + len(section.content)] = section.content
    for entry in (entry for block in binary.relocations for entry in block.entries if base and entry.size):
        moved = struct.unpack_from("<I", memory, entry.address)[0] - binary.imagebase + base
        struct.pack_into("<I", memory, entry.address, moved)
    return bytes(memory)


def symbols(unstripped: Path) -> dict[str, int]:
    """The address of each function that the source defines, as the linker says."""
    linker_map = unstripped.with_suffix(".map")
    if linker_map.exists():
        rows = re.findall(r"^ 0001:\w+ +_?(\w+) +(\w{16}) +p\.o", linker_map.read_text(), re.MULTILINE)
        return {name: int(address, 16) for name, address in rows}
    binary = lief.parse(str(unstripped))
    if isinstance(binary, lief.ELF.Binary):
        thumb_bit = binary.header.machine_type == lief.ELF.ARCH.ARM
        return {s.name: s.value & ~thumb_bit for s in binary.symtab_symbols if s.is_function and s.shndx}
    return {s.name[1:]: s.value for s in binary.symbols if re.fullmatch(r"_(f\d+|start)", s.name) and s.value}


def named_calls(program, names: dict[str, int]) -> set[tuple[str, str]]:
    """Calls of functions and of imports, from the functions in `names`."""
    by_address = {address: name for name, address in names.items()}
    name = [by_address.get(address) for address in program.addresses.tolist()]
    found = {(name[caller], name[callee]) for caller, callee in program.calls}
    found |= {(name[caller], program.imports[index]) for caller, index in program.import_calls}
    return {call for call in found if call[0]}


def source_calls(source: str) -> set[tuple[str, str]]:
    bodies = re.findall(r"unsigned (\w+)\(struct state \*s, unsigned x\) \{(.*)", source)
    return {(name, callee) for name, body in bodies for callee in re.findall(r"(\w+)\(", body)}


def ida_listing(unstripped: Path) -> bytes:
    """A PE32 build written out in the manner of the BIG 2015 listings, which show at most 8 bytes of a line."""
    binary = lief.parse(str(unstripped))
    names = {address: name for name, address in symbols(unstripped).items()}
    slots = {binary.imagebase + entry.iat_address: entry.name for entry in binary.imports[0].entries}
    text = binary.get_section(".text")
    lines, function = [], None
    for instruction in iced_x86.Decoder(32, bytes(text.content), ip=binary.imagebase + text.virtual_address):
        place = f".text:{instruction.ip:08X}"
        if instruction.ip in names:
            lines += [f"{place}\t\t{function}\tendp"] if function else []
            function = names[instruction.ip]
            lines.append(f"{place}\t\t{function}\tproc near\t; CODE XREF: start+4\x18p")
        if (
            instruction.is_jmp_near_indirect
            and instruction.memory_displacement in slots
            and not instruction.memory_index
        ):
            break  # the linker's unused thunks
        statement = format(instruction, "m").replace(" ", "\t", 1)
        if instruction.is_call_near:
            statement = f"call\t{names[instruction.near_branch_target]}"
        elif instruction.memory_displacement in slots:
            statement = re.sub(r"(dword ptr )?(ds:)?\[.*\]", f"ds:{slots[instruction.memory_displacement]}", statement)
        content = bytes(text.content[instruction.ip - binary.imagebase - text.virtual_address :][: instruction.len])
        lines.append(
            f"{place} {content[:8].hex(' ').upper()}{'+' * (len(content) > 8)}\t\t{statement.replace(',', ', ')}"
        )
    lines += [f".idata:{address:08X} ?? ?? ?? ??\t\textrn {name}:dword" for address, name in slots.items()]
    lines.append(f".reloc:{binary.imagebase + binary.virtual_size - 1:08X} 00\t\tdb    0")
    return "\r\n".join(lines).encode("latin-1")


def without_upx_headers(packed: bytes) -> bytes:
    """With all zeroed that the stub does not need, as a test of what the reader relies on."""
    data = bytearray(packed.replace(b"UPX0", b".txt").replace(b"UPX1", b".dat") if packed[:2] == b"MZ" else packed)
    first, last = data.find(b"UPX!"), data.rfind(b"UPX!")
    if packed[:2] == b"MZ":
        data[first : first + 32] = bytes(32)
    else:
        data[first - 4 : first + 20], data[last:] = bytes(24), bytes(len(data) - last)
    return bytes(data)
