"""Which modules of a Python app are its own. The others are set aside, nearly all without being decoded."""

from __future__ import annotations

import re
from collections import defaultdict

from kinsift.programs.bytecode.archive import Archive
from kinsift.programs.bytecode.python.functions import Module
from kinsift.programs.bytecode.python.source import compile_source
from kinsift.programs.bytecode.python.unmarshal import read_pyc
from kinsift.programs.library_names import library_names
from kinsift.programs.program import Provenance, UnreadableProgram

ENTRY = "__main__"
_MODULE_PATH = re.compile(r"(?:site-packages/)?((?:[^/.]+/)*?)(?:__pycache__/)?([^/.]+)(?:\.[^/]+)?\.pyc?")
_VENDORED = {"_vendor", "vendor", "vendored", "extern", "third_party"}
_LAUNCHER_STRINGS = {"__main__", r"(-script\.pyw?|\.exe)?$", r"(-script\.pyw|\.exe)?$", "-script.pyw", ".exe"}
_ENTRY_POINTS = {"main", "cli"}
_IMPORTERS = {"import_module", "__import__", "run_module"}  # which take a module's name as text
_RECORD = re.compile(r"(.*-info)/(?:top_level\.txt|RECORD)")
# Installers write the first for a package that came from a folder, not an index. The others are those of an app.
_SIGNS_OF_AN_APP = ("direct_url.json", "entry_points.txt", "SOURCES.txt")
_SMALL_ENTRY = 40  # names and constants: a script that only starts the app


class Bundle:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._paths: dict[str, dict[str, str]] = defaultdict(dict)  # by top-level name, then by dotted name
        for path in sorted(archive.names):  # so bytecode wins over its source
            if match := _MODULE_PATH.fullmatch(path):
                name = (match[1].replace("/", ".") + match[2]).removesuffix(".__init__")
                if not _VENDORED.intersection(name.split(".")[1:]):
                    self._paths[_top_level(name)][name] = path
        self._installed, self._installed_apps = self._recorded_by_installers()
        self._modules: dict[str, Module | None] = {}

    def own_modules(self) -> dict[str, tuple[Module, int]]:
        """By dotted name, each with its provenance: the entry, and what it leads to without passing a library."""
        entry = self._decode(self._paths[ENTRY][ENTRY])
        own = self._started_by(entry)
        found = {ENTRY: (entry, Provenance.OWN)}
        # Further entry scripts lie at the top, and nothing imports them.
        scripts = {top for top, paths in self._paths.items() if "/" not in paths.get(top, "/")}
        maybe_own = self._imported_by(entry) & self._installed_apps
        pending, seen = sorted(self._imported_by(entry) | scripts), {ENTRY}
        while pending:
            top = pending.pop()
            is_library = _whose(top) or (top in self._installed and top not in maybe_own)
            if top in seen or (top not in own and is_library):
                continue
            seen.add(top)
            for name in self._paths[top]:
                if module := self._module(name):
                    found[name] = module, Provenance.OWN if top in own else Provenance.UNTOLD
                    pending += self._imported_by(module) - seen
        return dict(sorted(found.items()))

    def _started_by(self, entry: Module) -> set[str]:
        """The packages that a small entry script stands for. A bare launcher may stand even for a popular one."""
        imported = {top for top in self._imported_by(entry) if _whose(top) != Provenance.RUNTIME}
        if entry.size > _SMALL_ENTRY:
            return set()
        bare = all(each.strings <= _LAUNCHER_STRINGS | imported for each in entry.functions)
        if bare and len(imported) == len(entry.functions) == 1:
            return imported
        called = {name for each in entry.functions for name in each.names} - {each.name for each in entry.functions}
        if not (bare or called & _ENTRY_POINTS):
            return set()
        unlisted = {top for top in imported if not _whose(top)}
        return unlisted - self._installed or unlisted  # an app may carry its own installation record

    def _imported_by(self, module: Module) -> set[str]:
        # Bytecode whose opcodes are unknown shows no imports; any name in it may be one.
        used = set().union(*(each.names for each in module.functions))
        names = set(module.imported_modules or used)
        if used & _IMPORTERS:
            names.update(*(each.strings for each in module.functions))
        return {top for top in map(_top_level, names) if top in self._paths}

    def _recorded_by_installers(self) -> tuple[set[str], set[str]]:
        """The top-level names that an installer recorded, and those of them whose record may be the app's own."""
        installed: set[str] = set()
        apps: set[str] = set()
        for record in filter(None, map(_RECORD.fullmatch, self._archive.names)):
            lines = self._archive.read(record[0]).decode(errors="replace").splitlines()
            tops = {re.split(r"[/.,]", line.strip(), maxsplit=1)[0] for line in lines}
            installed |= tops
            if any(f"{record[1]}/{sign}" in self._archive.names for sign in _SIGNS_OF_AN_APP):
                apps |= tops
        return installed, apps

    def _module(self, name: str) -> Module | None:
        if name not in self._modules:
            path = self._paths[_top_level(name)][name]
            data = self._archive.read(path)
            try:
                self._modules[name] = decode_module(data, compiled=path.endswith(".pyc"))
            except UnreadableProgram:  # an encrypted or broken module does not spoil the others
                self._modules[name] = None
        return self._modules[name]

    def _decode(self, path: str) -> Module:
        return decode_module(self._archive.read(path), compiled=path.endswith(".pyc"))


def decode_module(data: bytes, *, compiled: bool) -> Module:
    code = read_pyc(data) if compiled else compile_source(data)
    try:
        return Module(code)
    except RecursionError as error:
        raise UnreadableProgram("damaged: its Python functions are nested too deeply") from error


def _whose(top_level: str) -> int:
    return library_names().whose("Python", top_level)


def _top_level(name: str) -> str:
    return name.partition(".")[0]
