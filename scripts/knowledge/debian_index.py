"""What a Debian suite's index says of its packages."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from registries import Package, apt_options

_FIELD = re.compile(r"^(Package|Source|Version|Section|Homepage|Size|SHA256|Depends|Provides): (.*)$", re.MULTILINE)
_NAME = re.compile(r"(?:^|[,|] )([^ ,:]+)")
# On these sites the author is the first folder, or the host's first word. Elsewhere it is the whole domain.
_FORGE = re.compile(r"git(hub|lab)\.|bitbucket|codeberg|sr\.ht|salsa\.")
_DIRECTORY = re.compile(
    r"sourceforge|sf\.net|gnu\.org|cpan|pypi|hackage|launchpad|debian\.org|google|\.io$|readthedocs"
)


@dataclass(frozen=True)
class Entry:
    package: Package
    source: str
    section: str
    homepage: str
    size: int
    depends: tuple[str, ...]
    provides: tuple[str, ...]

    @property
    def author(self) -> str:
        """Equal for one author's projects, as far as their home pages tell. Empty where they do not."""
        host, _, path = re.sub(r"^\w+://(www\.)?", "", self.homepage.lower()).partition("/")
        if host.endswith(".github.io"):
            return host.partition(".")[0]
        if _FORGE.search(host):
            return path.partition("/")[0]
        return "" if _DIRECTORY.search(host) else ".".join(host.split(".")[-2:])


@dataclass(frozen=True)
class Index:
    entries: dict[str, Entry]

    @cached_property
    def by_source(self) -> dict[str, list[Entry]]:
        grouped = defaultdict(list)
        for entry in self.entries.values():
            grouped[entry.source].append(entry)
        return grouped

    @cached_property
    def users(self) -> dict[str, set[str]]:
        """For each package, the other source packages that depend on it."""
        providers = {name: entry for entry in self.entries.values() for name in entry.provides} | self.entries
        users = defaultdict(set)
        for entry in self.entries.values():
            for used in filter(None, map(providers.get, entry.depends)):
                if used.source != entry.source:
                    users[used.package.name].add(entry.source)
        return users


@cache
def index_of(platform: str, work: Path) -> Index:
    apt_options(platform, work)
    (file,) = (work / "apt" / platform.replace("/", "-") / "lists").glob("*_Packages")
    entries = {}
    for paragraph in file.read_text("utf-8").strip().split("\n\n"):
        fields = defaultdict(str, _FIELD.findall(paragraph))
        name = fields["Package"]
        entries[name] = Entry(
            Package("debian", name, fields["Version"], platform, fields["SHA256"]),
            (fields["Source"] or name).split()[0],
            fields["Section"],
            fields["Homepage"],
            int(fields["Size"]),
            tuple(_NAME.findall(fields["Depends"])),
            tuple(_NAME.findall(fields["Provides"])),
        )
    return Index(entries)
