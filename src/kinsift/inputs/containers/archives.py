"""Opening a file that begins as an archive, a disc image, a mail message or a compound file."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from kinsift.errors import InputError
from kinsift.inputs.containers import streams
from kinsift.inputs.containers.file_types import compound_document_type
from kinsift.inputs.containers.members import Members, container_line, hashed, typed
from kinsift.inputs.walk import File
from kinsift.programs.program import UnreadableProgram
from kinsift.samples import Failure

_TITLES = {"iso": "a disc image", "eml": "a mail message", "msi": "a Windows Installer package"}


def _seven_zip(format: str, file: File, members: Members) -> None:
    from kinsift.inputs.containers.seven_zip import open_archive

    open_archive(format, file, members)


def _mail(file: File, members: Members) -> None:
    from kinsift.inputs.containers.wrappers.mail import open_mail

    open_mail(file, members)


_OPENERS: dict[str, Callable[[File, Members], None]] = {
    **{format: partial(_seven_zip, format) for format in ("7z", "cab", "rar", "iso")},
    **{format: partial(streams.open_compressed, format) for format in ("gzip", "bzip2", "xz", "zstd")},
    "tar": streams.open_tar,
    "zlib": streams.open_zlib,
    "cart": streams.open_cart,
    "eml": _mail,
}


def open_by_format(format: str, members: Members) -> None:
    if format == "zip":
        return _open_zip(members)
    if format == "ole":
        return _open_compound(members)
    if format in _TITLES:
        members.holder_line = container_line(members.file, format, _TITLES[format])
    _OPENERS[format](members.file, members)
    _finish_archive(members)


def _finish_archive(members: Members) -> None:
    if members.count:
        return
    if not members.holder_line:
        raise InputError("the archive holds no files")
    origin = replace(members.holder, has_members=False)
    members.report(Failure(origin, f"{_TITLES[str(origin.type)]} that holds no files", "unsupported"))


def _open_zip(members: Members) -> None:
    from kinsift.inputs.containers import zips

    file = members.file
    try:
        with zips.listed(file, members) as archive:
            names = archive.namelist()
            if not (type := zips.closed_type(names)):
                zips.open_zip(file, archive, members)
                return _finish_archive(members)
    except Exception:
        if members.count or not file.id.lower().endswith(".apk"):
            raise
        type, names = "apk", []  # apps bend the format on purpose; their reader is more lenient
    closed = typed(file, type)
    if zips.carries_programs(names):
        members.holder_line = replace(closed, details=replace(hashed(closed), has_members=True))
        with suppress(UnreadableProgram):  # reading its code will meet the same fault
            zips.open_app(file, members)
    if not members.count:
        members.report(closed)


def _open_compound(members: Members) -> None:
    from kinsift.inputs.containers.seven_zip import Archive
    from kinsift.inputs.containers.wrappers.msi import is_msi, open_msi

    with Archive("ole", members.file, members) as archive:
        members.check_count(archive.count)
        entries = archive.entries()
        if not is_msi(entries):
            return members.report(typed(members.file, compound_document_type({entry.name for entry in entries})))
        members.holder_line = container_line(members.file, "msi", _TITLES["msi"])
        open_msi(archive, entries, members)
    if not members.count:
        members.report(members.holder_line)


def add_archived(format: str, file: File, members: Members) -> None:
    """The members of an archive that was carved out of a file count as that file's."""
    from kinsift.inputs.containers import zips

    if format != "zip":
        return _OPENERS[format](file, members)
    with zips.listed(file, members) as archive:
        zips.open_zip(file, archive, members)
