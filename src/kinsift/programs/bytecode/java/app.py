"""A JAR file or a lone class as one `Program`."""

from __future__ import annotations

import re
import struct
from collections.abc import Mapping, Sequence
from functools import lru_cache

import numpy as np

from kinsift._util.arrays import distinct_pairs, integers, spread
from kinsift.programs.bytecode.archive import Archive
from kinsift.programs.bytecode.java import instructions as jvm
from kinsift.programs.bytecode.java.class_file import ClassFile
from kinsift.programs.bytecode.java.jar import own_classes
from kinsift.programs.bytecode.java.names import is_everyday_class, is_renamed, lineage, method_name, package_of
from kinsift.programs.bytecode.methods import link, owners, walk
from kinsift.programs.library_names import library_names
from kinsift.programs.literals import keep_strings, string_uses
from kinsift.programs.program import (
    Program,
    Provenance,
    SignOfPacking,
    UnreadableProgram,
    too_little_code,
    without_code,
)

_PARAMETER = re.compile(r"L[^;]*;?|[BCDFIJSZ]")


def read_class(data: bytes, base_address: int | None = None) -> Program:
    return _program("class", [(ClassFile(data), Provenance.UNTOLD)])


def read_jar(archive: Archive) -> Program:
    files, classes = own_classes(archive), []
    for data, provenance in files:
        try:
            classes.append((ClassFile(data), provenance))
        except (UnreadableProgram, IndexError, struct.error):
            continue  # obfuscators add classes that are never loaded, and packers encrypt the real ones
    if 2 * len(classes) < len(files):
        return without_code("jar", "jvm", SignOfPacking.of("its classes are encrypted or damaged"))
    return _program("jar", classes)


def _program(format: str, classes: Sequence[tuple[ClassFile, int]]) -> Program:
    files = [file for file, _ in classes]
    methods = [(file, method) for file in files for method in file.methods]
    method_counts = integers(len(file.methods) for file in files)
    code, bounds = _decode([method.code for _, method in methods])

    rows, indices = code.pool_uses()
    users = owners(bounds, rows)
    entries, sites = np.unique(
        np.repeat(np.arange(len(files)), method_counts)[users] << 16 | indices, return_inverse=True
    )
    operands = [files[entry >> 16].operand(entry & 0xFFFF) for entry in entries.tolist()]

    defined = {(file.name, method.name + method.descriptor): index for index, (file, method) in enumerate(methods)}
    parents = {file.name: file.parent for file in files}
    callees = [operand.callee and _callee(operand.callee, defined, parents) for operand in operands]
    calls, import_calls, imports = link(users, sites, callees)

    numbers, arguments = code.immediates(), np.zeros(bounds[-1], np.int64)
    numbers[rows] = integers(operand.number for operand in operands)[sites]
    arguments[rows] = integers(_arguments(operand.callee[1]) if operand.callee else 0 for operand in operands)[sites]
    with_number = np.flatnonzero(numbers)
    opcodes, shapes = code.hashes(arguments)

    literals = [text for operand in operands for text in operand.strings]
    counts = integers(len(operand.strings) for operand in operands)
    places = spread((np.cumsum(counts) - counts)[sites], counts[sites])
    own_names = {name.replace("/", ".") for name in parents} | set(map(package_of, parents))
    strings = keep_strings(literals, (), own_names)
    return Program(
        format=format,
        architecture="jvm",
        addresses=np.arange(len(methods), dtype=np.uint64),
        bounds=bounds,
        opcodes=opcodes,
        shapes=shapes,
        calls=calls,
        import_calls=import_calls,
        constants=distinct_pairs(owners(bounds, with_number), numbers[with_number]),
        imports=imports,
        strings=strings,
        opaque=too_little_code(len(opcodes)),
        string_uses=string_uses(np.repeat(users, counts[sites]), places, literals, strings),
        exported=np.arange(len(methods) if format == "jar" and _may_be_library(classes) else 0, dtype=np.int32),
        provenance=np.repeat([provenance for _, provenance in classes], method_counts).astype(np.uint8),
        names=tuple(method_name(file.name, method.name) for file, method in methods),
        packages=tuple(package_of(file.name) for file, _ in methods),
        classes=np.repeat(np.arange(len(files), dtype=np.int32), method_counts),
        runtime="Java",
    )


def _may_be_library(classes: Sequence[tuple[ClassFile, int]]) -> bool:
    """Whether nothing in the JAR is an app's, and it has one publisher. Such a JAR offers all its methods."""
    publishers = {tuple(package_of(file.name).split(".")[:2]) for file, _ in classes}
    is_shrunk = 2 * sum(is_renamed(file.name) for file, _ in classes) > len(classes)
    return len(publishers) == 1 and not is_shrunk and all(whose == Provenance.UNTOLD for _, whose in classes)


def _decode(bodies: Sequence[bytes]) -> tuple[jvm.Instructions, np.ndarray]:
    """The instructions of all methods, without no-ops, and each method's bounds among them."""
    padded = [body + bytes(-len(body) % 4) for body in bodies]  # switch tables are aligned within their method
    edges, code = np.cumsum([0, *map(len, padded)]), b"".join(padded)
    positions, bounds = walk(jvm.sizes(code), edges[:-1], edges[1:])
    real = np.flatnonzero(np.frombuffer(code, np.uint8)[positions])
    return jvm.Instructions(code, positions[real]), np.searchsorted(real, bounds)


def _callee(
    method: tuple[str, str], defined: Mapping[tuple[str, str], int], parents: Mapping[str, str]
) -> int | str | None:
    """A function's index, or an import's name. Its descriptor is left out, as that may name the app's classes."""
    owner, signature = method
    for ancestor in lineage(owner, parents):
        if (ancestor, signature) in defined:
            return defined[ancestor, signature]
    if is_everyday_class(ancestor) or ancestor.startswith("["):  # the latter is an array
        return None
    package, simple_name = package_of(ancestor), ancestor.rpartition("/")[2]
    return f"{_unshaded(package)}.{simple_name}::{signature.partition('(')[0]}".removeprefix(".")


@lru_cache(4096)
def _unshaded(package: str) -> str:
    return library_names().before_shading(package) or package


def _arguments(signature: str) -> int:
    return len(_PARAMETER.findall(signature.partition("(")[2].partition(")")[0]))
