"""The files in a OneNote section ([MS-ONESTORE] 2.6.13, FileDataStoreObject)."""

from __future__ import annotations

import re
import uuid
from collections.abc import Iterator

from kinsift.filetypes.identify import is_type
from kinsift.filetypes.layout import file_part
from kinsift.inputs.containers.documents.contents import Content, add_contents
from kinsift.inputs.containers.members import Members
from kinsift.inputs.walk import File

_STORED_FILE = re.compile(
    re.escape(uuid.UUID("bde316e7-2665-4511-a4c4-8d4d0b7a9eac").bytes_le) + rb"(?P<size>.{8}).{12}", re.DOTALL
)


def open_onenote(file: File, members: Members) -> None:
    members.limits.check_file_size(file.size)
    data = file.read()
    add_contents(_files(data), members, searched=data)


def _files(data: bytes) -> Iterator[Content]:
    """The pictures on its pages are stored in the same way."""
    place = number = 0
    while stored := _STORED_FILE.search(data, place):
        content = bytes(file_part(data, stored.end(), int.from_bytes(stored["size"], "little")))
        place, number = stored.end() + len(content), number + 1
        yield Content(f"file-{number}", content, is_part=is_type("image", content))
