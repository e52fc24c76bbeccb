"""Which of the sources' tokens enter a part of the knowledge, and under whose name."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from relatives import clans
from source_tokens import cached_tokens
from sources import Source

from kinsift.kinship.channels.table import CHANNELS
from kinsift.kinship.common.knowledge import POPULAR, Part
from kinsift.kinship.token_sets import CHANNEL_SHIFT, PACKAGE_CHANNEL

FEWEST_PROJECTS = 3
# Among thousands of projects, three hold a word or a number by chance.
FEWEST_HARVESTED_PROJECTS = 30
# By these a function is told to be a library's, and with the function go its other tokens.
NAMING = [CHANNELS["functions"].number, CHANNELS["strings"].number, PACKAGE_CHANNEL]
# These have too many tokens to keep all of any library's.
PLENTIFUL = [CHANNELS[name].number for name in ("flow steps", "import steps", "function codes")]
OTHER = [channel.number for channel in CHANNELS.values() if channel.number not in NAMING + PLENTIFUL]


@dataclass
class Component:
    role: str
    name: str
    author: str
    is_harvested: bool
    tokens: np.ndarray  # distinct and ascending
    clan: int = 0

    def held(self, channels: Iterable[int]) -> np.ndarray:
        bounds = (self.tokens.searchsorted(np.array([each, each + 1]) << CHANNEL_SHIFT) for each in channels)
        return np.concatenate([self.tokens[start:end] for start, end in bounds])


def assemble(part: str, sources: Iterable[Source], work: Path) -> tuple[Part, dict[str, int]]:
    """The part, and counts of what it holds. Of several claims to a token, the first holds."""
    components = components_of(part, sources, work)
    runtimes, libraries, data, projects = (
        [each for each in components if each.role == role] for role in ("runtime", "library", "data", "project")
    )
    chosen = [each for each in components if not each.is_harvested]
    chosen_libraries = [each for each in libraries if not each.is_harvested]
    chosen_projects = [each for each in projects if not each.is_harvested]
    numbers = {each.name: number for number, each in enumerate(runtimes + libraries, POPULAR + 1)}

    claims = [(each.held(NAMING + OTHER), numbers[each.name]) for each in runtimes]
    claims += [(each.tokens, POPULAR) for each in data]
    claims += [(_held_by(2, chosen_libraries, NAMING + OTHER), POPULAR)]
    claims += [(_held_by(FEWEST_PROJECTS, chosen_projects, OTHER), POPULAR)]
    claims += [(each.held(NAMING + OTHER), numbers[each.name]) for each in chosen_libraries]
    claims += [(_held_by(FEWEST_PROJECTS, components, NAMING), POPULAR)]
    claims += [(each.held(NAMING), numbers[each.name]) for each in libraries if each.is_harvested]
    claims += [(_held_by(FEWEST_HARVESTED_PROJECTS, components, OTHER), POPULAR)]
    claims += [(_held_by(FEWEST_PROJECTS, chosen, PLENTIFUL), POPULAR)]

    tokens, first = np.unique(np.concatenate([claimed for claimed, _ in claims]), return_index=True)
    owners = np.concatenate([np.full(len(claimed), number, np.uint16) for claimed, number in claims])[first]
    built = Part.build(tokens, owners, [each.name for each in runtimes], [each.name for each in libraries])
    roles = Counter(each.role for each in components)
    contents = {"runtimes": roles["runtime"], "libraries": roles["library"], "applications": roles["project"]}
    return built, contents | {"tokens": len(tokens), "popular tokens": int((owners == POPULAR).sum())}


def components_of(part: str, sources: Iterable[Source], work: Path) -> list[Component]:
    """Those that hold any token of the part. A project that is both a library and an application is two."""
    found = defaultdict(list)
    for source in sources:
        if source.part in (None, part):
            with np.load(cached_tokens(source, work)) as parts:
                if part in parts and len(tokens := parts[part]):
                    found[source.role, source.component].append((source, tokens))
    components = []
    for (role, name), read in found.items():
        first_source, _ = read[0]
        tokens = np.unique(np.concatenate([tokens for _, tokens in read]))
        components.append(Component(role, name, first_source.author or name, first_source.is_harvested, tokens))
    strings = [each.held([CHANNELS["strings"].number]) for each in components]
    for component, clan in zip(components, clans([each.author for each in components], strings), strict=True):
        component.clan = int(clan)
    return components


def _held_by(count: int, components: list[Component], channels: list[int]) -> np.ndarray:
    """The tokens that so many unrelated components hold."""
    by_clan = defaultdict(list)
    for component in components:
        by_clan[component.clan].append(component.held(channels))
    held = [np.unique(np.concatenate(tokens)) for tokens in by_clan.values()]
    tokens, holders = np.unique(np.concatenate([np.empty(0, np.int64), *held]), return_counts=True)
    return tokens[holders >= count]
