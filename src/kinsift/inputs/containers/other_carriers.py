"""Opening a file that is neither an executable nor an archive: a script, a picture, a text or mere data."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from kinsift.filetypes.filetype import LONGEST_HEAD_BYTES, FileType
from kinsift.filetypes.identify import identify
from kinsift.filetypes.table import DATA, LAUNCHER
from kinsift.inputs.containers.carried import add_carried, add_spans, completed
from kinsift.inputs.containers.carriers import launches_app
from kinsift.inputs.containers.carving import Span, blanked, cut_out, outermost
from kinsift.inputs.containers.members import Members, container_line, hashed
from kinsift.inputs.containers.survey import survey
from kinsift.inputs.store import is_stored
from kinsift.inputs.walk import File
from kinsift.programs.dumps.modules import module_spans
from kinsift.programs.program import UnreadableProgram
from kinsift.programs.read import read_program

_SMALLEST_CARRIER = 48
_MAKESELF = b"generated using Makeself"


def open_other(members: Members) -> None:
    members.limits.check_file_size(members.file.size)
    file = members.file = replace(members.file, details=hashed(members.file))
    data = file.read()
    type = identify(data[:LONGEST_HEAD_BYTES], file.name)
    if file.size < _SMALLEST_CARRIER or is_stored(file, members.options):
        members.finish(file)
    elif type.reader and type.name == "script":
        _open_script(data, members)
    else:
        _open_inert(type, data, members)
        members.finish(file)


def _open_script(data: bytes, members: Members) -> None:
    from kinsift.programs.scripts.peeling import payloads

    file = members.file
    found = completed(replace(survey(data), encoded=[]), data, members)  # peeling reads what is encoded
    text = cut_out(data, found.spans)
    if launches_app(found, data, members):
        members.holder_line = container_line(file, LAUNCHER.name, LAUNCHER.title)
    elif found.spans and _MAKESELF in text:
        members.holder_line = container_line(file, "script", "a makeself installer")
    else:
        decoded = payloads(text)
        read = _with_program(File.described(file.origin, text))
        if not (found.spans or decoded):
            return members.finish(read)
        members.holder_line = replace(read, details=replace(file.origin, has_members=True))
        for number, payload in enumerate(decoded, 1):
            members.add_bytes(f"payload-{number}", payload)
    add_spans(found, data, members)
    members.finish(file)


def _with_program(script: File) -> File:
    """Reading a script is mostly the peeling that has just been done, which another worker would have to repeat."""
    with suppress(UnreadableProgram):  # whoever reads it next says why
        return replace(script, program=read_program(script.read(), name=script.name))
    return script


def _open_inert(type: FileType, data: bytes, members: Members) -> None:
    from kinsift.programs.scripts.blobs import decodings

    file = members.file
    is_bare = type is DATA or type.text is not None
    if not type.reader:
        members.holder_line = container_line(file, type.name, type.title or "a file that carries others")
    if is_bare and (whole := decodings(data)):
        members.add_bytes("decoded", whole[0])
    elif type.reader or type is DATA:  # what is left of data may be code, such as a loader in front of its payload
        found = completed(survey(data), data, members)
        if type is DATA:  # in a dump, programs may have lost their signatures or their headers
            modules = [Span(module.start, module.stop) for module in module_spans(data)]
            found = replace(found, spans=outermost(found.spans + modules))
        members.holder_line = File.described(replace(file.origin, has_members=True), blanked(data, found.spans))
        add_spans(found, data, members)
    else:
        add_carried(data, members)
