"""The rows of label files: plain tables, MalwareBazaar, AVClass, BODMAS and BIG 2015."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from kinsift._util.numbers import parse_cell
from kinsift.errors import InputError
from kinsift.inputs.formats import rows as table_columns
from kinsift.inputs.formats.delimited import HEAD_LINES, column_key, find_header, find_separator, records, split_line
from kinsift.inputs.formats.rows import FAMILY_COLUMNS, LABEL_COLUMNS, family_column
from kinsift.inputs.formats.task import hash_name
from kinsift.inputs.labels.families import is_unlabelled, looks_like_date
from kinsift.samples import Origin

# Each in order of preference.
_HASH_COLUMNS = (*table_columns.HASH_COLUMNS, "sha", "hash")
_NAME_COLUMNS = ("id", "path", "file", *table_columns.FILE_COLUMNS, "sample", "name")
_FAMILY_COLUMNS = (*FAMILY_COLUMNS, "signature", *LABEL_COLUMNS)
_DATE_COLUMNS = (*table_columns.DATE_COLUMNS, "timestamp")
_BODMAS_COLUMNS = {"sha", "timestamp", "family"}
_BIG_2015 = "Ramnit Lollipop Kelihos_ver3 Vundo Simda Tracur Kelihos_ver1 Obfuscator.ACY Gatak"
_AVCLASS_TAG = re.compile(r"[^|,]+\|\d+(,|$)")
_AVCLASS_FAMILY = re.compile(r"\b(?:FAM|UNK):([^|,]+)")
_AVCLASS_CATEGORY = re.compile(r"\b(FAM|UNK|CLASS|BEH|FILE):")

Line = tuple[int, list[str]]  # its number, from 1, and its cells


class Label(NamedTuple):
    keys: tuple[str, ...]  # its cell in each of the file's key columns
    family: str
    date: str | None = None
    group: str | None = None

    def put_on(self, origin: Origin) -> Origin:
        date, group = self.date or origin.date, self.group or origin.group
        return replace(origin, family=self.family, date=date, group=group, folder=None)


@dataclass
class LabelRows:
    labels: list[Label]
    broken: list[str]  # why lines could not be read
    key_columns: tuple[str, ...] = ()  # the surest first
    own_keys: int = 0  # how many of them name a sample wherever it comes from, and not just in a like-named column
    is_bodmas: bool = False


def parse_labels(lines: list[str]) -> LabelRows:
    head = lines[:HEAD_LINES]
    if any(line.count("\0") > 1 for line in head):
        raise InputError("it is not text: save it as CSV")
    separator = find_separator(head)
    start = find_header(head, separator, {*_FAMILY_COLUMNS, *_HASH_COLUMNS, *_NAME_COLUMNS})
    if start is None:
        return LabelRows([], [])
    first = split_line(head[start], separator)
    header = list(map(column_key, first))
    known = {*_FAMILY_COLUMNS, *_HASH_COLUMNS, *_NAME_COLUMNS, *_DATE_COLUMNS}
    has_header = not known.isdisjoint(header) and not any(map(hash_name, header))
    if not has_header:
        hashed = [number for number, line in enumerate(head) if any(map(hash_name, split_line(line, separator)[:2]))]
        if sum(map(bool, header)) != 2 and start not in hashed:
            raise _no_family(header)
        start = hashed[0] if hashed else start
    start += has_header
    found = ((start + number + 1, cells) for number, cells in records(lines[start:], separator, len(header)))
    body = [(number, cells) for number, cells in found if not cells[0].startswith("#")]
    if not has_header:
        return _without_header(body)
    return _with_header(header, [line for line in body if not _repeats(line[1], first)])


def _repeats(cells: list[str], header: list[str]) -> bool:
    return cells[1:] == header[1:] and cells[0].lstrip("\ufeff") == header[0]


def _no_family(header: Sequence[str]) -> InputError:
    return InputError(f"no column is called family or label; its columns are {', '.join(header[:20])}")


def _with_header(header: list[str], body: list[Line]) -> LabelRows:
    width = len(header)
    broken = [f"line {number} has {len(cells)} cells, not {width}" for number, cells in body if any(cells[width:])]
    body = [(number, cells + [""] * (width - len(cells))) for number, cells in body if not any(cells[width:])]

    def column(name: str) -> list[str]:
        position = header.index(name)
        return [cells[position] for _, cells in body]

    def present(names: Iterable[str]) -> list[str]:
        return [name for name in names if name in header]

    hashes, names, dates = present(_HASH_COLUMNS), present(_NAME_COLUMNS), present(_DATE_COLUMNS)[:1]
    taken = {*hashes, *names, *_DATE_COLUMNS, *_FAMILY_COLUMNS, "dup_group"}
    others = [name for name in dict.fromkeys(header) if name and name not in taken]
    family = family_column({name: column(name) for name in present(_FAMILY_COLUMNS)})
    if family is None:  # a pair of columns, such as sha256 and malware, leaves no choice
        if len(others) != 1 or sum(map(bool, header)) != 2 or not _may_be_families(column(others[0])):
            raise _no_family(header)
        family = others.pop()

    names.sort(key=lambda name: all(map(str.isdigit, column(name))))  # each file may number its rows in its own way
    # MalwareBazaar's `file_name` is whatever the sender called the file, so a file goes by its hashes alone.
    own = hashes or names or others[:1] or present([""])
    further = [name for name in names + [name for name in others if _names_rows(column(name))] if name not in own]
    keys, absent = own + further, [""] * len(body)
    families = column(family)
    if {name for name in header if name} == {"id", "class"}:
        families = list(map(_big_2015_family, column("id"), families))
    described = (column(found[0]) if found else absent for found in (dates, present(["dup_group"])))
    key_cells = zip(*map(column, keys), strict=True) if keys else [()] * len(body)
    labels = []
    for (number, _), own_keys, name, date, group in zip(body, key_cells, families, *described, strict=True):
        if keys and not any(own_keys):
            broken.append(f"line {number} names no sample")
        else:
            labels.append(Label(own_keys, name, date or None, group or None))
    return LabelRows(labels, broken, tuple(keys), len(own), set(header) >= _BODMAS_COLUMNS)


def _names_rows(cells: list[str]) -> bool:
    """Whether a column is text that nearly always differs."""
    return len(set(cells)) > 0.9 * len(cells) and all(isinstance(parse_cell(cell), str) for cell in cells[:HEAD_LINES])


def _may_be_families(cells: list[str]) -> bool:
    """Measurements are not, though a few whole numbers may be."""
    names = {cell for cell in cells[:HEAD_LINES] if not is_unlabelled(cell)}
    numbers = [number for number in map(parse_cell, names) if isinstance(number, float)]
    if 2 * len(numbers) <= len(names):
        return True
    return all(number.is_integer() for number in numbers) and 2 * len(names) <= len(cells[:HEAD_LINES])


def _big_2015_family(id: str, family: str) -> str:
    is_big_2015 = re.fullmatch(r"[A-Za-z0-9]{20}", id) and re.fullmatch(r"[1-9]", family)
    return _BIG_2015.split()[int(family) - 1] if is_big_2015 else family


def _without_header(body: list[Line]) -> LabelRows:
    """A sample and its family on each line, perhaps with a date, or what AVClass writes."""
    rows = [[cell for cell in cells if cell] for _, cells in body]
    tags = [",".join(cells[2:]) for cells in rows if len(cells) > 2 and _AVCLASS_TAG.match(cells[2])]
    if tags and not any(map(_AVCLASS_CATEGORY.search, tags)):
        raise InputError(
            "it holds AVClass's tags without their categories, so a family cannot be told from a class such as worm: "
            "run AVClass again with -c for families, or with -p for full tags"
        )
    return LabelRows([_unnamed_label(cells, has_tags=bool(tags)) for cells in rows], [], (), 1)


def _unnamed_label(cells: list[str], *, has_tags: bool) -> Label:
    key, *rest = cells
    if rest and hash_name(rest[0]) and not hash_name(key):
        key, rest[0] = rest[0], key
    if has_tags:  # a count of vendors, then tags by falling count
        named = _AVCLASS_FAMILY.search(",".join(rest))
        return Label((key,), named[1] if named else "")
    date = next(filter(looks_like_date, rest), None) if len(rest) > 1 else None
    return Label((key,), next((cell for cell in rest if cell != date), ""), date)
