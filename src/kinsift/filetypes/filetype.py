"""A row of the table of file types."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache, cached_property
from typing import Any, Literal

from kinsift._util.importing import imported
from kinsift.filetypes.layout import Layout

HEAD_BYTES = 4096
LONGEST_HEAD_BYTES = 0xA800  # a disc image's volume descriptors follow 32 KiB of anything
_CONTROLS = re.compile(r"[\0-\x08\x0e-\x19]")


class Role(Enum):
    """Which lines a file gets."""

    PROGRAM = auto()  # a verdict on its own code, and then its members'
    ARCHIVE = auto()  # only its members'
    WRAPPER = auto()  # `container`, and then its members'
    DOCUMENT = auto()  # as a wrapper if it holds anything, or else `unsupported`


@dataclass(frozen=True)
class Clues:
    """What is known of a file before it is parsed."""

    name: str
    head: bytes

    @cached_property
    def text(self) -> str | None:
        """How it begins, if it is text."""
        head = self.head[:HEAD_BYTES]
        text = head.decode("utf-16" if head.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig", "replace")
        return None if _CONTROLS.search(text) else text


@dataclass(frozen=True)
class FileType:
    """Code in the layers above is named as "module:function" within kinsift, and is imported on first use."""

    name: str  # the `type` of a verdict line
    role: Role = Role.DOCUMENT
    title: str = ""  # for messages, such as "a disc image"

    # How it is told. All that is given must hold, so alternatives are rows of their own.
    signature: bytes | None = None  # a pattern for its first bytes
    text: str | None = None  # a pattern for its first words, in any letter case; "" is any text
    suffixes: tuple[str, ...] = ()  # only where the bytes cannot say
    test: str | None = None  # (head) -> bool, where no pattern will do
    head_bytes: int = HEAD_BYTES  # that `signature` and `test` see

    # Or it is told from what lies within a file of a wider type.
    within: Literal["zip", "ole", "executable"] | None = None
    has_members: Callable[[Collection[str]], bool] | None = None  # of a zip or compound file, by their names
    markers: tuple[bytes, ...] = ()  # of four bytes or more: in an executable, any one tells a stub or calls `measure`
    most_code_bytes: int = 3 << 20  # of a stub; a larger program that holds a marker makes or scans wrappers

    # What is done with it.
    reader: str | None = None  # (data, base_address, *arguments) -> Program; within a zip, (archive) -> Program
    arguments: tuple[str, ...] = ()
    opener: str | None = None  # (file, members): adds what it holds to `members`
    data_format: str | None = None  # the `Format` by which it is read as a table or as pictures
    may_carry: bool = True  # without an opener, it is searched for what it may hold
    measure: str | None = None  # (name, data, place of a marker) -> Span or None: carves it out of another file
    layout: Callable[[memoryview], Layout | None] | None = None  # of an executable
    payload_in_sections: bool = False  # of a stub: so its opener gets the file with any packer taken off
    is_program_when_empty: bool = False  # of a stub: without a payload, it is a program like any other
    has_self_extractors: bool = False  # so the members of one that is carved out count as its carrier's

    def matches(self, clues: Clues) -> bool:
        if self.within or (self.suffixes and not clues.name.lower().endswith(self.suffixes)):
            return False
        if self.signature is not None and not self._signature.match(clues.head, 0, self.head_bytes):
            return False
        if self.text is not None and (clues.text is None or not self._first_words.match(clues.text)):
            return False
        return self.test is None or bool(loaded(self.test)(clues.head[: self.head_bytes]))

    @cached_property
    def _signature(self) -> re.Pattern[bytes]:
        return re.compile(self.signature or b"", re.DOTALL)

    @cached_property
    def _first_words(self) -> re.Pattern[str]:
        return re.compile(rf"\s*(?:{self.text})", re.IGNORECASE)


@cache
def loaded(home: str) -> Any:
    """The code that a row names."""
    return imported(home, "kinsift")
