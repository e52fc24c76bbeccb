"""The record that declares a kind of token."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np

# Hashes, and for each the function, import or string that it came from.
Found: TypeAlias = tuple[np.ndarray, np.ndarray]
View: TypeAlias = Literal["code", "imports", "strings"]


@dataclass(frozen=True)
class ChannelWeight:
    """What a channel counts for. `kinship.matching.similarity` has the formulas."""

    strength: float  # the evidence of two large and equal sets
    floor: float  # the weight of tokens at which two equal sets reach half of that
    is_generic: bool = False  # whether unrelated programs of one style share much of it

    def __post_init__(self) -> None:
        if not 0 < self.strength <= 1 or self.floor <= 0:
            raise ValueError("a channel needs a strength above 0 and at most 1, and a positive floor")


@dataclass(frozen=True)
class ChannelSettings:
    """How a model's tokens of one channel were made."""

    version: int
    most_tokens: int
    finder: dict[str, int]


@dataclass(frozen=True, kw_only=True)
class Channel:
    name: str
    number: int  # tokens hold it, so it is never given to another channel
    version: int = 1  # raise it whenever the same program would give other tokens
    view: View
    source: Literal["function", "import", "string"]
    # Called with the `ProgramParts`, a mask of the wanted sources if `is_selective`, and the settings by name.
    find: Callable[..., Found]
    settings: Mapping[str, int] = field(default_factory=dict)
    weight: ChannelWeight
    most_tokens: int = 384  # of more, a row keeps a sample
    locates: bool = False  # whether such a token can tell one function from another
    is_selective: bool = False  # whether `find` saves work by leaving out the sources that are not wanted
    uses_encoder: bool = False

    def default_settings(self) -> ChannelSettings:
        return ChannelSettings(self.version, self.most_tokens, dict(self.settings))
