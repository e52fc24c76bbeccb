"""Opening an executable: a wrapper's stub, or a carrier with code of its own."""

from __future__ import annotations

import re
from dataclasses import replace

from kinsift.errors import InputError
from kinsift.filetypes.filetype import FileType, loaded
from kinsift.filetypes.identify import executable_type
from kinsift.filetypes.table import LAUNCHER
from kinsift.inputs.containers.carried import add_spans, closed_zip_type, completed, is_extractable
from kinsift.inputs.containers.carving import blanked
from kinsift.inputs.containers.members import Members, container_line, hashed
from kinsift.inputs.containers.survey import Survey, survey, unread_remark
from kinsift.inputs.padded import trimmed
from kinsift.inputs.store import is_stored
from kinsift.inputs.walk import File
from kinsift.programs.packers import may_be_packed, take_off_packer

# An archive's first bytes, behind any settings of its self-extractor.
_APPENDED_ARCHIVE = re.compile(rb"(?s).{0,8192}?(?:7z\xbc\xaf\x27\x1c|PK\x03\x04|MSCF\0\0\0\0|Rar!\x1a\x07)")


def open_executable(members: Members) -> None:
    members.limits.check_file_size(members.file.size)
    file = members.file = trimmed(members.file)
    data = file.read()
    if may_be_packed(data):
        file = replace(file, details=hashed(file))
        if is_stored(file, members.options):
            return members.finish(file)
        unpacked, packer = take_off_packer(data)
        if packer:
            file = File.described(replace(file.origin, packer=packer), unpacked)
    image = file.read()
    found = survey(image)
    if not found.holds_more:
        return members.finish(file)
    type = executable_type(data)
    members.file = replace(file, details=replace(hashed(file), type=type.name if type else None))
    if found.stub and found.stub.opener:
        _open_wrapper(found.stub, data, image, members)
        if not members.count and found.stub.is_program_when_empty:
            members.holder_line = None
            _open_carved(completed(replace(found, stub=None), image, members), image, members)
        elif not members.count:
            _finish_empty_wrapper(found, image, members)
    else:
        _open_carved(completed(found, image, members), image, members)


def _open_carved(found: Survey, image: bytes, members: Members) -> None:
    file, own_code = members.file, blanked(image, found.spans)
    origin = replace(file.origin, has_members=True, remark=unread_remark(own_code, len(image)))
    stub = found.stub or (LAUNCHER if launches_app(found, image, members) else None)
    if stub:
        members.holder_line = container_line(replace(file, details=origin), stub.name, stub.title)
        _check_is_whole(found, own_code)
    else:
        # With an archive appended, it may well be the self-extractor of a maker whom we do not know.
        may_be_stock = any(is_extractable(span) and found.is_appended(span) for span in found.spans)
        members.holder_line = File.described(replace(origin, companion=origin.companion or may_be_stock), own_code)
    add_spans(found, image, members)
    members.finish(members.holder_line if stub else file)


def _open_wrapper(stub: FileType, data: bytes, image: bytes, members: Members) -> None:
    """An installer's offsets count in the file as it is. What lies in sections shows only with the packer taken off."""
    members.holder_line = container_line(members.file, stub.name, stub.title)
    content = image if stub.payload_in_sections else data
    loaded(stub.opener)(File("", content, len(content)), members)
    members.add_split_archives()


def _finish_empty_wrapper(found: Survey, image: bytes, members: Members) -> None:
    assert found.stub is not None
    _check_is_whole(found, image)
    line = container_line(members.file, found.stub.name, found.stub.title)
    origin = replace(line.origin, remark=unread_remark(image, len(image)))
    members.finish(replace(line, origin=origin, reason=f"{line.reason} and no payload that could be opened"))


def _check_is_whole(found: Survey, data: bytes) -> None:
    if found.layout and found.layout.end > len(data):
        raise InputError(f"cut short: it has {len(data):,} bytes but describes {found.layout.end:,}")
    is_extractor = found.stub is not None and found.stub.name in ("sfx", LAUNCHER.name)
    if found.layout and is_extractor and _APPENDED_ARCHIVE.match(data, found.layout.end):
        raise InputError("damaged or cut short: the end of its archive is missing")


def launches_app(found: Survey, data: bytes, members: Members) -> bool:
    """Whatever stands in front of a Python or Java app is there only to start it."""
    appended = (span for span in found.spans if span.format == "zip" and found.is_appended(span))
    return any(closed_zip_type(data, span, members) in ("python", "jar") for span in appended)
