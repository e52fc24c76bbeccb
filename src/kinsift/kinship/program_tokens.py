"""A program as a set of tokens: pieces of its own code, imports and strings, without what is common."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import xxhash
from scipy import sparse

from kinsift import __version__
from kinsift._util.fields import learned
from kinsift.errors import InputError, ModelError, SettingError
from kinsift.features.featurizer import Featurizer
from kinsift.features.hashing import mix
from kinsift.kinship.channels.channel import ChannelSettings
from kinsift.kinship.channels.table import CHANNELS
from kinsift.kinship.channels.tokenizer import Tokenizer
from kinsift.kinship.common.attribution import Attribution
from kinsift.kinship.common.knowledge import built_in
from kinsift.kinship.common.settings import AttributionSettings
from kinsift.kinship.common.sifting import are_common
from kinsift.kinship.functions.encoder import encoder_version
from kinsift.kinship.functions.outline import OutlineSettings
from kinsift.kinship.standing import function_standings, string_standings
from kinsift.kinship.token_sets import (
    CHANNEL_SHIFT,
    FUNCTION_CHANNEL,
    IDENTITY_CHANNEL,
    NO_FUNCTION,
    UNREAD_CHANNEL,
    TokenSet,
    as_rows,
    as_tokens,
    halved,
    token_values,
    with_entries,
)
from kinsift.openset.recognizer import Vectors
from kinsift.programs.program import Program

VIEWS = ("code", "imports", "strings")
_NEVER_COMMON = [CHANNELS["imports"].number, UNREAD_CHANNEL, IDENTITY_CHANNEL]
_LOCATING = [channel.number for channel in CHANNELS.values() if channel.locates]
_MOST_UNREAD_MARKS = 64
_OF_STRINGS = [channel.number for channel in CHANNELS.values() if channel.source == "string"]


class Occurrences(NamedTuple):
    """Own tokens with their repeats."""

    tokens: np.ndarray
    sources: np.ndarray  # the function, import or string behind each, as its channel says
    functions: np.ndarray  # a function that holds or uses it, or -1
    halvings: np.ndarray  # of its channel, if that is too large to keep whole


class Condensed(NamedTuple):
    """All that training or a verdict needs of a program, in a small part of its memory."""

    tokens: np.ndarray
    values: np.ndarray
    landmarks: np.ndarray
    addresses: np.ndarray
    opaque: str | None
    is_stock: bool = False


def _default_channels() -> dict[str, ChannelSettings]:
    return {name: channel.default_settings() for name, channel in CHANNELS.items()}


@dataclass
class ProgramTokens(Featurizer):
    """One sparse row per program, laid out as `kinship.token_sets` describes."""

    views: tuple[str, ...] = VIEWS
    channels: dict[str, ChannelSettings] = field(default_factory=_default_channels)
    outline: OutlineSettings = field(default_factory=OutlineSettings)
    fewest_own_tokens: int = 10  # with fewer, a program has next to no code of its own
    attribution: AttributionSettings = field(default_factory=AttributionSettings)
    knowledge: str = learned(lambda: built_in().version)  # of the table that the model's rows were sifted with
    encoder: str = learned(encoder_version)

    def __post_init__(self) -> None:
        asked = self.views.split(",") if isinstance(self.views, str) else self.views
        if not asked or not set(asked) <= set(VIEWS):
            raise SettingError(f"views must be among {', '.join(VIEWS)}, not {','.join(asked)!r}")
        self.views = tuple(view for view in VIEWS if view in asked)

    @property
    def chosen_views(self) -> tuple[str, ...]:
        return self.views

    @property
    def is_outdated(self) -> bool:
        return self.knowledge != built_in().version or self._lasting_channels() != self.channels

    def updated(self) -> Self:
        return replace(self, channels=self._lasting_channels())

    def _lasting_channels(self) -> dict[str, ChannelSettings]:
        """Those whose tokens this release still makes in the same way. The others' could never match again."""
        lasting = {}
        for name, settings in self.channels.items():
            if name not in CHANNELS or settings.version > CHANNELS[name].version:
                raise ModelError(f"the model's channel {name!r} is newer than this kinsift reads: upgrade it")
            has_other_encoder = CHANNELS[name].uses_encoder and self.encoder != encoder_version()
            if settings.version == CHANNELS[name].version and not has_other_encoder:
                lasting[name] = settings
        return lasting

    @property
    def comparable_as(self) -> str:
        """A channel that only one of two rows holds is left out of their comparison, so a new one changes nothing."""
        revised = [f"{name} {settings.version}" for name, settings in self.channels.items() if settings.version > 1]
        return ",".join([*self.views, *revised])

    def lacks_own_code(self, x: Vectors) -> np.ndarray:
        x = sparse.csr_array(x)
        is_evidence = ~np.isin(x.indices >> CHANNEL_SHIFT, _NEVER_COMMON)
        looks_at_code = self.views != ("imports",)
        return looks_at_code & (np.diff(with_entries(x, is_evidence).indptr) < self.fewest_own_tokens)

    def sifted(self, x: Vectors) -> sparse.csr_array:
        """Rows that an earlier release made, without what is now known to be common."""
        x = sparse.csr_array(x)
        channels = x.indices >> CHANNEL_SHIFT
        is_kept = ~are_common(x, built_in(), self.attribution.library_itself)
        is_kept |= np.isin(channels, _NEVER_COMMON)
        is_kept &= np.isin(
            channels, [*(CHANNELS[name].number for name in self.channels), UNREAD_CHANNEL, IDENTITY_CHANNEL]
        )
        return with_entries(x, is_kept)

    def transform(self, samples: Sequence[Program | Condensed]) -> sparse.csr_array:
        if not len(samples):
            raise InputError("there are no programs")
        rows = [each[:2] if isinstance(each, Condensed) else self.row(*self._read(each)) for each in samples]
        return as_rows([tokens for tokens, _ in rows], [values for _, values in rows])

    def landmarks(self, samples: Sequence[Program | Condensed]) -> sparse.csr_array:
        """Per program, the address of each token that points to one function: all that a model keeps of its layout."""
        condensed = list(map(self.condense, samples))
        return as_rows([each.landmarks for each in condensed], [each.addresses for each in condensed])

    @property
    def condense(self) -> TokenCondenser:
        return TokenCondenser(self)

    def condensed(self, sample: Program) -> Condensed:
        attribution, found = self._read(sample)
        locating = np.isin(found.tokens >> CHANNEL_SHIFT, _LOCATING)
        functions = found.sources[locating]
        marks, first, inverse = np.unique(found.tokens[locating], return_index=True, return_inverse=True)
        elsewhere = np.bincount(inverse, functions != functions[first][inverse], len(marks)) > 0
        # Of several identical functions, any one will do.
        kept = ~elsewhere | (marks >> CHANNEL_SHIFT == FUNCTION_CHANNEL)
        addresses = sample.addresses[functions[first[kept]]]
        return Condensed(*self.row(attribution, found), marks[kept], addresses, sample.opaque, attribution.is_stock)

    def attribute(self, program: Program) -> Attribution:
        tokenizer = Tokenizer(program, self.channels, self.outline)
        return Attribution(tokenizer, built_in(), self.attribution)

    def occurrences(self, attribution: Attribution) -> Occurrences:
        program, own = attribution.program, attribution.own_functions
        users = {
            "function": np.arange(len(own)),
            "import": _first_users(program.import_calls, own, len(program.imports)),
            "string": _first_users(program.string_uses, own, len(program.strings)),
        }
        parts = []
        for name, settings in self.channels.items():
            if CHANNELS[name].view in self.views:
                tokens, sources = attribution.own_tokens(name)
                kept, halvings = halved(tokens, settings.most_tokens)
                tokens, sources = tokens[kept], sources[kept]
                parts.append((tokens, sources, users[CHANNELS[name].source][sources], np.full(len(tokens), halvings)))
        return Occurrences(*map(np.concatenate, zip(*parts, strict=True)))

    def _read(self, program: Program) -> tuple[Attribution, Occurrences]:
        attribution = self.attribute(program)
        return attribution, self.occurrences(attribution)

    def row(self, attribution: Attribution, found: Occurrences) -> tuple[np.ndarray, np.ndarray]:
        """Each token once, in order, with the function in which it first occurs."""
        tokens, first, counts = np.unique(found.tokens, return_index=True, return_counts=True)
        functions, channels = found.functions[first], tokens >> CHANNEL_SHIFT
        notes = np.append(function_standings(attribution.program, attribution.own_functions), 0)[functions]
        is_loose_text = (functions < 0) & np.isin(channels, _OF_STRINGS)
        notes[is_loose_text] = string_standings(found.sources[first[is_loose_text]])
        is_function = channels == FUNCTION_CHANNEL
        digests = _callee_digests(attribution.tokenizer)[functions[is_function]]
        notes[is_function] = digests * (counts[is_function] == 1)  # copies of one function may call different ones
        unread = _unread(attribution.program)
        values = [
            token_values(functions, notes, found.halvings[first]),
            unread.values,
            np.array([NO_FUNCTION], np.uint32),
        ]
        return np.concatenate([tokens, unread.tokens, _identity(attribution.tokenizer)]), np.concatenate(values)


@dataclass(frozen=True)
class TokenCondenser:
    """The `inputs.extracted.Condenser` of one featurizer."""

    featurizer: ProgramTokens

    def __call__(self, sample: Program | Condensed) -> Condensed:
        return sample if isinstance(sample, Condensed) else self.featurizer.condensed(sample)

    def restored(self, fields: dict[str, Any]) -> Condensed:
        return Condensed(**fields)

    def fingerprint(self) -> str:
        """Goodware and the model's samples are no part of it: they count only when tokens are weighed."""
        makers = self.featurizer, built_in().version, encoder_version(), _code_version()
        return xxhash.xxh3_64_hexdigest(repr(makers).encode())


@cache
def _code_version() -> str:
    """The source counts too, so that a change between two releases cannot meet tokens from before it."""
    digest = xxhash.xxh3_64(__version__.encode())
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def tokens_featurizer(featurizer: Featurizer | None = None) -> ProgramTokens:
    """What tells a program's own code: the model's featurizer if it does, and otherwise the default one."""
    return featurizer if isinstance(featurizer, ProgramTokens) else ProgramTokens()


def _first_users(uses: np.ndarray, own: np.ndarray, count: int) -> np.ndarray:
    """For each import or string, the first own function among the (function, item) rows, or -1."""
    users = np.full(count, len(own))
    functions, items = uses[own[uses[:, 0]]].T
    np.minimum.at(users, items, functions)
    return np.where(users < len(own), users, -1)


def _callee_digests(tokenizer: Tokenizer) -> np.ndarray:
    """For each function, 1 to 255 by the code of those that it calls, or 0 if it calls none."""
    callers, callees = tokenizer.call_edges
    sums = np.zeros(len(tokenizer.sizes), np.uint64)
    np.add.at(sums, callers, mix(tokenizer.function_hashes[callees]))
    return np.where(sums > 0, sums % np.uint64(255) + np.uint64(1), 0).astype(np.int64)


def _unread(program: Program) -> TokenSet:
    tokens = np.unique(as_tokens(mix(program.unread), UNREAD_CHANNEL))
    kept, halvings = halved(tokens, _MOST_UNREAD_MARKS)
    return TokenSet(tokens[kept], token_values(np.full(np.count_nonzero(kept), -1), halvings=halvings))


def _identity(tokenizer: Tokenizer) -> np.ndarray:
    """Tells apart programs that have the same own tokens, such as none."""
    program = tokenizer.program
    digest = xxhash.xxh3_64(tokenizer.function_hashes.tobytes() + program.constants.tobytes())
    digest.update("\0".join(program.strings + program.imports).encode("utf-8", "surrogatepass"))
    return as_tokens(np.array([digest.intdigest()], np.uint64), IDENTITY_CHANNEL)
