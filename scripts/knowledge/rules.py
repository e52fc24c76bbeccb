"""The rules of the harvest: which of Debian's packages are taken, and what is read of each."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from debian_index import Entry, Index

KB, MB = 1 << 10, 1 << 20
LATEST = ("trixie/amd64",)
TWO_RELEASES = ("trixie/amd64", "bookworm/amd64")
THREE_RELEASES = (*TWO_RELEASES, "bullseye/amd64")
OTHER_PROCESSORS = ("bookworm/i386", "bookworm/arm64", "bookworm/armhf", "bookworm/mipsel")

_SHARED_OBJECTS = r"^\./(usr/)?lib/([\w-]+-linux-\w+/)?lib[^/]*\.so(\.[\w.]+)?$"
_STATIC_LIBRARIES = r"^\./usr/lib/([\w-]+-linux-\w+/)?lib[^/]*(?<!_pic)(?<!_g)\.a$"
_NOT_TESTS = r"(?!.*/(_*tests?_*|testdata|examples?|docs?|benchmarks?|locales?)[/.])"


@dataclass(frozen=True)
class Rule:
    """Projects are taken in the order of how many others depend on them, and among equals by a hash of their name.

    Applications are taken by that hash alone.
    """

    name: str
    part: str  # of the knowledge
    role: str
    packages: str  # a regular expression for a package's name
    sections: tuple[str, ...]  # empty for any
    members: str  # a regular expression for the files that are read
    platforms: tuple[str, ...]
    most_projects: int
    largest_package: int  # bytes, packed
    most_read: int  # bytes of a package's files; a file that would pass it is left out
    fewest_users: int = 0  # other projects that depend on it
    needs_headers: bool = False  # an application's private library comes without a package for developers
    is_compiled: bool | None = None  # for applications: whether they depend on the C library

    def takes(self, entry: Entry, index: Index) -> bool:
        if not re.fullmatch(self.packages, entry.package.name) or entry.size > self.largest_package:
            return False
        if self.sections and entry.section not in self.sections:
            return False
        if self.is_compiled not in (None, "libc6" in entry.depends):
            return False
        return not self.needs_headers or any(each.section == "libdevel" for each in index.by_source[entry.source])


def _shared(name: str, platforms: tuple[str, ...], most_projects: int, most_read: int) -> Rule:
    return Rule(
        name, "native", "library", r"(?!lib(32|64|x32))(?!.*-(cross|data|common|bin|plugins?)$).*\d.*", ("libs",),
        _SHARED_OBJECTS, platforms, most_projects, most_read // 2, most_read, needs_headers=True,
    )  # fmt: skip


def _static(name: str, platforms: tuple[str, ...], most_projects: int) -> Rule:
    return Rule(
        name, "native", "library", r"(?!lib(32|64|x32))(?!.*-cross$).*-dev", ("libdevel",), _STATIC_LIBRARIES,
        platforms, most_projects, MB, 6 * MB,
    )  # fmt: skip


def _scripts(
    name: str, part: str, packages: str, members: str, most_projects: int, most_read: int, fewest_users: int = 0
) -> list[Rule]:
    """A script exports nothing by which it could be told from its users, so only the most used count as libraries."""
    rule = Rule(name, part, "project", packages, (), members, LATEST, most_projects, 500 * KB, most_read, fewest_users)
    return [replace(rule, name=f"{name}, most used", role="library", most_projects=40, most_read=600 * KB), rule]


_APPLICATION_SECTIONS = ("admin", "utils", "net", "sound", "text", "devel", "games", "mail", "x11", "graphics", "web")
_RULES = [
    _shared("shared", LATEST, 3000, 2 * MB),
    _shared("shared, large", LATEST, 200, 8 * MB),
    _shared("shared, earlier", ("bookworm/amd64",), 700, 2 * MB),
    _shared("shared, earliest", ("bullseye/amd64",), 400, 2 * MB),
    _shared("shared, other processors", OTHER_PROCESSORS, 60, 2 * MB),
    _static("static", TWO_RELEASES, 200),
    Rule(
        "windows", "native", "library", r"lib.*-mingw-w64(-dev)?", (), r"/(lib|bin)/[^/]*\.dll$", TWO_RELEASES,
        50, 4 * MB, 6 * MB,
    ),
    Rule(
        "ocaml", "native", "library", r"lib.*-(ocaml|camlp4)-dev", (), r"\.a$", THREE_RELEASES, 120, 5 * MB, 6 * MB,
    ),
    Rule(
        "haskell", "native", "library", r"libghc-.*-dev", (), r"/libHS[^/]*(?<!_p)\.a$", THREE_RELEASES,
        110, 2 * MB, 10 * MB,
    ),
    Rule(
        "rust", "native", "library", r"librust-[^+]*-dev", (), rf"/src/{_NOT_TESTS}.*\.rs$", LATEST,
        1100, 300 * KB, 600 * KB, fewest_users=2,
    ),
    Rule(
        "go", "native", "library", r"golang-.*-dev", (), rf"/gocode/src/{_NOT_TESTS}.*(?<!_test)\.go$", LATEST,
        700, 300 * KB, 600 * KB, fewest_users=2,
    ),
    Rule(
        "applications", "native", "project", r"(?!lib).*(?<!-data)(?<!-common)(?<!-doc)", _APPLICATION_SECTIONS,
        r"^\./(usr/)?(s?bin|games)/[^/]+$", LATEST, 1900, 400 * KB, 600 * KB, is_compiled=True,
    ),
    # Their compilers add glue to every program as they link it, which no library's package holds.
    Rule(
        "applications in OCaml and Haskell", "native", "project", r"(?!ghc|lib|ocaml(-base|-nox|-interp|$)).*",
        ("ocaml", "haskell"), r"^\./usr/bin/[^/]+$", THREE_RELEASES, 25, 3 * MB, 6 * MB, is_compiled=True,
    ),
    Rule("dotnet", "dotnet", "library", r"lib.*-cil", (), r"\.dll$", ("bookworm/amd64",), 100, 2 * MB, 4 * MB),
    Rule(
        "java", "java", "library", r"lib.*-java", (), r"^\./usr/share/java/[^/]+\.jar$", LATEST,
        850, 3 * MB, 3 * MB,
    ),
    *_scripts(
        "python", "python", r"python3-.*", rf"^{_NOT_TESTS}.*/dist-packages/.*\.py$", 1300, 120 * KB, fewest_users=1
    ),
    *_scripts("javascript", "scripts", r"(node|libjs)-.*", rf"^{_NOT_TESTS}.*(?<!\.min)\.c?js$", 1200, 300 * KB),
    *_scripts("perl", "scripts", r"lib.*-perl", r"/perl5/.*\.pm$", 900, 60 * KB, fewest_users=1),
    *_scripts("php", "scripts", r"(lib)?php-.*", rf"^{_NOT_TESTS}.*/usr/share/php/.*\.php$", 200, 150 * KB),
    Rule(
        "commands", "scripts", "project", r"(?!lib|python).*(?<!-doc)", ("admin", "utils", "net", "devel", "shells"),
        r"^\./(usr/)?s?bin/[^/]+$|\.(sh|bat|cmd|ps1|vbs)$", LATEST, 700, 150 * KB, 100 * KB, is_compiled=False,
    ),
]  # fmt: skip
RULES = {rule.name: rule for rule in _RULES}

# conda-forge's Windows libraries are those that installing these would bring.
WINDOWS_USERS = ("libcurl", "libxml2", "nodejs", "python")
WINDOWS_RULE = Rule(
    "conda", "native", "library", r"(?!python|vc|ucrt).*", (),
    r"^Library/bin/[^/]+\.dll$", ("win-64",), 300, 10 * MB, 5 * MB,
)  # fmt: skip
