"""The built-in knowledge of common tokens, in parts. It holds hashes only, and scripts/knowledge rebuilds it."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import NDArray

from kinsift.features.hashing import hash_texts
from kinsift.kinship.common.token_table import Layout, TokenTable
from kinsift.kinship.token_sets import PACKAGE_CHANNEL, as_tokens
from kinsift.programs.program import Program

FOLDER = Path(__file__).with_name("table")
PARTS = ("native", "dotnet", "java", "python", "scripts")
NOT_KNOWN = 0
POPULAR = 1  # in several libraries, or in three unrelated projects; later numbers are named runtimes and libraries
_PART_OF_ARCHITECTURE = {"cil": "dotnet", "jvm": "java", "dalvik": "java", "python": "python"}


@dataclass(frozen=True)
class Part:
    """The common tokens of one kind of program, each with the component that holds it."""

    table: TokenTable
    names: list[str]  # for each component; the runtimes follow `POPULAR`, and the libraries them
    runtime_count: int
    version: str  # a digest of the table
    hidden: tuple[int, ...] = ()  # components that are taken for unknown

    @classmethod
    def build(
        cls, tokens: np.ndarray, components: NDArray[np.uint16], runtimes: Sequence[str], libraries: Sequence[str]
    ) -> Part:
        table = TokenTable.build(tokens, components)
        version = xxhash.xxh3_64_hexdigest(table.high.tobytes() + table.low.tobytes())
        return cls(table, ["", "popular code", *runtimes, *libraries], len(runtimes), version)

    @classmethod
    def read(cls, folder: Path) -> Part:
        high, low = (np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in ("high", "low"))
        about = json.loads((folder / "about.json").read_text("utf-8"))
        table = TokenTable(Layout(**about["layout"]), high, low)
        return cls(table, about["names"], about["runtime_count"], about["version"])

    def write(self, folder: Path, contents: dict[str, int]) -> None:
        """`contents` are counts for those who read the file."""
        folder.mkdir(parents=True, exist_ok=True)
        np.save(folder / "high.npy", self.table.high)
        np.save(folder / "low.npy", self.table.low)
        about = {"version": self.version, "contents": contents, "layout": asdict(self.table.layout)}
        names = {"runtime_count": self.runtime_count, "names": self.names}
        (folder / "about.json").write_text(json.dumps(about | names, indent=0) + "\n", "utf-8")

    @cached_property
    def is_library(self) -> NDArray[np.bool_]:
        """For each component, whether it is one named library."""
        return np.arange(len(self.names)) > POPULAR + self.runtime_count

    @cached_property
    def is_runtime(self) -> NDArray[np.bool_]:
        return (np.arange(len(self.names)) > POPULAR) & ~self.is_library

    def is_among(self, names: Iterable[str]) -> NDArray[np.bool_]:
        """For each component, whether it has one of these names."""
        mask = np.zeros(len(self.names), bool)
        mask[[self._numbers[name] for name in names if name in self._numbers]] = True
        return mask

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.names)}

    def components_of(self, tokens: np.ndarray) -> NDArray[np.uint16]:
        components = self.table.numbers_of(tokens, len(self.names))
        if self.hidden:
            components[np.isin(components, self.hidden)] = NOT_KNOWN
        return components


@dataclass(frozen=True)
class Knowledge:
    parts: dict[str, Part]

    @classmethod
    def read(cls, folder: Path) -> Knowledge:
        return cls({name: Part.read(folder / name) for name in PARTS})

    @classmethod
    def empty(cls) -> Knowledge:
        nothing = Part.build(np.empty(0, np.int64), np.empty(0, np.uint16), [], [])
        return cls(dict.fromkeys(PARTS, replace(nothing, hidden=(POPULAR,))))

    @cached_property
    def version(self) -> str:
        return xxhash.xxh3_64_hexdigest(repr([(part.version, part.hidden) for part in self.parts.values()]).encode())

    def part_for(self, program: Program) -> Part:
        return self.parts[part_name(program)]

    def without(self, names: Collection[str]) -> Knowledge:
        """As if these runtimes and libraries had never been met, for measuring how kinsift does on unknown ones."""
        hidden = {name: np.flatnonzero(part.is_among(names)).tolist() for name, part in self.parts.items()}
        return Knowledge(
            {name: replace(part, hidden=(*part.hidden, *hidden[name])) for name, part in self.parts.items()}
        )


def part_name(program: Program) -> str:
    return "scripts" if program.format == "script" else _PART_OF_ARCHITECTURE.get(program.architecture, "native")


def package_tokens(packages: Sequence[str]) -> np.ndarray:
    return as_tokens(hash_texts(packages), PACKAGE_CHANNEL)


@cache
def built_in() -> Knowledge:
    return Knowledge.read(FOLDER)
