"""Nuitka's one-file programs. Its table of files changes from release to release, so the programs are carved out."""

from __future__ import annotations

from kinsift.errors import InputError
from kinsift.inputs.containers.carving import SIGNATURES, carve
from kinsift.inputs.containers.compression import Decompressed, decompressor
from kinsift.inputs.containers.members import Members
from kinsift.inputs.containers.search import Needles
from kinsift.inputs.walk import File

_COMPRESSED = b"KAY"  # in front of the payload
_FRAME = b"\x28\xb5\x2f\xfd"


def open_nuitka(file: File, members: Members) -> None:
    """The first program is the app. The libraries after it are the interpreter and its extensions."""
    data = file.read()
    payload = b"\0" + (_unpacked_frames(data, members) or data[1:])  # a program at offset 0 counts as the file itself
    spans = [span for span in carve(payload, Needles(SIGNATURES).find(payload), None) if span.format is None]
    for number, span in enumerate(spans):
        name, program = f"file-{number}" if number else "main", payload[span.start : span.end]
        members.add_bytes(name, program, companion=span.is_library and number > 0)


def _unpacked_frames(data: bytes, members: Members) -> bytes:
    """There is one Zstandard frame for all files, or one for each."""
    frames, place = [], 0
    first = data.find(_COMPRESSED + _FRAME) + len(_COMPRESSED)
    while (place := data.find(_FRAME, place)) >= 0:
        frame = Decompressed(decompressor("zstd"), memoryview(data)[place:])
        members.charge(1, 0)
        try:
            content = frame.read(members.limits.file_bytes + 1)
        except InputError:  # the loader's own decoder holds these four bytes too
            content = b""
        members.limits.check_file_size(len(content))
        if place == first and not frame.ended:
            raise InputError("damaged or cut short: its payload cannot be unpacked")
        members.charge(0, len(content))
        frames.append(content if frame.ended else b"")
        place += frame.packed_bytes if frame.ended else len(_FRAME)
    return b"".join(frames)
