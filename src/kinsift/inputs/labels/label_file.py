"""Label files: plain tables, MalwareBazaar, AVClass, BODMAS and BIG 2015."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from kinsift.errors import InputError
from kinsift.inputs.formats.delimited import HEAD_LINES, column_key, find_header, find_separator, records, split_line
from kinsift.inputs.formats.task import NOT_UTF8, hash_name, open_text
from kinsift.inputs.labels.families import common_spellings, is_unlabelled
from kinsift.inputs.walk import File, printable_name
from kinsift.samples import Origin

# In order of preference. MalwareBazaar's `file_name` is whatever the sender called the file, so hashes come first.
_HASH_COLUMNS = ("sha256", "sha_256", "sha256_hash", "sha", "hash", "sha1", "sha_1", "sha1_hash", "md5", "md5_hash")
_NAME_COLUMNS = ("id", "path", "file", "filename", "file_name", "sample", "name")
_FAMILY_COLUMNS = ("family", "family_name", "malware_family", "signature", "avclass", "label", "class")
_DATE_COLUMNS = ("date", "first_seen", "first_seen_utc", "timestamp", "appeared")
_BIG_2015 = (
    "Ramnit",
    "Lollipop",
    "Kelihos_ver3",
    "Vundo",
    "Simda",
    "Tracur",
    "Kelihos_ver1",
    "Obfuscator.ACY",
    "Gatak",
)


class Label(NamedTuple):
    keys: tuple[str, ...]
    family: str
    date: str | None = None
    group: str | None = None

    def put_on(self, origin: Origin) -> Origin:
        return replace(origin, family=self.family, date=self.date or origin.date, group=self.group or origin.group)


@dataclass
class LabelFile:
    """Remembers what it has matched, so that the rest can be reported."""

    name: str
    rows: list[Label]
    broken: list[str]
    conflicts: list[str] = field(default_factory=list)
    _matched: set[int] = field(default_factory=set)
    _index: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))

    @classmethod
    def read(cls, path: Path) -> LabelFile:
        name = printable_name(path)
        try:
            if not path.is_file():
                raise InputError("there is no such file")
            with open_text(File(name, path, 0)) as text:
                lines = text.readlines()
            broken: list[str] = []
            rows = list(_parse(lines, broken))
            if not rows:
                raise InputError("it holds no labels" + "".join(f" ({line})" for line in broken[:1]))
        except Exception as error:
            raise InputError(f"the label file {name} cannot be used: {error}") from error
        spellings = common_spellings(row.family for row in rows)
        labels = cls(name, [Label(row.keys, spellings[row.family], row.date, row.group) for row in rows], broken)
        for number, row in enumerate(rows):
            for key in row.keys:
                labels._index[_normal(key)].append(number)
        return labels

    def apply(self, origins: Iterable[Origin]) -> list[Origin]:
        """The label file's word replaces that of folders and columns, also where it says nothing."""
        return [self._label(origin) for origin in origins]

    def unmatched(self) -> list[str]:
        return [row.keys[0] for number, row in enumerate(self.rows) if number not in self._matched]

    def _label(self, origin: Origin) -> Origin:
        for keys in _keys_of(origin):
            if numbers := sorted({number for key in keys for number in self._index.get(key, ())}):
                self._matched.update(numbers)
                rows = [self.rows[number] for number in numbers]
                labelled = [row for row in rows if not is_unlabelled(row.family)]
                if len(families := sorted({row.family for row in labelled})) <= 1:
                    return (labelled or rows)[0].put_on(origin)
                self.conflicts.append(f"{origin.id} ({' or '.join(families)})")
                break
        return replace(origin, family=None)


def _normal(key: str) -> str:
    return key.replace("\\", "/").replace("!", "/").removeprefix("./").casefold()


def _keys_of(origin: Origin) -> Iterator[list[str]]:
    """From the surest to the loosest: hashes, the id, ever shorter ends of the path, the file's stem."""
    yield [digest for digest in (origin.sha256, origin.sha1, origin.md5) if digest]
    yield [_normal(origin.id)]
    if origin.row is None:
        parts = _normal(origin.id).split("/")
        yield from (["/".join(parts[start:])] for start in range(1, len(parts)))
        yield [parts[-1].rpartition(".")[0]]
        yield [parts[-1].partition(".")[0]]


def _parse(lines: list[str], broken: list[str]) -> Iterator[Label]:
    head = lines[:HEAD_LINES]
    if any("\0" in line for line in head):
        raise InputError("it is not text: save it as CSV")
    separator = find_separator(head)
    start = find_header(head, separator, _FAMILY_COLUMNS)
    if start is None:
        return
    header = [column_key(cell) for cell in split_line(head[start], separator)]
    has_header = any(name in _FAMILY_COLUMNS for name in header) and not any(map(hash_name, header))
    first_name = split_line(head[start], separator)[0]
    read_row = _Columns(header).read if has_header else _read_unnamed
    if not has_header:
        hashed = [number for number, line in enumerate(head) if any(map(hash_name, split_line(line, separator)[:2]))]
        if sum(map(bool, header)) != 2 and start not in hashed:
            raise InputError(f"no column is called family or label; its columns are {', '.join(header[:20])}")
        start = hashed[0] if hashed else start
    for number, cells in records(lines[start + has_header :], separator, len(header)):
        if cells[0].startswith("#") or (has_header and cells[0].lstrip("\ufeff") == first_name != ""):
            continue
        try:
            label = read_row(cells)
            if "\ufffd" in label.family or "\ufffd" in label.keys[0]:
                raise InputError(NOT_UTF8)
            yield label
        except InputError as error:
            broken.append(f"line {start + has_header + number + 1} {error}")


class _Columns:
    def __init__(self, header: list[str]) -> None:
        def find(names: Iterable[str]) -> list[int]:
            return [header.index(name) for name in names if name in header]

        self.width = len(header)
        self.family = find(_FAMILY_COLUMNS)[0]
        others = [position for position, name in enumerate(header) if name and position != self.family]
        self.keys = find(_HASH_COLUMNS) or find(_NAME_COLUMNS) or others[:1]
        if not self.keys:
            raise InputError("no column names the samples: add one called sha256 or id")
        self.date, self.group = find(_DATE_COLUMNS)[:1], find(["dup_group"])
        self.may_be_big_2015 = {name for name in header if name} == {"id", "class"}

    def read(self, cells: list[str]) -> Label:
        if any(cells[self.width :]):
            raise InputError(f"has {len(cells)} cells, not {self.width}")
        cells = cells + [""] * (self.width - len(cells))
        keys = tuple(cells[position] for position in self.keys if cells[position])
        if not keys:
            raise InputError("names no sample")
        family = cells[self.family]
        if self.may_be_big_2015 and re.fullmatch(r"[A-Za-z0-9]{20}", keys[0]) and re.fullmatch(r"[1-9]", family):
            family = _BIG_2015[int(family) - 1]
        date, group = (cells[found[0]] or None if found else None for found in (self.date, self.group))
        return Label(keys, family, date, group)


def _read_unnamed(cells: list[str]) -> Label:
    """A row of a file without a header, such as AVClass writes."""
    key, family, *rest = [cell for cell in cells if cell] + [""]
    if hash_name(family) and not hash_name(key):
        key, family = family, key
    tags = ",".join(rest)
    if family.isdigit() and "|" in tags:  # tag mode: a count of vendors, then tags by falling count
        named = re.search(r"\b(?:FAM|UNK):([^|,]+)", tags)
        family = named[1] if named else ""
    elif family.isdigit() and hash_name(key) and len(cells) > 2:
        family = ""
    return Label((key,), family)
