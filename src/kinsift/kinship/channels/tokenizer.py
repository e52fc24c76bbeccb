"""One program's tokens, channel by channel."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from kinsift.kinship.channels.channel import ChannelSettings, Found
from kinsift.kinship.channels.parts import ProgramParts
from kinsift.kinship.channels.table import CHANNELS
from kinsift.kinship.functions.outline import OutlineSettings
from kinsift.kinship.token_sets import as_tokens
from kinsift.programs.program import Program


class Tokenizer(ProgramParts):
    """A channel for which no settings are given has its default ones."""

    def __init__(
        self,
        program: Program,
        channels: Mapping[str, ChannelSettings] | None = None,
        outline_settings: OutlineSettings | None = None,
    ) -> None:
        super().__init__(program, outline_settings)
        self._channels = channels or {}
        self._found: dict[str, Found] = {}

    def tokens(self, name: str, wanted: np.ndarray | None = None) -> Found:
        """A channel's tokens with their repeats, and the function, import or string behind each.

        `wanted` is a mask of the sources whose tokens are needed. A costly channel may leave out the others'.
        """
        channel = CHANNELS[name]
        if channel.is_selective:
            return self._find(name, self._every(channel.source) if wanted is None else wanted)
        if name not in self._found:
            self._found[name] = self._find(name)
        return self._found[name]

    def _find(self, name: str, *wanted: np.ndarray) -> Found:
        channel = CHANNELS[name]
        settings = self._channels[name].finder if name in self._channels else channel.settings
        hashes, sources = channel.find(self, *wanted, **settings)
        return as_tokens(hashes, channel.number), sources.astype(np.int32)

    def _every(self, source: str) -> np.ndarray:
        counts = {"function": len(self.sizes), "import": len(self.program.imports), "string": len(self.program.strings)}
        return np.ones(counts[source], bool)


def every_token(program: Program) -> np.ndarray:
    """The distinct tokens of all channels, common ones too."""
    tokenizer = Tokenizer(program)
    return np.unique(np.concatenate([tokenizer.tokens(name)[0] for name in CHANNELS]))
