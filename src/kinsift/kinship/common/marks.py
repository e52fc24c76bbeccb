"""What the knowledge of common code says of one program's functions and strings. Each mark is a component's number."""

from __future__ import annotations

import re
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kinsift.kinship.channels.tokenizer import Tokenizer
from kinsift.kinship.common.knowledge import NOT_KNOWN, POPULAR, Part, package_tokens
from kinsift.kinship.common.renamed_classes import class_components
from kinsift.kinship.common.settings import AttributionSettings


class Marks:
    """The component `itself` is taken for unknown, because the program is that library."""

    def __init__(
        self, tokenizer: Tokenizer, part: Part, settings: AttributionSettings, itself: int = NOT_KNOWN
    ) -> None:
        self.tokenizer, self.part, self.settings, self.itself = tokenizer, part, settings, itself
        self.program = tokenizer.program
        self.count = len(self.program.addresses)

    def look_up(self, tokens: np.ndarray) -> NDArray[np.uint16]:
        components = self.part.components_of(tokens)
        components[components == self.itself] = NOT_KNOWN
        return components

    @cached_property
    def provenance(self) -> NDArray[np.uint8]:
        """What the program says of each function."""
        return self.program.provenance if len(self.program.provenance) else np.zeros(self.count, np.uint8)

    @cached_property
    def is_hashed(self) -> NDArray[np.bool_]:
        """Whether a function is long enough to have a hash."""
        _, functions = self.tokenizer.tokens("functions")
        return np.bincount(functions, minlength=self.count) > 0

    @cached_property
    def of_functions(self) -> NDArray[np.uint16]:
        tokens, functions = self.tokenizer.tokens("functions")
        components = np.zeros(self.count, np.uint16)
        components[functions] = self.look_up(tokens)
        return components

    @cached_property
    def of_strings(self) -> NDArray[np.uint16]:
        tokens, _ = self.tokenizer.tokens("strings")
        return self.look_up(tokens)

    @cached_property
    def string_lengths(self) -> NDArray[np.int64]:
        return np.fromiter(map(len, self.program.strings), np.int64, len(self.program.strings))

    @cached_property
    def is_long_string(self) -> NDArray[np.bool_]:
        return self.string_lengths >= self.settings.long_string

    @cached_property
    def of_packages(self) -> NDArray[np.uint16]:
        """For each function, by its namespace or package, or else the nearest one above it that is known."""
        if not self.program.packages:
            return np.zeros(self.count, np.uint16)
        lineages = {package: _lineage(package) for package in set(self.program.packages)}
        names = list({name for lineage in lineages.values() for name in lineage})
        by_name = dict(zip(names, self.look_up(package_tokens(names)).tolist(), strict=True))
        by_package = {
            package: next(filter(None, map(by_name.get, lineage)), NOT_KNOWN) for package, lineage in lineages.items()
        }
        return np.array([by_package[package] for package in self.program.packages], np.uint16)

    @cached_property
    def of_classes(self) -> NDArray[np.uint16]:
        """For each function of a Java or Android program, by the code and text of its whole class."""
        return class_components(self.program, self.look_up).astype(np.uint16)

    @cached_property
    def of_landmarks(self) -> NDArray[np.uint16]:
        """For each function, the named component of its package, class, hash or a long string, in that order."""
        components = np.zeros(self.count, np.uint16)
        users, strings = self.program.string_uses.T
        is_telling = (self.of_strings[strings] > POPULAR) & self.is_long_string[strings]
        components[users[is_telling]] = self.of_strings[strings[is_telling]]
        for surer in (self.of_functions, self.of_classes, self.of_packages):
            components = np.where(surer > POPULAR, surer, components)
        return components

    @cached_property
    def of_neighbourhoods(self) -> NDArray[np.uint16]:
        """For each function, the component of the last landmark up to it."""
        landmarks = np.flatnonzero(self.of_landmarks)
        if not len(landmarks):
            return self.of_landmarks
        latest = landmarks.searchsorted(np.arange(self.count), "right") - 1
        return self.of_landmarks[landmarks[latest.clip(0)]]

    @cached_property
    def is_generator(self) -> NDArray[np.bool_]:
        """For each component, whether its text is copied into the authors' functions."""
        return self.part.is_among(self.settings.inlined)

    @cached_property
    def is_generated(self) -> bool:
        is_generators = self.is_generator[self.of_strings] & self.is_long_string
        return int(is_generators.sum()) >= self.settings.fewest_inlined


def _lineage(package: str) -> list[str]:
    """The package, and those above it."""
    lineage = []
    while package:
        lineage.append(package)
        package = re.sub(r"[./]?[^./]*$", "", package, count=1)
    return lineage
