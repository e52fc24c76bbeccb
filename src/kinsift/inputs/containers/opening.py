"""Opening a file as its row in the table of types says."""

from __future__ import annotations

from dataclasses import replace

from kinsift.errors import InputError
from kinsift.filetypes.filetype import FileType, Role, loaded
from kinsift.inputs.containers.members import Members, container_line, hashed, typed
from kinsift.inputs.unsupported import unsupported
from kinsift.inputs.walk import File
from kinsift.samples import Failure


def open_as(type: FileType, members: Members) -> None:
    """The opener of a zip or compound file calls this again, with the type that its members' names tell."""
    file = members.file = typed(members.file, type.name)
    if type.opener is None or (type.data_format and members.is_table):
        return members.finish(file)
    if type.role is Role.PROGRAM:
        members.holder_line = replace(file, details=replace(hashed(file), has_members=True))
    elif type.role is not Role.ARCHIVE:
        members.holder_line = container_line(file, type.name, type.title)
    loaded(type.opener)(file, members)
    members.add_split_archives()
    if not members.count:
        members.finish(_line_without_members(type, members))


def _line_without_members(type: FileType, members: Members) -> File | Failure:
    if members.holder_line is None:
        raise InputError("the archive holds no files")
    if type.role is Role.WRAPPER:
        return members.holder_line
    alone = replace(members.holder, has_members=False)
    if type.role is Role.PROGRAM or type.data_format:  # a workbook without macros may be a table
        return replace(members.file, details=alone)
    return unsupported(alone)
