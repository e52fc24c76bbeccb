"""Compound files, which are installers, documents or mail according to their streams."""

from __future__ import annotations

from kinsift.filetypes.identify import type_within
from kinsift.inputs.containers.members import Members
from kinsift.inputs.containers.opening import open_as
from kinsift.inputs.containers.seven_zip import Archive
from kinsift.inputs.walk import File


def open_compound(file: File, members: Members) -> None:
    with Archive("ole", file, members) as archive:
        members.check_count(archive.count)
        names = [entry.name for entry in archive.entries()]
    if type := type_within("ole", names):
        open_as(type, members)
