"""The apps that `bun build --compile` makes (StandaloneModuleGraph). Its records grow from release to release."""

from __future__ import annotations

import re
import struct

from kinsift.filetypes.layout import file_part
from kinsift.filetypes.table import BUN_TRAILER
from kinsift.inputs.containers.members import Members
from kinsift.inputs.walk import File

_SUMMARY = struct.Struct("<QII")  # the size of all before it, and where the modules' records lie in that
_SUMMARY_SIZES = range(16, 68, 4)
_MODULE = struct.Struct("<4I")  # where its name and its content lie
_MODULE_SIZES = range(_MODULE.size, 132, 4)
_ROOT = re.compile(rb"(?:/\$bunfs|B:[/\\]~BUN)[/\\](?:root[/\\])?")


def open_bun(file: File, members: Members) -> None:
    data = file.read()
    with members.only_programs():
        for name, content in _modules(data):
            # The bundle is named after the executable.
            members.add_bytes(
                "main.js" if content.startswith((b"// @bun", b"#!")) and not members.count else name, content
            )


def _modules(data: bytes) -> list[tuple[str, bytes]]:
    trailer = data.rfind(BUN_TRAILER)
    for summary in (trailer - size for size in _SUMMARY_SIZES if trailer >= size):
        size, table, table_size = _SUMMARY.unpack_from(data, summary)
        if table_size and table + table_size <= size <= summary:
            graph = memoryview(data)[summary - size : summary]
            for step in (step for step in _MODULE_SIZES if table_size % step == 0):
                if found := _records(graph, range(table, table + table_size, step)):
                    return found
    return []


def _records(graph: memoryview, places: range) -> list[tuple[str, bytes]]:
    """None of them unless each has a name in Bun's own file system."""
    found, total = [], 0
    for place in places:
        name, name_size, content, size = _MODULE.unpack_from(graph, place)
        if not (root := _ROOT.match(graph, name, name + name_size)) or (total := total + size + name_size) > len(graph):
            return []
        path = bytes(graph[root.end() : name + name_size]).decode(errors="replace")
        found.append((path, bytes(file_part(graph, content, size))))
    return found
