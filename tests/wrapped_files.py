"""Wrappers around given members: by their real makers where those run here, and else from the format's description.

Each function takes members by name and returns the file's bytes. The stubs that are made here hold no working loader.
"""

import functools
import hashlib
import io
import lzma
import marshal
import re
import shutil
import struct
import subprocess
import tempfile
import zlib
from email.message import EmailMessage
from importlib.util import MAGIC_NUMBER
from pathlib import Path

import pytest
import zstandard
from compiled import build, family_source
from input_files import tarred, zipped


def made_by(command, members, files=None, needs=()):
    """The file `out` that `command` writes in a folder that holds the members and `files`."""
    for maker in (command[0], *needs):
        if not shutil.which(maker):
            pytest.skip(f"{maker} makes this file")
    with tempfile.TemporaryDirectory() as folder:
        for name, data in (members | (files or {})).items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(data)
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return next(Path(folder).glob("out*")).read_bytes()


def nsis(members, compressor="zlib", unicode=True):
    files = "".join(f"File {name}\n" for name in members)
    script = f"Unicode {str(unicode).lower()}\nSetCompressor {compressor}\nOutFile out\nSection\nSetOutPath $INSTDIR\n"
    return made_by(["makensis", "s.nsi"], members, {"s.nsi": f"{script}{files}System::Call x\nSectionEnd\n".encode()})


def seven_zip(members, *options):
    return made_by(["7z", "a", *options, "out.7z", *members], members)


def self_extractor(members):
    return made_by(["7z", "a", "-sfx", "out", *members], members)


def cab(members):
    return made_by(["gcab", "-cz", "out", *members], members)


def iso(members, *options):
    return made_by(["genisoimage", "-J", "-no-pad", *options, "-o", "out", *members], members)


def udf(members):
    return iso(members, "-udf")


def msi(members):
    files = "".join(f'<File Id="{name}" Source="{name}"/>' for name in members)
    guid = "12345678-1234-1234-1234-123456789012"
    source = f"""<Wix xmlns="http://schemas.microsoft.com/wix/2006/wi">
    <Product Id="*" Name="t" Language="1033" Version="1.0" Manufacturer="t" UpgradeCode="{guid}">
    <Package Compressed="yes"/><Media Id="1" Cabinet="a.cab" EmbedCab="yes"/>
    <Directory Id="TARGETDIR" Name="SourceDir"><Component Id="c" Guid="{guid}">{files}</Component></Directory>
    <Feature Id="f" Level="1"><ComponentRef Id="c"/></Feature></Product></Wix>"""
    return made_by(["wixl", "-o", "out.msi", "s.wxs"], members, {"s.wxs": source.encode()})


def mail(members):
    message = EmailMessage()
    message["From"], message["Subject"] = "a@example.org", "Invoice"
    message.set_content("See the attachment.")
    for name, data in members.items():
        message.add_attachment(data, "application", "octet-stream", filename=name)
    if members:
        message.set_boundary("part")
    return message.as_bytes()


def carted(data):
    import cart

    packed = io.BytesIO()
    cart.pack_stream(io.BytesIO(data), packed)
    return packed.getvalue()


def rar(members):
    """Version 4, stored (RAR's technote.txt)."""

    def block(kind, flags, body):
        header = struct.pack("<BHH", kind, flags, 7 + len(body)) + body
        return struct.pack("<H", zlib.crc32(header) & 0xFFFF) + header

    parts = [b"Rar!\x1a\x07\0", block(0x73, 0, bytes(6))]
    for name, data in members.items():
        fields = struct.pack("<IIBIIBBHI", len(data), len(data), 2, zlib.crc32(data), 0x21, 20, 0x30, len(name), 0x20)
        parts += [block(0x74, 0x8000, fields + name.encode()), data]
    return b"".join([*parts, block(0x7B, 0x4000, b"")])


def holding(data, family="stock", target="pe32", functions=24):
    """A program with `data` in a data section."""
    array = f"EXPORT const unsigned char held[] = {{{','.join(map(str, data))}}};"
    return build(f"{family_source(family, functions=functions)}\n{array}", target, "-O2").read_bytes()


def named(family, name, functions=24):
    """A library that exports all its functions, and calls itself `name` there."""
    import pefile

    source = re.sub(
        r"(?m)^(static )?(?=.*unsigned f\d+\(struct)", "EXPORT ", family_source(family, functions=functions)
    )
    image = pefile.PE(data=build(f'{source}\nEXPORT const char held[] = "a name: {name}";', "pe32", "-O2").read_bytes())
    image.DIRECTORY_ENTRY_EXPORT.struct.Name = image.get_rva_from_offset(image.__data__.index(b"a name: ") + 8)
    return bytes(image.write())


def stub(marker):
    """An executable, not a library, that holds `marker`."""
    program = bytearray(holding(marker, functions=2))
    program[int.from_bytes(program[0x3C:0x40], "little") + 23] &= ~0x20
    return bytes(program)


def launcher(source):
    """As pip makes them, with its own copy of distlib's."""
    import pip

    start = Path(pip.__file__).with_name("_vendor").joinpath("distlib", "t64.exe").read_bytes()
    return start + b"#!python.exe\n" + zipped({"__main__.py": source})


def pyinstaller(members, main=b"import tool", modules=None, encrypt=None):
    """PyInstaller's archive/writers.py. `encrypt` is the cipher of --key, whose key is "secret"."""

    def code(source):
        return marshal.dumps(compile(source, "x", "exec"))

    archive, contents = bytearray(b"PYZ\0" + MAGIC_NUMBER + bytes(9)), []
    for name, source in (modules or {"tool": b"print('tool')"}).items():
        packed = (encrypt or bytes)(zlib.compress(code(source)))
        contents.append((name, (0, len(archive), len(packed))))
        archive += packed
    archive[8:12] = len(archive).to_bytes(4, "big")
    entries = [("run", b"s", code(main)), ("PYZ.pyz", b"z", bytes(archive) + marshal.dumps(contents))]
    entries += [("pyimod00_crypto_key", b"m", code("key = 'secret'"))] if encrypt else []
    body = table = b""
    for name, kind, data in entries + [(name, b"b", data) for name, data in members.items()]:
        packed, padded = zlib.compress(data), name.encode() + b"\0"
        table += struct.pack(">IIIIBc", 18 + len(padded), len(body), len(packed), len(data), 1, kind) + padded
        body += packed
    cookie = struct.pack(">8sIIII64x", b"MEI\x0c\x0b\x0a\x0b\x0e", len(body + table) + 88, len(body), len(table), 311)
    return stub(b"pyi-runtime-tmpdir") + body + table + cookie


def nuitka(members):
    """As release 2 writes it on Windows."""
    files = (f"{name}\0".encode("utf-16le") + struct.pack("<Q", len(data)) + data for name, data in members.items())
    return stub(b"Error, couldn't find attached data header.") + b"KAY" + zstandard.compress(b"".join(files) + bytes(2))


def dotnet_bundle(members):
    """Version 6, compressed (Microsoft.NET.HostModel)."""
    signature = hashlib.sha256(b".net core bundle\n").digest()
    host = stub(bytes(8) + signature)
    body = manifest = b""
    for name, data in members.items():
        packed = zlib.compress(data, wbits=-15)
        manifest += struct.pack("<QQQBB", len(host + body), len(data), len(packed), 1, len(name)) + name.encode()
        body += packed
    host = host.replace(bytes(8) + signature, struct.pack("<Q", len(host + body)) + signature)
    return host + body + struct.pack("<IIIB2s40x", 6, 0, len(members), 2, b"id") + manifest


def inno(members, version="6.1.0"):
    """Version 6.1 or 6.5, solid LZMA2 with the call filter (Struct.pas and Compress.pas)."""

    def filtered(data):
        def absolute(call):
            if call[1][3] not in (0, 255):
                return call[0]
            distance = int.from_bytes(call[1][:3], "little")
            address = distance + call.end() & 0xFFFFFF
            return call[0][:1] + address.to_bytes(3, "little") + bytes([call[1][3] ^ 255 * (distance >> 23)])

        assert len(data) < 1 << 16
        return re.sub(rb"(?s)[\xe8\xe9](....)", absolute, data)

    def block(content):
        stored = struct.pack("<I", zlib.crc32(content)) + content
        header = struct.pack("<I?", len(stored), False)
        return struct.pack("<I", zlib.crc32(header)) + header + stored

    filters = [{"id": lzma.FILTER_LZMA2, "dict_size": 1 << 16}]
    chunk = b"\x08" + lzma.compress(b"".join(map(filtered, members.values())), lzma.FORMAT_RAW, filters=filters)
    script = table = b""
    empty_fields = 14 * 4 + 33 + 20 if version >= "6.5" else 8 * 4 + 20
    offset = 0
    for number, (name, data) in enumerate(members.items()):
        destination = f"{{app}}\\{name}".encode("utf-16le")
        script += (
            struct.pack("<II", 0, len(destination)) + destination + bytes(empty_fields) + struct.pack("<I", number)
        )
        table += struct.pack("<8xIQQQ20s18x", 0, offset, len(data), len(chunk), hashlib.sha1(data).digest())
        offset += len(data)
    signature = b"rDlPtS\xcd\xe6\xd7\x7b\x0b\x2a"
    loader = stub(signature + bytes(32))
    offsets = signature + struct.pack("<I16xII", 1, len(loader) + 4 + len(chunk), len(loader))
    loader = loader.replace(signature + bytes(32), offsets + struct.pack("<I", zlib.crc32(offsets)))
    setup = f"Inno Setup Setup Data ({version})".encode().ljust(64, b"\0")
    return loader + b"zlb\x1a" + chunk + setup + block(script) + block(table)


def with_resource(carrier, data):
    import lief

    binary = lief.PE.parse(carrier)
    section = lief.PE.Section(".rsrc")
    address = binary.optional_header.sizeof_image
    section.content = list(struct.pack("<II8x", address + 16, len(data)) + data)
    section.characteristics = 0x40000040
    binary.add_section(section)
    return binary.write_to_bytes()


def makeself(members):
    return b"#!/bin/sh\n# This script was generated using Makeself 2.5.0\ntail -n +4 $0 | tar xz\nexit\n" + tarred(
        members, "w:gz"
    )


def only(members):
    (data,) = members.values()
    return data


ARCHIVES = {
    "7z-bcj2": lambda members: seven_zip(members, "-mf=BCJ2"),
    "deflate64": lambda members: seven_zip(members, "-tzip", "-mm=Deflate64"),
    "cab": cab,
    "rar": rar,
    "zstd": lambda members: zstandard.compress(tarred(members)),
    "zlib": lambda members: zlib.compress(only(members)),
    "cart": lambda members: carted(only(members)),
}
WRAPPERS = {
    "nsis": nsis,
    "nsis-solid": functools.partial(nsis, compressor="/SOLID lzma"),
    "nsis-ansi-bzip2": functools.partial(nsis, compressor="bzip2", unicode=False),
    "inno": inno,
    "sfx": self_extractor,
    "sfx-rar": lambda members: stub(b"RarSFX") + rar(members),
    "sfx-zip": lambda members: stub(b"UnZipSFX %d.%d") + zipped(members),
    "sfx-cab": lambda members: with_resource(stub(b"wextract_cleanup"), cab(members)),
    "script": makeself,
    "nuitka": nuitka,
    "dotnet-bundle": dotnet_bundle,
    "msi": msi,
    "iso": iso,
    "iso-udf": udf,
    "eml": mail,
}
