"""Which classes of a JAR are the app's own. The others are set aside without being decoded."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from kinsift.programs.bytecode.archive import Archive
from kinsift.programs.bytecode.java.names import is_renamed, package_of
from kinsift.programs.bytecode.names import within
from kinsift.programs.library_names import library_names
from kinsift.programs.native.skimming import may_skip_libraries
from kinsift.programs.program import Provenance

MAX_NESTING = 3
_CLASS_PATH = re.compile(r"(?:(?:BOOT|WEB)-INF/classes/)?(?!META-INF/versions/)(.+)(?<!-info)\.class/?", re.DOTALL)
_MAVEN_GROUP = re.compile(r"META-INF/maven/([^/]+)/")
_LIBRARY_FOLDER = re.compile(r"(?:^|/)libs?(?:-provided)?/")
# Spring Boot, Eclipse and One-JAR put their own launchers in Main-Class.
_ENTRY_HEADERS = ("Start-Class", "Rsrc-Main-Class", "One-Jar-Main-Class", "Main-Class")
_MODULE_HEADERS = ("Automatic-Module-Name", "Bundle-SymbolicName")
_LAUNCHERS = ("org.springframework.boot.loader", "org.eclipse.jdt.internal.jarinjarloader", "com.simontuffs.onejar")
_PUBLISHER = re.compile(r"(?:com|org|net|io|dev|info|edu|me|de|fr|ch|nl|it|ru|eu|uk|cn|jp)\.\w{3,}(?=\.|$)")
_FEWEST_CLASSES = 3  # of a project that is more than a launcher
_PROJECT_DEPTH = 3  # org.example.app


class Member(NamedTuple):
    archive: Archive
    path: str
    class_name: str
    bundled: bool  # whether it lies in a JAR among the app's libraries


def own_classes(archive: Archive) -> list[tuple[bytes, int]]:
    """Each class's file and provenance, in the order of their names. Of a JAR that is only a library, all classes."""
    project = _project(archive)
    members = sorted(_members(archive, False, 0), key=lambda member: member.class_name)
    names = library_names()
    libraries = _other_maven_groups(archive, project) | _other_publishers(members, project)

    @cache
    def provenance(package: str, bundled: bool, renamed: bool) -> int:
        if names.before_shading(package) is not None and names.before_shading(project or "") is None:
            return Provenance.LIBRARY
        if project is not None and (package == project or within(package, [project])):
            return Provenance.UNTOLD if renamed else Provenance.OWN
        return Provenance.LIBRARY if bundled or within(package, libraries) else names.whose("Java", package)

    kept = [
        (member, provenance(package_of(member.class_name), member.bundled, is_renamed(member.class_name)))
        for member in members
    ]
    if may_skip_libraries():
        kept = [(member, whose) for member, whose in kept if whose in (Provenance.OWN, Provenance.UNTOLD)]
    kept = kept or [(member, Provenance.OWN) for member in members if not member.bundled]
    kept = kept or [(member, Provenance.UNTOLD) for member in members]
    return [(member.archive.read(member.path), whose) for member, whose in kept]


def _members(archive: Archive, bundled: bool, depth: int) -> Iterator[Member]:
    for path in archive.names:
        if match := _CLASS_PATH.fullmatch(path):
            yield Member(archive, path, match[1], bundled)
        elif path.endswith(".jar") and depth < MAX_NESTING and (data := archive.read(path)).startswith(b"PK"):
            yield from _members(Archive(data, archive), bundled or bool(_LIBRARY_FOLDER.search(path)), depth + 1)


def _project(archive: Archive) -> str | None:
    """The start of the main class's package, or else of the module's name. None if the manifest gives neither."""
    path = next((name for name in archive.names if name.upper() == "META-INF/MANIFEST.MF"), None)
    manifest = archive.read(path).decode(errors="replace") if path else ""
    unfolded = re.sub(r"\r?\n ", "", manifest)
    for header in (*_ENTRY_HEADERS, *_MODULE_HEADERS):
        if match := re.search(rf"^{header}: *([^\s;]+)", unfolded, re.MULTILINE | re.IGNORECASE):
            package = package_of(match[1].replace(".", "/")) if header in _ENTRY_HEADERS else match[1]
            return None if within(package, _LAUNCHERS) else ".".join(package.split(".")[:_PROJECT_DEPTH])
    return None


def _other_maven_groups(archive: Archive, project: str | None) -> set[str]:
    """Without a main class, nothing says which of the groups is the app's."""
    if not project:
        return set()
    groups = {match[1] for match in map(_MAVEN_GROUP.match, archive.names) if match}
    return {group for group in groups if group.split(".")[:2] != project.split(".")[:2]}


def _other_publishers(members: list[Member], project: str | None) -> set[str]:
    """Where the app is a project under its own domain name, packages under other domain names are libraries."""
    if not (own := _PUBLISHER.match(project or "")):
        return set()
    packages = (package_of(member.class_name) for member in members)
    counts = Counter(match[0] for match in map(_PUBLISHER.match, packages) if match)
    return counts.keys() - {own[0]} if counts[own[0]] >= _FEWEST_CLASSES else set()
