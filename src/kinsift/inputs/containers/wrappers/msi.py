"""Windows Installer packages."""

from __future__ import annotations

from kinsift.inputs.containers.members import Members
from kinsift.inputs.containers.seven_zip import Archive
from kinsift.inputs.walk import File

# 7-Zip spells a table's name with "!", and the summary's and signature's with "[5]".
_NO_PAYLOAD = ("!", "[", "Icon.")
_HELPER = "Binary."  # custom actions and the pictures of dialogs


def open_msi(file: File, members: Members) -> None:
    with Archive("ole", file, members) as archive:
        entries = archive.entries()
        archive.add([entry for entry in entries if not entry.name.startswith((*_NO_PAYLOAD, _HELPER))])
        with members.only_programs():
            helpers = [entry for entry in entries if entry.name.startswith(_HELPER)]
            archive.add(helpers, is_companion=lambda _: members.count > 0)
