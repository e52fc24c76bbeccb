"""Android programs: a DEX file, or an APK with one or more of them."""

from __future__ import annotations

import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator

import numpy as np

from kinsift._util.arrays import distinct, distinct_pairs
from kinsift.programs.bytecode import dalvik
from kinsift.programs.bytecode.dex_file import DexFile
from kinsift.programs.bytecode.methods import link, owners, walk
from kinsift.programs.literals import keep_strings
from kinsift.programs.program import (
    MAX_FUNCTIONS,
    MAX_INSTRUCTIONS,
    Program,
    UnreadableProgram,
    check_limit,
    too_little_code,
)

MAX_DEX_BYTES = 512 * 2**20
_DEX_NAME = re.compile(r"classes(|[2-9]|[1-9]\d{1,3})\.dex")
_DEEPEST_INHERITANCE = 32


def read_dex(data: bytes, base_address: int | None = None) -> Program:
    return _read("dex", [data])


def read_apk(data: bytes, base_address: int | None = None) -> Program:
    return _read("apk", _dex_files(data))


def _dex_files(data: bytes) -> Iterator[bytes]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            named = ((_DEX_NAME.fullmatch(member.filename), member) for member in archive.infolist())
            members = {int(match[1] or 1): member for match, member in named if match}
            if not members:
                raise UnreadableProgram("not a program: a zip file without classes.dex")
            check_limit(sum(member.file_size for member in members.values()), MAX_DEX_BYTES, "bytes of DEX files")
            for _, member in sorted(members.items()):
                # Android ignores the encryption flags and unknown methods, which are set to stop other readers.
                member.flag_bits &= ~0x61
                if member.compress_type != zipfile.ZIP_DEFLATED:
                    same = member.compress_size == member.file_size or member.compress_type == zipfile.ZIP_STORED
                    member.compress_type = zipfile.ZIP_STORED if same else zipfile.ZIP_DEFLATED
                with archive.open(member) as file:
                    yield file.read(member.file_size)
    except UnreadableProgram:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError) as error:
        raise UnreadableProgram(f"cut short or damaged APK: {error}") from error


def _read(format: str, files: Iterable[bytes]) -> Program:
    parts: list[tuple[np.ndarray, ...]] = []
    defined: dict[tuple[str, str], int] = {}
    parents: dict[str, str] = {}
    invoked: list[tuple[str, str]] = []
    strings: list[str] = []
    functions = instructions = 0
    for number, data in enumerate(files):
        dex = DexFile(data)
        indices, starts, ends = dex.bodies()
        positions, bounds = walk(dalvik.sizes(dex.units), starts, ends)
        real = np.flatnonzero(dex.units[positions] & 0xFF)  # not a no-op, nor a table of data
        code, bounds = dalvik.Instructions(dex.units, positions[real]), np.searchsorted(real, bounds)

        # Android uses the first definition of a class.
        for function, method in enumerate(dex.methods(indices), functions):
            defined.setdefault(method, function)
        parents = dex.parents() | parents
        rows, targets = code.invocations()
        called = distinct(targets)
        callers, sites = owners(bounds, rows) + functions, np.searchsorted(called, targets) + len(invoked)
        invoked += dex.methods(called)
        strings += map(dex.string, distinct(code.strings()).tolist())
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
        strings=keep_strings(strings, (), own),
        opaque=too_little_code(instructions),
    )


def _import_name(method: tuple[str, str], parents: dict[str, str]) -> str:
    """Name an inherited method after the first ancestor from outside: an app picks its class names at will."""
    owner, signature = method
    for _ in range(_DEEPEST_INHERITANCE):
        if owner not in parents:
            break
        owner = parents[owner]
    return f"{owner}->{signature}"
