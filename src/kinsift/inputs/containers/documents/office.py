"""Office's files: compound files, the zipped ones, and OpenDocument."""

from __future__ import annotations

import html
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from kinsift.errors import InputError
from kinsift.inputs.containers.compound import Streams
from kinsift.inputs.containers.compression import Decompressed, decompressor
from kinsift.inputs.containers.documents.contents import Content, add_contents, intact
from kinsift.inputs.containers.documents.packages import unwrapped
from kinsift.inputs.containers.documents.vba import MACROS_NAME, module_source
from kinsift.inputs.containers.members import Members
from kinsift.inputs.options import WRONG_PASSWORD
from kinsift.inputs.walk import File
from kinsift.programs.bytecode.archive import Archive

_SLIDES = "PowerPoint Document"
_COMPRESSED_STORAGE = re.compile(rb"(?s)\x10\0\x11\x10.{8}(?=\x78)")  # a record of an object or of the macros
_BASIC_MODULE = re.compile(rb"(?s)<script:module\b[^>]*>(.*)</script:module>")
_EXCEL_PASSWORD = "VelvetSweatshop"  # Excel tries it without asking
_SMALLEST_PART = 64


def open_compound_document(file: File, members: Members) -> None:
    streams = Streams(file, members)
    add_contents(_compound_contents(streams, members), members, searched=streams.trailer)


def _compound_contents(streams: Streams, members: Members) -> Iterator[Content]:
    modules = []
    for name in streams.names:
        data = next(intact(_printable(name), partial(streams.read, name), members), b"")
        if source := module_source(data, members.limits):
            members.charge(0, len(source))
            modules.append(source)
        elif name.lower().endswith("\x01ole10native"):
            yield unwrapped(data[4:], _printable(name))
        elif len(data) >= _SMALLEST_PART:
            yield Content(_printable(name), data, is_part=True)
        if name == _SLIDES:
            yield from _compressed_storages(data, members)
    if modules:  # a project is one program
        yield Content(MACROS_NAME, b"\r\n".join(modules))


def _printable(name: str) -> str:
    """The names of Office's own streams begin with a control character."""
    return re.sub(r"[\0-\x1f]", "", name)


def _compressed_storages(slides: bytes, members: Members) -> Iterator[Content]:
    for number, record in enumerate(_COMPRESSED_STORAGE.finditer(slides), 1):
        with suppress(InputError):  # the same bytes may occur by chance
            stream = Decompressed(decompressor("zlib"), memoryview(slides)[record.end() :])
            yield Content(f"object-{number}", stream.read(members.limits.file_bytes + 1), is_part=True)


def open_zipped_document(file: File, members: Members) -> None:
    members.limits.check_file_size(file.size)
    add_contents(_parts(Archive(file.read()), members), members)


def _parts(archive: Archive, members: Members) -> Iterator[Content]:
    modules = []
    for name in archive.names:
        data = next(intact(name, partial(archive.read, name), members), b"")
        if name.startswith("Basic/") and (module := _BASIC_MODULE.search(data)):
            modules.append(html.unescape(module[1].decode(errors="replace")).strip())
        elif len(data) >= _SMALLEST_PART:
            yield Content(name, data, is_part=True)
    if any(modules):
        yield Content(MACROS_NAME, "\n".join(modules).encode())


def open_encrypted_document(file: File, members: Members) -> None:
    from msoffcrypto.exceptions import InvalidKeyError
    from msoffcrypto.format.ooxml import OOXMLFile

    for password in (_EXCEL_PASSWORD, *members.passwords):
        document, plain = OOXMLFile(io.BytesIO(file.read())), io.BytesIO()
        with suppress(InvalidKeyError):
            document.load_key(password=password, verify_password=True)
            document.decrypt(plain)
            return add_contents([Content("decrypted", plain.getvalue(), is_part=True)], members)
    raise InputError(WRONG_PASSWORD)


def open_active_mime(file: File, members: Members) -> None:
    """The macros or objects of a Word document that was saved as XML or as a web page."""
    data = file.read()
    start = data.find(b"\x78\x9c", 0x1E, 0x100)
    if start > 0:
        storage = Decompressed(decompressor("zlib"), data[start:]).read_all(members.limits)
        add_contents([Content("storage", storage, is_part=True)], members)
