"""What lies within any file, as it is or encoded, and how it becomes that file's members."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from kinsift.errors import InputError
from kinsift.filetypes.filetype import loaded
from kinsift.filetypes.identify import CARVED, type_within
from kinsift.inputs.containers.carving import Span, outermost
from kinsift.inputs.containers.compression import Decompressed, decompressor
from kinsift.inputs.containers.encoded import decoded_run
from kinsift.inputs.containers.members import Members
from kinsift.inputs.containers.survey import Survey, survey
from kinsift.inputs.walk import File
from kinsift.inputs.workers.worker import describe_error
from kinsift.samples import Failure, Origin

_MOST_OPEN_ENDED = 64  # spans of one file whose end has to be found by unpacking
_TEXT_BYTES = bytes([9, 10, 13, *range(32, 256)])
_END_OF_DOCUMENT = re.compile(rb"(?s).*(?:IEND....|\xff\xd9|%%EOF)|;")  # of a PNG, JPEG, PDF or GIF file
_SHORTEST_SCRIPT = 32
_TELLING_BYTES = 512


def completed(found: Survey, data: bytes, members: Members) -> Survey:
    """With the spans that only unpacking or decoding tells."""
    spans = _with_ends(found, data, members)
    for run in found.encoded:
        is_taken = any(span.start <= run.start < span.end for span in spans)
        if not is_taken and (content := _decoded_within_limits(data[run.start : run.stop])):
            members.budget.charge(0, len(content), members.depth)
            spans.append(Span(run.start, run.stop, decoded=content))
    return replace(found, spans=outermost(spans), encoded=[])


def _decoded_within_limits(run: bytes) -> bytes | None:
    """A bomb follows as it is, so that it gets the error and its carrier still gets a verdict."""
    try:
        return decoded_run(run)
    except InputError:
        return run


def add_spans(found: Survey, data: bytes, members: Members) -> None:
    """The members of a plain archive count as the carrier's own."""
    is_wrapper, is_managed = isinstance(members.holder_line, Failure), bool(found.layout and found.layout.is_managed)
    for span in found.spans:
        name = "overlay" if found.layout and span.start == found.layout.end else f"{span.start:#x}"
        # A program's own pictures and tables are no payload.
        with members.only_programs(not (is_wrapper or found.is_appended(span))):
            if not is_extractable(span) or (span.format == "zip" and closed_zip_type(data, span, members)):
                is_dependency = is_managed and span.is_library and span.decoded is None
                members.add_bytes(name, span.content(data), companion=is_dependency)
                continue
            try:
                loaded(CARVED[str(span.format)].opener)(_cut(data, span), members)
            except Exception as error:
                members.refuse(name, describe_error(error))


def add_carried(data: bytes, members: Members, parsed: Sequence[bytes] = ()) -> None:
    """What a document holds outside its structure. `parsed` is what that structure has given already."""
    found = completed(survey(data), data, members)
    new = [span for span in found.spans if not _is_among(span.content(data), parsed)]
    add_spans(replace(found, spans=new), data, members)
    if (script := _appended_script(data)) and not _is_among(script, parsed):
        members.add_bytes("overlay", script)


def _is_among(content: bytes, files: Sequence[bytes]) -> bool:
    return any(len(content) <= len(file) and content[:_TELLING_BYTES] in file for file in files)


def _appended_script(data: bytes) -> bytes | None:
    from kinsift.programs.scripts.detection import script_language

    text = data[len(data.rstrip(_TEXT_BYTES)) :]
    if end := _END_OF_DOCUMENT.match(text):
        text = text[end.end() :]
    return text if _SHORTEST_SCRIPT <= len(text) < len(data) and script_language(text) else None


def is_extractable(span: Span) -> bool:
    return span.format is not None and CARVED[span.format].has_self_extractors


def closed_zip_type(data: bytes, span: Span, members: Members) -> str | None:
    from kinsift.inputs.containers import zips

    with suppress(Exception), zips.listed(_cut(data, span), members) as archive:  # opening it will say what is wrong
        type = type_within("zip", archive.namelist())
        return type.name if type else None
    return None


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


def _cut(data: bytes, span: Span) -> File:
    return File.described(Origin("", type=span.format), data[span.start : span.end])
