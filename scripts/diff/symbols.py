"""Which functions of two builds are the same one, by their symbols."""

from __future__ import annotations

import re
import subprocess
from collections import Counter
from dataclasses import astuple, dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import lief

SHORTEST = 64  # bytes, of a function that is scored
UNKNOWN_SIZE = 1 << 30
_CLONE = re.compile(r"\.(isra|constprop|lto_priv|localalias|llvm)[.\d]*|\.\d+$")
_RUST_MANGLING = re.compile(r"^_R[A-Z]|17h[0-9a-f]{16}E$")
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}$|\[[0-9a-f]+\]")
_RUST_ARGUMENTS = re.compile(r"(?:(?<=\w)|::)<(?:[^<>]|->)*>|(?<=[ ,&(\[])<[^<>]*>|(?<=[^<]<)<[^<>]*>")
_CYTHON_NUMBER = re.compile(r"\d+")  # a name's length, a count of the functions before it, or Cython's version


class Symbol(NamedTuple):
    """`name` is without what a build adds: types of arguments, Rust's generics, Cython's numbers, GCC's suffixes."""

    name: str = ""
    mangled: str = ""
    size: int = 0


def symbols_of(path: Path) -> dict[int, Symbol]:
    """By address. A part that GCC moved away as cold is no function."""
    with path.open("rb") as file:
        found = {b"\x7fE": _of_elf, b"MZ": _of_pe}.get(file.read(2), _of_macho)(path)
    found = sorted((_CLONE.sub("", name), place, size) for name, place, size in found if place and ".cold" not in name)
    listed = "".join(f"{name.partition('.part')[0]}\n" for name, _, _ in found)
    demangled = subprocess.run(["c++filt", "-p"], input=listed, capture_output=True, text=True, check=True).stdout
    named = zip(map(_lasting, demangled.splitlines(), listed.splitlines()), found, strict=True)
    return {address: Symbol(name, mangled, size) for name, (mangled, address, size) in reversed(list(named))}


def _of_elf(path: Path) -> list[tuple[str, int, int]]:
    config = lief.ELF.ParserConfig()
    config.parse_relocations = config.parse_dyn_symbols = config.parse_overlay = False
    binary = lief.ELF.parse(path, config)
    mask = ~1 if binary.header.machine_type == lief.ELF.ARCH.ARM else ~0
    return [(each.name, each.value & mask, each.size) for each in binary.symtab_symbols if each.is_function]


def _of_macho(path: Path) -> list[tuple[str, int, int]]:
    """A function reaches to the next symbol."""
    binary = lief.parse(path)
    names = {each.value: each.name[1:] for each in binary.symbols if each.numberof_sections == 1}
    return [(names[start], start, end - start) for start, end in pairwise(sorted(names))]


def _of_pe(path: Path) -> list[tuple[str, int, int]]:
    """Only the exports have names, and none has a size."""
    binary = lief.parse(path)
    return [(each.name, binary.imagebase + each.address, UNKNOWN_SIZE) for each in binary.exported_functions]


def names_exports_only(symbols: dict[int, Symbol]) -> bool:
    return all(symbol.size == UNKNOWN_SIZE for symbol in symbols.values())


def _lasting(name: str, mangled: str) -> str:
    if _RUST_MANGLING.search(mangled):
        return _rust_path(_RUST_HASH.sub("", name))
    return _CYTHON_NUMBER.sub("", name) if "__pyx_" in name.lower() else name


def _rust_path(name: str) -> str:
    """Rust has two manglings, of which only the newer gives generic arguments and numbers its closures."""
    while (shorter := _RUST_ARGUMENTS.sub("", name)) != name:
        name = shorter
    return re.sub(r"[<>{}]|#\d+", "", name).replace("::drop_glue", "::drop_in_place")


def true_pairs(old: dict[int, Symbol], new: dict[int, Symbol]) -> dict[int, int]:
    """The addresses of each name that both builds have once. Overloads are told apart by their mangled names."""
    pairs: dict[int, int] = {}
    for form in ("name", "mangled"):
        old_addresses, new_addresses = _by_sole_name(old, form), _by_sole_name(new, form)
        names = old_addresses.keys() & new_addresses.keys()
        # Cython numbers its generators anew in each release.
        pairs |= {old_addresses[name]: new_addresses[name] for name in names if form == "name" or "__pyx_" not in name}
    return pairs


def _by_sole_name(symbols: dict[int, Symbol], form: str) -> dict[str, int]:
    counts = Counter(getattr(symbol, form) for symbol in symbols.values())
    return {getattr(each, form): address for address, each in symbols.items() if counts[getattr(each, form)] == 1}


@dataclass(frozen=True)
class Score:
    right: int = 0
    wrong: int = 0
    wanted: int = 0
    renamed: int = 0  # of the wrong: both names are missing from the other build, as after a renaming

    def __add__(self, other: Score) -> Score:
        return Score(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    @property
    def precision(self) -> float:
        return self.right / max(self.right + self.wrong, 1)

    @property
    def recall(self) -> float:
        return self.right / max(self.wanted, 1)

    @property
    def errors(self) -> int:
        """Wrong pairs and missed ones."""
        return self.wrong + self.wanted - self.right


def score(
    pairs: dict[int, int], old: dict[int, Symbol], new: dict[int, Symbol], among: set[int] | None = None
) -> Score:
    """A true pair is wanted if both its functions are long enough, and the old one is `among` these addresses.

    A pair with a long function is wrong if the names differ or the truth is another. It counts neither way if the
    symbols cannot tell, as with two instances of one generic function.
    """
    truth = true_pairs(old, new)
    long = [first for first, second in truth.items() if min(old[first].size, new[second].size) >= SHORTEST]
    wanted = [first for first in long if among is None or first in among]
    old_names, new_names = ({symbol.name for symbol in side.values()} for side in (old, new))
    taken, wrong, renamed = set(truth.values()), 0, 0
    if names_exports_only(new):
        named = {first: second for first, second in pairs.items() if first in truth or second in new}
        pairs = {first: second for first, second in named.items() if old.get(first, Symbol()).size >= SHORTEST}
    for first, second in pairs.items():
        one, other = old.get(first, Symbol()), new.get(second, Symbol())
        is_refuted = one.name != other.name or first in truth or second in taken
        if truth.get(first) != second and is_refuted and max(one.size, other.size) >= SHORTEST:
            wrong += 1
            renamed += bool(one.name and other.name) and one.name not in new_names and other.name not in old_names
    return Score(sum(pairs.get(first) == truth[first] for first in wanted), wrong, len(wanted), renamed)
