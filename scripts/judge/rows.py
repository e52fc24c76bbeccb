"""Every real and derived program as a row of tokens, with the knowledge of common code and without it."""

from __future__ import annotations

import pickle
import zlib
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from fetch import Build
from linking import linked, untold
from reading import Read, chosen_files, read
from variants import (
    configured,
    dumped,
    early_release,
    edited,
    overhauled,
    rewritten,
    shrunk,
    topmost,
    with_encrypted_strings,
)

from kinsift.kinship.channels.tokenizer import Tokenizer
from kinsift.kinship.common.attribution import Attribution
from kinsift.kinship.common.knowledge import Knowledge
from kinsift.kinship.program_tokens import ProgramTokens
from kinsift.kinship.token_sets import TokenSet, functions_of
from kinsift.programs.program import Program

C_LIBRARIES = ("libc6", "musl")
APPS_ON_A_LIBRARY = 7
APPS_ON_A_C_LIBRARY = 60
SMALL_APPS, TEMPLATES, APPS_IN_A_TEMPLATE = 250, 30, 5
FEWEST_TOKENS_OF_GROWN = 1500
BYTECODE_LIBRARIES = 10  # of the families in Java and in Python, those that the others link
BYTECODE = ("java", "python")
_FEATURIZER = ProgramTokens()


class Row(NamedTuple):
    family: str
    base: str  # what it shares with strangers: a runtime, a generator, a linked library, or "c" for nothing much
    kind: str  # "real", or how it was derived
    platform: str
    is_blind: bool  # whether the knowledge and the program's own account of its code were hidden
    tokens: TokenSet


def tokens_of(program: Program, *, is_blind: bool) -> TokenSet:
    if is_blind:
        tokenizer = Tokenizer(untold(program), _FEATURIZER.channels, _FEATURIZER.outline)
        attribution = Attribution(tokenizer, Knowledge.empty(), _FEATURIZER.attribution)
    else:
        attribution = _FEATURIZER.attribute(program)
    return TokenSet(*_FEATURIZER.row(attribution, _FEATURIZER.occurrences(attribution)))


def _early_releases(rows: list[Row]) -> Iterator[Row]:
    """Of large programs whose runtime is set aside, so that what remains of them is still their own."""
    rng = np.random.default_rng(0)
    for row in rows:
        is_large = len(row.tokens.tokens) >= FEWEST_TOKENS_OF_GROWN and functions_of(row.tokens.values).max() > 100
        is_all_own = not row.is_blind and row.base in ("c", "rust", "go", "dotnet", *BYTECODE)
        if row.kind == "real" and is_large and is_all_own and rng.random() < 0.4:
            yield row._replace(kind="early", tokens=early_release(row.tokens, rng))


class Corpus:
    def __init__(self, work: Path) -> None:
        self.work, self.files = work, chosen_files(work)
        self.builds: dict[str, list[Build]] = defaultdict(list)
        for build in sorted(self.files):
            self.builds[build.family].append(build)

    def of_family(self, family: str) -> dict[str, Read]:
        """By platform."""
        found = {build.platform: read(build, self.files[build], self.work) for build in self.builds[family]}
        return {platform: each for platform, each in found.items() if each}

    def families_on(self, base: str) -> list[str]:
        families = [family for family, builds in self.builds.items() if builds[0].base == base]
        return sorted(families, key=lambda family: zlib.crc32(family.encode()))

    def rows(self) -> list[Row]:
        """Each part is kept in WORK/rows, which is to be deleted when tokens or the knowledge change."""
        parts = {f"family {family}": (self._of_family, family) for family in self.builds}
        parts |= {f"on {library}": (self._on_library, library) for library in self._libraries()}
        parts |= {f"rewritten {family}": (self._rewritten, family) for family in self._small_apps()}
        parts |= {f"in {family}": (self._in_template, family) for family in self._debian_c_apps()[-TEMPLATES:]}
        rows = []
        for name, (make, argument) in parts.items():
            path = self.work / "rows" / name
            if not path.exists():
                path.parent.mkdir(exist_ok=True)
                made = list(make(argument, np.random.default_rng(zlib.crc32(name.encode()))))
                path.write_bytes(pickle.dumps(made))
            rows += pickle.loads(path.read_bytes())
        return rows + list(_early_releases(rows))

    def _libraries(self) -> list[str]:
        return self.families_on("library") + [
            each for base in BYTECODE for each in self.families_on(base)[:BYTECODE_LIBRARIES]
        ]

    def _of_family(self, family: str, rng: np.random.Generator) -> Iterator[Row]:
        base = self.builds[family][0].base
        base = family if base == "library" else base
        programs = {platform: each.program for platform, each in self.of_family(family).items()}
        # The libraries of a Go program are not even decoded, so it cannot be read blind.
        blindness = {"go": [False], "c": [False, True][: rng.integers(1, 3)]}.get(base, [False, True])
        if base == family:
            blindness = [True]
        for is_blind in blindness if programs else ():
            for platform, program in programs.items():
                yield Row(family, base, "real", platform, is_blind, tokens_of(program, is_blind=is_blind))
            platform = rng.choice(list(programs))
            program = programs[platform]
            derived = {"edited": edited(program, rng, may_lose_module=base in ("c", "vala", "dotnet", *BYTECODE))}
            if program.description is not None and base != "go" and rng.random() < 0.4:
                derived["dumped"] = dumped(program, rng)
            if base in ("c", "dotnet", *BYTECODE) and rng.random() < 0.15:
                derived["encrypted"] = with_encrypted_strings(program, rng)
            if rng.random() < 0.2:
                derived["configured"] = configured(program, rng)
            for kind, program in derived.items():
                yield Row(family, base, kind, platform, is_blind, tokens_of(program, is_blind=is_blind))

    def _on_library(self, name: str, rng: np.random.Generator) -> Iterator[Row]:
        """Some apps in each release, each with that release's library and with another's."""
        library, is_c_library = self.of_family(name), name in C_LIBRARIES
        base = self.builds[name][0].base
        apps = self.families_on(base)[BYTECODE_LIBRARIES:] if base in BYTECODE else self._debian_c_apps()
        # The same apps take each C library, since static builds of one program may differ in it.
        apps = apps[:APPS_ON_A_C_LIBRARY] if is_c_library else rng.choice(apps, APPS_ON_A_LIBRARY, replace=False)
        # Calls through pointers are not seen, so a whole library may seem not to be called at all.
        is_whole = rng.random() < 0.5
        style = {
            "app_first": rng.random() < 0.6,
            "is_whole": is_whole,
            "is_adopted": not is_whole or rng.random() < 0.5,
        }
        if is_c_library:
            style = {"app_first": True, "is_whole": False}
        elif rng.random() < 0.5:
            library = {platform: overhauled(each, rng) for platform, each in library.items()}
        for family in map(str, apps):
            is_blind, is_tiny = rng.random() < 0.85, base not in BYTECODE and rng.random() < 0.2
            builds = {
                platform: each.program for platform, each in self.of_family(family).items() if platform in library
            }
            if is_tiny and builds:
                tiny = shrunk(
                    builds[max(builds, key=lambda platform: platform.endswith("amd64"))], 2 ** rng.integers(5)
                )
                family, builds = f"{family} cut down", {each: tiny for each in builds if each.endswith("amd64")}
            for platform, app in builds.items():
                versions = [each for each in library if each.split("/")[1] == platform.split("/")[1]]
                programs = [linked(app, library[platform], **style)]
                if rng.random() < 0.6:
                    release = edited(app, rng, may_lose_module=True)
                    programs.append(linked(release, library[rng.choice(versions)], **style))
                if base not in BYTECODE and rng.random() < 0.1:
                    programs.append(dumped(programs[0], rng))
                for program in programs:
                    kind = "tiny" if is_tiny else "linked"
                    yield Row(family, name, kind, platform, is_blind, tokens_of(program, is_blind=is_blind))

    def _rewritten(self, family: str, rng: np.random.Generator) -> Iterator[Row]:
        for platform, build in self.of_family(family).items():
            is_blind = rng.random() < 0.5
            tokens = tokens_of(rewritten(build.program, rng), is_blind=is_blind)
            yield Row(family, "c", "rewritten", platform, is_blind, tokens)

    def _in_template(self, name: str, rng: np.random.Generator) -> Iterator[Row]:
        """Small apps under one shared start, as a framework or a generator gives them. It is another program's top."""
        count, has_text, is_blind = 2 ** rng.integers(6), rng.random() < 0.5, rng.random() < 0.5
        starts = {platform: shrunk(build.program, count) for platform, build in self.of_family(name).items()}
        for family in map(str, rng.choice([each for each in self._small_apps() if each != name], APPS_IN_A_TEMPLATE)):
            for platform, build in self.of_family(family).items():
                if (start := starts.get(platform)) and any(start.imports):
                    start = start.without_strings(np.full(len(start.strings), not has_text))
                    app = Read(build.program, {max(start.imports): topmost(build.program)})
                    program = linked(start, app, app_first=True, is_whole=True)
                    yield Row(
                        family,
                        f"start of {name}",
                        "templated",
                        platform,
                        is_blind,
                        tokens_of(program, is_blind=is_blind),
                    )

    @cache  # noqa: B019
    def _small_apps(self) -> list[str]:
        families = self._debian_c_apps()[:-TEMPLATES]
        return sorted(families, key=lambda family: self.files[self.builds[family][0]].stat().st_size)[:SMALL_APPS]

    @cache  # noqa: B019 - there is one corpus in a run
    def _debian_c_apps(self) -> list[str]:
        return [family for family in self.families_on("c") if "==" not in self.builds[family][0].package]
