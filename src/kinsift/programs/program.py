"""The neutral form that every reader yields."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kinsift.errors import InputError
from kinsift.programs.description import Description

# Raise it whenever the same bytes would give another `Program`: stores and models depend on it.
EXTRACTOR_VERSION = 3

MAX_FUNCTIONS = 2_000_000
MAX_INSTRUCTIONS = 40_000_000
MIN_INSTRUCTIONS = 100
FEWEST_EXPORTS_OF_HOST = 100  # an executable that offers so many functions, as an interpreter does, is also a library


class UnreadableProgram(InputError):
    """The bytes are not a program that can be read. The message is the reason shown to the user."""


class UnsupportedProgram(UnreadableProgram):
    """A sound program of a kind that no reader takes, such as one for another processor."""


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise UnreadableProgram(f"past the limit of {limit:,} {what}")


class Provenance:
    """Whose code a function is."""

    UNTOLD = 0
    OWN = 1
    RUNTIME = 2  # the language's runtime or standard library, or a wrapper's stock code
    LIBRARY = 3  # a third party's


def _no_pairs() -> NDArray[np.int32]:
    return np.empty((0, 2), np.int32)


@dataclass(frozen=True, eq=False)
class Program:
    """Functions, calls, imports and strings, held in columns because a program has up to millions of instructions.

    Function `f` starts at `addresses[f]` and owns the instructions `bounds[f]:bounds[f + 1]`.
    """

    format: str
    architecture: str
    addresses: NDArray[np.uint64]  # ascending, at the file's preferred base
    bounds: NDArray[np.int64]
    opcodes: NDArray[np.uint32]  # per instruction, a hash of its mnemonic
    shapes: NDArray[np.uint32]  # per instruction, a hash of mnemonic, operand kinds and small field offsets
    calls: NDArray[np.int32]  # per call site: (caller, callee)
    import_calls: NDArray[np.int32]  # per call site: (caller, index into imports)
    constants: NDArray[np.int64]  # distinct (function, immediate value that is not an address)
    imports: tuple[str, ...]  # symbol names without their library; "library#ordinal" where there is no name
    strings: tuple[str, ...]  # distinct, without the program's own name, exports, debug path or version resource
    opaque: str | None = None  # why the code says nothing of the family: packed, or too little of it
    string_uses: NDArray[np.int32] = field(default_factory=_no_pairs)  # distinct (function, index into strings)
    exported: NDArray[np.int32] = field(default_factory=lambda: np.empty(0, np.int32))  # a shared library's functions
    # What the program says of itself, with an entry for every function, or else empty.
    provenance: NDArray[np.uint8] = field(default_factory=lambda: np.empty(0, np.uint8))
    names: tuple[str, ...] = ()  # without project, module or namespace; "" where there is none worth matching
    packages: tuple[str, ...] = ()  # namespaces, packages or crates: for telling libraries, never a feature
    classes: NDArray[np.int32] = field(default_factory=lambda: np.empty(0, np.int32))  # numbered, in Java and Android
    variables: NDArray[np.int32] = field(default_factory=_no_pairs)  # a script's (function, hash of a variable's name)
    runtime: str | None = None  # whose code `Provenance.RUNTIME` is, such as "Go"
    packer: str | None = None  # that was taken off before reading, such as "UPX"
    sample_sha256: str | None = None  # in a disassembler's export, of the file that it describes
    description: Description | None = None
    # For every function, about how many instructions were left undecoded as a library's. Empty if none were.
    undecoded: NDArray[np.int32] = field(default_factory=lambda: np.empty(0, np.int32))
    unread: NDArray[np.uint64] = field(default_factory=lambda: np.empty(0, np.uint64))  # marks: see `programs.unread`

    @property
    def full_sizes(self) -> NDArray[np.int64]:
        """The instructions of each function, decoded or not."""
        sizes: NDArray[np.int64] = np.diff(self.bounds)
        return sizes + self.undecoded if len(self.undecoded) else sizes

    def without_strings(self, dropped: ArrayLike) -> Program:
        """`dropped` is a mask over `strings`."""
        kept = ~np.asarray(dropped, bool)
        uses = self.string_uses[kept[self.string_uses[:, 1]]]
        uses[:, 1] = (np.cumsum(kept) - 1)[uses[:, 1]]
        return replace(self, strings=tuple(compress(self.strings, kept.tolist())), string_uses=uses)


class SignOfPacking(str):
    """A reason for being opaque to which the packer's name is added, where that can be found."""

    sign: str

    @classmethod
    def of(cls, sign: str) -> SignOfPacking:
        reason = cls(f"packed: {sign}")
        reason.sign = sign
        return reason


def too_little_code(instructions: int) -> str | None:
    return f"too little code: {instructions} instructions" if instructions < MIN_INSTRUCTIONS else None


def without_code(format: str, architecture: str, reason: str) -> Program:
    """An opaque program of which nothing is worth reading."""
    hashes, sites = np.empty(0, np.uint32), np.empty((0, 2), np.int32)
    addresses, bounds, constants = np.empty(0, np.uint64), np.zeros(1, np.int64), np.empty((0, 2), np.int64)
    return Program(format, architecture, addresses, bounds, hashes, hashes, sites, sites, constants, (), (), reason)
