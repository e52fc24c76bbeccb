"""Windows shortcuts ([MS-SHLLINK]). One that gives its target arguments is a command line, and so a script."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from LnkParse3.lnk_file import LnkFile

from kinsift.filetypes.table import COMMAND_LINE
from kinsift.inputs.containers.documents.contents import Content, add_contents
from kinsift.inputs.containers.members import Members
from kinsift.inputs.walk import File


def open_shortcut(file: File, members: Members) -> None:
    members.limits.check_file_size(file.size)
    data = file.read()
    add_contents(_command(data), members, searched=data)


def _command(data: bytes) -> Iterator[Content]:
    with warnings.catch_warnings(action="ignore"):
        shortcut = LnkFile(indata=data)
        # Spaces in front push the arguments out of Explorer's sight.
        if arguments := (shortcut.string_data.command_line_arguments() or "").strip():
            program = re.split(r"[\\/]", _target(shortcut))[-1]
            yield Content(COMMAND_LINE, f"{program} {arguments}".strip().encode(errors="replace"))


def _target(shortcut: Any) -> str:
    """From the first of the four places that may name it."""
    with suppress(Exception):  # the list of shell items is the part that makers get wrong
        if name := list(shortcut.targets)[-1].as_item()["primary_name"]:
            return name
    with suppress(Exception):
        if path := shortcut.info.local_base_path():
            return path
    with suppress(Exception):
        for block in shortcut.extras:
            if block.name() == "ENVIRONMENTAL_VARIABLES_LOCATION_BLOCK":
                return block.target_unicode() or block.target_ansi()
    return shortcut.string_data.relative_path() or ""
