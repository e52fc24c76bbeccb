"""Android programs: a DEX file, or an APK with one or more of them."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from kinsift._util.arrays import distinct, distinct_pairs
from kinsift.programs.bytecode import dalvik
from kinsift.programs.bytecode.archive import DEX_NAME, Archive
from kinsift.programs.bytecode.dex_file import DexFile
from kinsift.programs.bytecode.java.names import is_renamed, lineage, method_name, package_of
from kinsift.programs.bytecode.manifest import declared_package
from kinsift.programs.bytecode.methods import link, owners, walk
from kinsift.programs.bytecode.names import within
from kinsift.programs.library_names import library_names
from kinsift.programs.literals import keep_strings, string_uses
from kinsift.programs.program import (
    MAX_FUNCTIONS,
    MAX_INSTRUCTIONS,
    Program,
    Provenance,
    UnreadableProgram,
    check_limit,
    too_little_code,
)

_MANIFEST = "AndroidManifest.xml"


def read_dex(data: bytes, base_address: int | None = None) -> Program:
    return _read("dex", [data])


def read_apk(archive: Archive) -> Program:
    named = ((DEX_NAME.fullmatch(name), name) for name in archive.names)
    members = {int(match[1] or 1): name for match, name in named if match}
    return _read("apk", (archive.read(name) for _, name in sorted(members.items())), _own_package(archive))


def _own_package(archive: Archive) -> str | None:
    try:
        return declared_package(archive.read(_MANIFEST)) if _MANIFEST in archive.names else None
    except UnreadableProgram:
        return None  # the code is worth reading without it


def _read(format: str, files: Iterable[bytes], own_package: str | None = None) -> Program:
    parts: list[tuple[np.ndarray, ...]] = []
    defined: dict[tuple[str, str], int] = {}
    parents: dict[str, str] = {}
    invoked: list[tuple[str, str]] = []
    literals: list[str] = []
    methods: list[tuple[str, str]] = []
    loads = []
    functions = instructions = 0
    for number, data in enumerate(files):
        dex = DexFile(data)
        indices, starts, ends = dex.bodies()
        positions, bounds = walk(dalvik.sizes(dex.units), starts, ends)
        real = np.flatnonzero(dex.units[positions] & 0xFF)  # not a no-op, nor a table of data
        code, bounds = dalvik.Instructions(dex.units, positions[real]), np.searchsorted(real, bounds)

        methods += dex.methods(indices)
        # Android uses the first definition of a class.
        for function, method in enumerate(methods[functions:], functions):
            defined.setdefault(method, function)
        parents = dex.parents() | parents
        rows, targets = code.invocations()
        called = distinct(targets)
        callers, sites = owners(bounds, rows) + functions, np.searchsorted(called, targets) + len(invoked)
        invoked += dex.methods(called)
        rows, texts = code.strings()
        loaded = distinct(texts)
        loads.append((owners(bounds, rows) + functions, np.searchsorted(loaded, texts) + len(literals)))
        literals += map(dex.string, loaded.tolist())
        rows, values = code.constants()
        constants = distinct_pairs(owners(bounds, rows) + functions, values)
        parts.append((indices + (number << 32), bounds[1:] + instructions, *code.hashes(), callers, sites, constants))
        functions, instructions = functions + len(indices), instructions + len(real)
        check_limit(functions, MAX_FUNCTIONS, "functions")
        check_limit(instructions, MAX_INSTRUCTIONS, "instructions")

    addresses, ends, opcodes, shapes, callers, sites, constants = map(np.concatenate, zip(*parts, strict=True))
    callees = [defined[method] if method in defined else _import_name(method, parents) for method in invoked]
    calls, import_calls, imports = link(callers, sites, callees)
    own = {name[1:-1].replace("/", ".") for name in parents}
    own |= {name.rpartition(".")[0] for name in own}
    strings = keep_strings(literals, (), own)
    loaders, places = map(np.concatenate, zip(*loads, strict=True))
    class_numbers = {owner: number for number, owner in enumerate(dict.fromkeys(owner for owner, _ in methods))}
    class_packages = {owner: package_of(owner[1:-1]) for owner in class_numbers}
    packages = tuple(class_packages[owner] for owner, _ in methods)
    provenance = {owner: _provenance(owner[1:-1], own_package) for owner in class_numbers}
    return Program(
        format=format,
        architecture="dalvik",
        addresses=addresses.astype(np.uint64),
        bounds=np.r_[0, ends],
        opcodes=opcodes,
        shapes=shapes,
        calls=calls,
        import_calls=import_calls,
        constants=constants,
        imports=imports,
        strings=strings,
        opaque=too_little_code(instructions),
        string_uses=string_uses(loaders, places, literals, strings),
        provenance=np.array([provenance[owner] for owner, _ in methods], np.uint8),
        names=tuple(method_name(owner[1:-1], signature.partition("(")[0]) for owner, signature in methods),
        packages=packages,
        classes=np.array([class_numbers[owner] for owner, _ in methods], np.int32),
        runtime="Android",
    )


def _provenance(class_name: str, own_package: str | None) -> int:
    package = package_of(class_name)
    if own_package and within(package, [own_package]):
        return Provenance.UNTOLD if is_renamed(class_name) else Provenance.OWN
    return library_names().whose("Android", package)


def _import_name(method: tuple[str, str], parents: dict[str, str]) -> str:
    """Name an inherited method after the first ancestor from outside: an app picks its class names at will."""
    owner, signature = method
    return f"{lineage(owner, parents)[-1]}->{signature}"
