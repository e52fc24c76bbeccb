"""A PDF document's attachments, scripts and commands. Every object is looked at, whether or not a page leads to it."""

from __future__ import annotations

import io
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from kinsift.errors import InputError
from kinsift.filetypes.table import COMMAND_LINE
from kinsift.inputs.containers.documents.contents import Content, add_contents, intact
from kinsift.inputs.containers.members import Members
from kinsift.inputs.options import WRONG_PASSWORD
from kinsift.inputs.walk import File

# One of the keys that we look for, a stream of objects that may hide them, or a name that is spelled in hex.
_MAY_HOLD_CODE = re.compile(rb"/(?:JS|EF|EmbeddedFile|Launch|XFA|ObjStm|[A-Za-z]{0,11}#[4-7][\da-fA-F])")
_FORM_SCRIPT = re.compile(rb"(?s)<(?:\w+:)?script\b[^>]*>(?:\s*<!\[CDATA\[)?(.*?)(?:\]\]>\s*)?(?:</(?:\w+:)?script|\Z)")
_WITHOUT_INDEX = b"\nstartxref\n1\n%%EOF\n"  # points at no index, so the library scans the file for its objects

logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # it logs every fault that it gets past


def open_pdf(file: File, members: Members) -> None:
    members.limits.check_file_size(file.size)
    data = file.read()
    add_contents(_contents(data, members) if _MAY_HOLD_CODE.search(data) else (), members, searched=data)


def _contents(data: bytes, members: Members) -> Iterator[Content]:
    names, streams, scripts, commands = {}, {}, [], []
    for entry in _dictionaries(_reader(data, members.passwords)):
        with suppress(AttributeError, KeyError, TypeError):  # of a value whose type is not the one prescribed
            if entry.get("/Type") == "/EmbeddedFile":
                streams[id(entry)] = entry
            for stream in entry["/EF"].values() if "/EF" in entry else ():
                stream = streams.setdefault(id(stream.get_object()), stream.get_object())
                names[id(stream)] = _bytes_of(entry.get("/UF") or entry.get("/F")).decode(errors="replace")
            if "/JS" in entry:
                scripts.append(_bytes_of(entry["/JS"], members))
            if "/XFA" in entry:
                scripts += _FORM_SCRIPT.findall(_bytes_of(entry["/XFA"], members))
            if entry.get("/S") == "/Launch" and "/P" in entry["/Win"]:
                commands.append(b" ".join(_bytes_of(entry["/Win"][key]) for key in ("/F", "/P")))
    for number, (key, stream) in enumerate(streams.items(), 1):
        name = names.get(key) or f"attachment-{number}"
        yield from (Content(name, data) for data in intact(name, partial(_bytes_of, stream), members))
    # All of a document's scripts run in one interpreter.
    for name, pieces in (("scripts.js", scripts), (COMMAND_LINE, commands)):
        if text := b"\n".join(dict.fromkeys(pieces)).strip():
            yield Content(name, text)


def _reader(data: bytes, passwords: list[str]) -> Any:
    import pypdf

    for ending in (b"", _WITHOUT_INDEX):
        with suppress(Exception):  # the library has no one error for a damaged file
            reader = pypdf.PdfReader(io.BytesIO(data[data.find(b"%PDF-") :] + ending))
            break
    else:
        raise InputError("damaged or cut short: its objects cannot be listed")
    if reader.is_encrypted and not any(map(reader.decrypt, ("", *passwords))):
        raise InputError(WRONG_PASSWORD)
    return reader


def _dictionaries(reader: Any) -> Iterator[Any]:
    """Also those within others. A damaged object costs only itself."""
    from pypdf.generic import IndirectObject

    listed = [(number, generation) for generation, numbers in reader.xref.items() for number in numbers]
    for number, generation in dict.fromkeys(listed + [(number, 0) for number in reader.xref_objStm]):
        pending = []
        with suppress(Exception):
            pending.append(reader.get_object(IndirectObject(number, generation, reader)))
        while pending:
            value = pending.pop()
            if isinstance(value, dict):
                yield value
                pending += value.values()
            elif isinstance(value, list):
                pending += value


def _bytes_of(value: Any, members: Members | None = None) -> bytes:
    """Of a string, a stream, or the streams in a list. `members` is charged for them."""
    value = value.get_object() if value is not None else ""
    if isinstance(value, list):
        parts = (each.get_object() for each in value)
        return b"".join(_bytes_of(part, members) for part in parts if hasattr(part, "get_data"))
    data = value.get_data() if hasattr(value, "get_data") else value
    data = data.encode(errors="replace") if isinstance(data, str) else data if isinstance(data, bytes) else b""
    if members:
        members.charge(0, len(data))
        members.limits.check_file_size(len(data))
    return data.decode("utf-16", "replace").encode() if members and data.startswith(b"\xfe\xff") else data
