"""The built-in table of common tokens. It holds hashes only, and scripts/knowledge rebuilds it."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import find
from kinsift.features.hashing import hash_texts, mix
from kinsift.kinship.token_sets import CHANNEL_SHIFT, PACKAGE_CHANNEL, as_tokens

FOLDER = Path(__file__).with_name("table")
NOT_KNOWN = 0
POPULAR = 1  # in several libraries, or in three unrelated projects; later numbers are named runtimes and libraries


@dataclass(frozen=True)
class Knowledge:
    keys: NDArray[np.uint32]  # sorted; 32 bits mistake about one token in a thousand, which no decision rests on
    components: NDArray[np.uint8]  # for each key
    names: list[str]  # for each component
    runtimes: list[int]  # the components that are runtimes
    version: str  # a digest of the table

    @classmethod
    def read(cls, folder: Path) -> Knowledge:
        keys, components = (np.load(folder / f"{name}.npy", mmap_mode="r") for name in ("keys", "components"))
        about = json.loads((folder / "about.json").read_text("utf-8"))
        return cls(np.asarray(keys), np.asarray(components), about["names"], about["runtimes"], about["version"])

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        np.save(folder / "keys.npy", self.keys)
        np.save(folder / "components.npy", self.components)
        about = {"version": self.version, "names": self.names, "runtimes": self.runtimes}
        (folder / "about.json").write_text(json.dumps(about, indent=1) + "\n", "utf-8")

    @cached_property
    def is_runtime(self) -> NDArray[np.bool_]:
        return np.isin(np.arange(len(self.names)), self.runtimes)

    @cached_property
    def is_library(self) -> NDArray[np.bool_]:
        """For each component, whether it is one named library."""
        return (np.arange(len(self.names)) > POPULAR) & ~self.is_runtime

    def components_of(self, tokens: np.ndarray) -> NDArray[np.uint8]:
        # The table was built from tokens whose hashes had two more bits, so each ending is tried.
        is_package = tokens >> CHANNEL_SHIFT == PACKAGE_CHANNEL
        longer = np.where(is_package, tokens - (PACKAGE_CHANNEL - 14 << CHANNEL_SHIFT), tokens) << 2
        spellings = [tokens, *(longer | ending for ending in range(4))]
        return np.max([self._components_by_key(keys_of(spelling)) for spelling in spellings], axis=0)

    def _components_by_key(self, keys: NDArray[np.uint32]) -> NDArray[np.uint8]:
        order = np.argsort(keys)  # a search for ascending keys stays in the processor's cache
        places = np.empty(len(keys), np.int64)
        places[order] = find(self.keys, keys[order])
        components = np.zeros(len(keys), np.uint8)
        components[places >= 0] = self.components[places[places >= 0]]
        return components


def keys_of(tokens: np.ndarray) -> NDArray[np.uint32]:
    return (mix(tokens) >> np.uint64(32)).astype(np.uint32)


def package_tokens(packages: Sequence[str]) -> np.ndarray:
    return as_tokens(hash_texts(packages), PACKAGE_CHANNEL)


@cache
def built_in() -> Knowledge:
    return Knowledge.read(FOLDER)
