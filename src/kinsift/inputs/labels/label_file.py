"""A label file, and which of its rows belongs to a sample."""

from __future__ import annotations

import bz2
import lzma
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

from kinsift.errors import InputError
from kinsift.inputs.formats.text import SPREADSHEET_SUFFIXES, is_spreadsheet, open_text
from kinsift.inputs.labels.families import check_are_families, common_spellings, is_unlabelled
from kinsift.inputs.labels.label_rows import Label, LabelRows, parse_labels
from kinsift.inputs.options import Limits
from kinsift.inputs.walk import File, printable_name
from kinsift.samples import Origin

_TABLE_SUFFIXES = (".csv", ".tsv", ".labels", ".gz", *SPREADSHEET_SUFFIXES)
_WHOLE_WITH_POINT = re.compile(r"^(\d+)\.0+$")


class LabelFile:
    """Remembers what it has matched, so that the rest can be reported."""

    def __init__(self, name: str, parsed: LabelRows, *, by_order: bool = False) -> None:
        spellings = common_spellings(row.family for row in parsed.labels)
        self.name, self.by_order = name, by_order
        self.rows = [Label(keys, spellings[family], date, group) for keys, family, date, group in parsed.labels]
        self.broken, self.key_columns, self.is_bodmas = parsed.broken, parsed.key_columns, parsed.is_bodmas
        self.conflicts: list[str] = []
        self._matched: set[int] = set()
        self._index = self._index_of(range(parsed.own_keys))
        self._column_indexes: dict[str, dict[str, list[int]]] = {}

    @classmethod
    def read(cls, path: Path, *, by_order: bool = False) -> LabelFile:
        name = printable_name(path)
        try:
            if not path.is_file():
                raise InputError("there is no such file")
            with open_text(_unpacked(File(name, path, 0))) as text:
                parsed = parse_labels(text.readlines())
            if not parsed.labels:
                raise InputError("it holds no labels" + "".join(f" ({line})" for line in parsed.broken[:1]))
            if not (parsed.own_keys or by_order):
                raise InputError("no column names the samples: add one called sha256 or id, or give --labels-by-order")
            check_are_families(row.family for row in parsed.labels)
        except Exception as error:  # each decompressor, and the spreadsheet reader, has types of its own
            raise InputError(f"the label file {name} cannot be used: {error}") from error
        return cls(name, parsed, by_order=by_order)

    def apply(self, origins: Iterable[Origin]) -> list[Origin]:
        """The label file's word replaces that of folders and columns, also where it says nothing."""
        return [self._label(origin) for origin in origins]

    def unmatched(self) -> list[str]:
        return [next(filter(None, row.keys)) for number, row in enumerate(self.rows) if number not in self._matched]

    def notes(self) -> list[str]:
        """On the making of the labels."""
        return []

    def _label(self, origin: Origin) -> Origin:
        for numbers in self._candidates(origin):
            if numbers:
                self._matched.update(numbers)
                rows = [self.rows[number] for number in sorted(set(numbers))]
                labelled = [row for row in rows if not is_unlabelled(row.family)]
                if len(families := sorted({row.family for row in labelled})) <= 1:
                    return (labelled or rows)[0].put_on(origin)
                self.conflicts.append(f"{origin.id} ({' or '.join(families)})")
                break
        return replace(origin, family=None)

    def _candidates(self, origin: Origin) -> Iterator[list[int]]:
        """Rows that may be the sample's, from the surest to the loosest. A member may go by what holds it."""
        for each in origin.lineage():
            digests = (each.sha256, each.sha1, each.md5)
            yield [number for digest in digests if digest for number in self._index.get(digest, ())]
            if each.key and each.key[0] in self.key_columns:
                yield self._rows_with(*each.key)
                return
            yield self._index.get(_normal(each.id), [])
        for each in origin.lineage():
            if not each.wrapped:  # every installer holds a setup.exe
                yield from (self._index.get(name, []) for name in _loose_names(each))

    def _rows_with(self, column: str, cell: str) -> list[int]:
        if column not in self._column_indexes:
            self._column_indexes[column] = self._index_of([self.key_columns.index(column)])
        return self._column_indexes[column].get(_normal(cell), [])

    def _index_of(self, positions: Iterable[int]) -> dict[str, list[int]]:
        index = defaultdict(list)
        for position in positions:
            for number, row in enumerate(self.rows):
                if key := row.keys[position]:
                    index[_normal(key)].append(number)
        return index


def _normal(key: str) -> str:
    key = key.replace("\\", "/").replace("!", "/").removeprefix("./").casefold()
    return _WHOLE_WITH_POINT.sub(r"\1", key) if key.endswith("0") else key


def _loose_names(origin: Origin) -> Iterator[str]:
    """Ever shorter ends of the id as a path, and then a file's stem."""
    parts = _normal(origin.id).split("/")
    yield from ("/".join(parts[start:]) for start in range(1, len(parts)))
    if origin.row is None:
        yield parts[-1].rpartition(".")[0]
        yield parts[-1].partition(".")[0]


def _unpacked(file: File) -> File:
    """The table inside a zip, bzip2 or xz file, as downloads come. Any other file is itself."""
    head = file.read(6)
    with file.open() as raw:
        if head.startswith((b"BZh", b"\xfd7zXZ")):
            return _in_memory(Path(file.name).stem, bz2.open(raw) if head.startswith(b"BZh") else lzma.open(raw))
        if not head.startswith(b"PK\x03\x04") or is_spreadsheet(file.id, head):
            return file
        archive = zipfile.ZipFile(raw)
        members = [each.filename for each in archive.infolist() if not each.is_dir()]
        members = [name for name in members if not Path(name).name.startswith(".")]
        tables = [name for name in members if name.lower().endswith(_TABLE_SUFFIXES)] or members
        if len(tables) != 1:
            raise InputError(f"it holds {len(tables)} tables, not one ({', '.join(tables[:5])}): unpack the right one")
        return _in_memory(tables[0], archive.open(tables[0]))


def _in_memory(name: str, stream: IO[bytes] | bz2.BZ2File | lzma.LZMAFile) -> File:
    limits, content = Limits(), bytearray()
    with stream:
        while chunk := stream.read(1 << 24):
            content += chunk
            limits.check_file_size(len(content))
    return File(name, bytes(content), len(content))
