"""Opening an executable or script: a wrapper's stub, or a carrier with code of its own."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from kinsift.errors import InputError
from kinsift.filetypes.filetype import FileType, loaded
from kinsift.filetypes.identify import CARVED, executable_type, type_within
from kinsift.filetypes.table import LAUNCHER
from kinsift.inputs.containers.carving import Span, blanked, outermost
from kinsift.inputs.containers.compression import Decompressed, decompressor
from kinsift.inputs.containers.members import Members, container_line, hashed
from kinsift.inputs.containers.survey import Survey, survey, unread_remark
from kinsift.inputs.store import is_stored
from kinsift.inputs.unsupported import is_program
from kinsift.inputs.walk import File
from kinsift.inputs.workers.worker import describe_error
from kinsift.programs.packers import may_be_packed, take_off_packer
from kinsift.samples import Failure, Origin

_MOST_OPEN_ENDED = 64  # spans of one file whose end has to be found by unpacking


def open_executable(members: Members) -> None:
    file = members.file
    members.limits.check_file_size(file.size)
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
    if not (found.stub or found.spans):
        return members.finish(file)
    type = executable_type(data)
    members.file = replace(file, details=replace(hashed(file), type=type.name if type else None))
    if found.stub and found.stub.opener:
        _open_wrapper(found.stub, data, members)  # its offsets count in the file as it is, packed or not
    else:
        _open_carved(replace(found, spans=_with_ends(found, image, members)), image, members)


def _open_carved(found: Survey, image: bytes, members: Members) -> None:
    file, own_code = members.file, blanked(image, found.spans)
    origin = replace(file.origin, has_members=True, remark=unread_remark(own_code, len(image)))
    stub = found.stub or (LAUNCHER if _launches_app(found, image, members) else None)
    if stub:
        members.holder_line = container_line(replace(file, details=origin), stub.name, stub.title)
    elif is_program(File.described(origin, own_code)):
        # With an archive appended, it may well be the self-extractor of a maker whom we do not know.
        may_be_stock = any(_is_extractable(span) and found.is_appended(span) for span in found.spans)
        members.holder_line = File.described(replace(origin, companion=origin.companion or may_be_stock), own_code)
    else:
        members.holder_line = container_line(replace(file, details=origin), "script", "a script that carries files")
    _add_spans(found, image, members)
    members.finish(members.holder_line if stub else file)


def _open_wrapper(stub: FileType, data: bytes, members: Members) -> None:
    members.holder_line = line = container_line(members.file, stub.name, stub.title)
    loaded(stub.opener)(File("", data, len(data)), members)
    if not members.count:
        origin = replace(line.origin, remark=unread_remark(data, len(data)))
        members.finish(replace(line, origin=origin, reason=f"{line.reason} and no payload that could be opened"))


def _with_ends(found: Survey, data: bytes, members: Members) -> list[Span]:
    """An archive whose end cannot be found is kept only in the overlay, which it then fills."""
    spans: list[Span] = []
    allowance, tries = members.limits.file_bytes + 1, 0
    for span in found.spans:
        if spans and span.start < spans[-1].end:
            continue
        size = span.end - span.start
        if not size and (tries := tries + 1) <= _MOST_OPEN_ENDED:
            with suppress(InputError):
                size, work = _packed_size(span, data, members, allowance)
                allowance -= work
        if size or found.is_appended(span):
            spans.append(replace(span, end=min(span.start + (size or len(data)), len(data))))
    return outermost(spans)


def _packed_size(span: Span, data: bytes, members: Members, allowance: int) -> tuple[int, int]:
    """And how many bytes had to be unpacked to learn it."""
    if span.format in ("rar", "ole"):
        from kinsift.inputs.containers.seven_zip import Archive

        with Archive(span.format, _cut(data, replace(span, end=len(data))), members) as archive:
            return archive.packed_bytes, 0
    stream = Decompressed(decompressor(str(span.format)), memoryview(data)[span.start :])
    work = stream.skip(allowance)
    return stream.packed_bytes if stream.ended else 0, work


def _is_extractable(span: Span) -> bool:
    return span.format is not None and CARVED[span.format].has_self_extractors


def _cut(data: bytes, span: Span) -> File:
    return File.described(Origin("", type=span.format), data[span.start : span.end])


def _closed_zip_type(data: bytes, span: Span, members: Members) -> str | None:
    from kinsift.inputs.containers import zips

    with suppress(Exception), zips.listed(_cut(data, span), members) as archive:  # opening it will say what is wrong
        type = type_within("zip", archive.namelist())
        return type.name if type else None
    return None


def _launches_app(found: Survey, data: bytes, members: Members) -> bool:
    """Whatever stands in front of a Python or Java app is there only to start it."""
    appended = (span for span in found.spans if span.format == "zip" and found.is_appended(span))
    return any(_closed_zip_type(data, span, members) in ("python", "jar") for span in appended)


def _add_spans(found: Survey, data: bytes, members: Members) -> None:
    """The members of a plain archive count as the carrier's own."""
    is_wrapper, is_managed = isinstance(members.holder_line, Failure), bool(found.layout and found.layout.is_managed)
    for span in found.spans:
        name = "overlay" if found.layout and span.start == found.layout.end else f"{span.start:#x}"
        # A program's own pictures and tables are no payload.
        with members.only_programs(not (is_wrapper or found.is_appended(span))):
            if not _is_extractable(span) or (span.format == "zip" and _closed_zip_type(data, span, members)):
                members.add_bytes(name, data[span.start : span.end], companion=is_managed and span.is_library)
                continue
            try:
                loaded(CARVED[str(span.format)].opener)(_cut(data, span), members)
            except Exception as error:
                members.refuse(name, describe_error(error))
