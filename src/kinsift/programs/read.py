"""Hand a program to the reader that the table of file types names."""

from __future__ import annotations

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from kinsift.filetypes.filetype import loaded
from kinsift.filetypes.identify import is_type, layout_of, readable_types
from kinsift.filetypes.layout import DamagedFile
from kinsift.filetypes.zip import ends_as_zip
from kinsift.programs.packers import take_off_packer, with_packer_named
from kinsift.programs.padding.removal import without_padding
from kinsift.programs.program import Program, UnreadableProgram, UnsupportedProgram
from kinsift.programs.unread import unread_marks

# LIEF warns of every number in a damaged file that it has no name for.
warnings.filterwarnings("ignore", r"\d+ is not a valid", RuntimeWarning, r"kinsift\.programs")

_ZIP_READER = "programs.bytecode.zipped:read_zip"


def read_program(data: bytes, *, base_address: int | None = None, name: str = "") -> Program:
    """Read a program of any supported format, or raise `UnreadableProgram` with the reason.

    With `base_address`, bytes in no known format are read as a memory dump taken from that address.
    The file's `name` counts only where text cannot say what language it is in.
    """
    if not data:
        raise UnreadableProgram("empty file")
    data, packer = take_off_packer(data)
    data = without_padding(data)
    refusals = []
    for reader, *arguments in _likely_readers(data, name):
        try:
            with _as_refusal():
                program = loaded(reader)(data, None if packer else base_address, *arguments)
        except UnreadableProgram as refusal:
            refusals.append(refusal)
            if isinstance(refusal, UnsupportedProgram):
                break
        else:
            return replace(with_packer_named(program, data), packer=packer, unread=unread_marks(data))
    raise refusals[0]


def _likely_readers(data: bytes, name: str) -> Iterator[tuple[str, ...]]:
    """Each with its arguments. When one fails, the next gets its turn."""
    if is_type("zip", data):
        yield (_ZIP_READER,)
        return
    types = list(readable_types(data, name))
    yield from ((str(type.reader), *type.arguments) for type in types)
    if not types and ends_as_zip(data):
        yield (_ZIP_READER,)
    # What has sound headers is damaged elsewhere, and a part of its code would pass for all of it.
    if not (types and layout_of(data)):
        yield ("programs.dumps.read:read_unmarked",)


@contextmanager
def _as_refusal() -> Iterator[None]:
    try:
        yield
    except DamagedFile as error:
        raise UnreadableProgram(str(error)) from error
    except (IndexError, OverflowError, struct.error, UnicodeDecodeError) as error:
        # Tables are indexed by whatever the file says; checking each index first would only repeat Python's check.
        raise UnreadableProgram("damaged: a table or header points outside the file") from error
