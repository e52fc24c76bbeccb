"""A file's text, whatever its encoding and line ends."""

from __future__ import annotations

import codecs
import gzip
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from kinsift.filetypes.identify import is_type
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.walk import File

SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_WINDOWS_1252 = "kinsift-windows-1252"


def _as_windows_1252(error: Any) -> tuple[str, int]:
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_WINDOWS_1252, _as_windows_1252)


def is_spreadsheet(name: str, head: bytes) -> bool:
    return name.lower().endswith(SPREADSHEET_SUFFIXES) and (is_type("zip", head) or is_type("ole", head))


@contextmanager
def open_text(file: File) -> Iterator[TextIO]:
    """UTF-8, 16 or 32, gzipped or not, or a spreadsheet as CSV. Bytes that are not UTF-8 are Windows-1252."""
    with file.open() as raw:
        head = raw.read(8)
        raw.seek(0)
        if is_spreadsheet(file.id, head):
            from kinsift.inputs.formats.spreadsheets import as_csv

            yield as_csv(raw)
            return
        stream: Any = gzip.GzipFile(fileobj=raw) if is_type("gzip", head) else raw
        encoding = json.detect_encoding(stream.read(4))
        stream.seek(0)
        yield io.TextIOWrapper(stream, encoding, _WINDOWS_1252 if encoding.startswith("utf-8") else "replace")


def read_text(file: File, options: ReadOptions) -> str:
    options.limits.check_file_size(file.size)
    with open_text(file) as text:
        return text.read()
