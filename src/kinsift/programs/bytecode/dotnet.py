""".NET assemblies: their IL, not the native stub that starts the runtime."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import distinct, distinct_pairs
from kinsift.programs.bytecode import il
from kinsift.programs.bytecode.dotnet_names import label_methods
from kinsift.programs.bytecode.metadata import Metadata, compressed_number
from kinsift.programs.bytecode.methods import link, owners, walk
from kinsift.programs.literals import keep_strings, string_uses
from kinsift.programs.native.image import Image
from kinsift.programs.native.packing import packed_stub
from kinsift.programs.program import Program, SignOfPacking, UnreadableProgram, too_little_code, without_code

_METHOD_DEF, _MEMBER_REF, _METHOD_SPEC = 0x06, 0x0A, 0x2B
_TINY, _FAT = 2, 0x3003
_GENERIC_INSTANCE = b"\x15"


def read_dotnet(image: Image, data: bytes, header: int) -> Program:
    """`header` is the place of the CLR header in the mapped file."""
    directory = image.numbers(header + 8, 2, "u4").tolist()
    if len(directory) < 2:
        raise UnreadableProgram("damaged: its .NET header is outside the file")
    metadata = Metadata(image.read(directory[0], len(data)))
    definitions = metadata.tables["MethodDef"]
    methods = np.flatnonzero((definitions[:, 0] > 0) & (definitions[:, 1] & 3 == 0))  # with a body, in IL
    addresses, first = np.unique(definitions[methods, 0], return_index=True)  # identical bodies may be stored once
    code, sound, starts, ends = _bodies(image, addresses)
    if 2 * sound.sum() < len(sound):
        return without_code("dotnet", "cil", SignOfPacking.of("its method bodies are encrypted"))
    addresses = addresses[sound]
    positions, bounds = walk(il.sizes(code), starts[sound], ends[sound])
    real = np.flatnonzero(np.frombuffer(code, np.uint8)[positions])  # debug builds are full of no-ops
    instructions, bounds = il.Instructions(code, positions[real]), np.searchsorted(real, bounds)

    rows, tokens = instructions.calls()
    called, resolver = distinct(tokens), _Resolver(metadata, addresses)
    callees = [resolver.callee(token >> 24, token & 0xFFFFFF) for token in called.tolist()]
    calls, import_calls, imports = link(owners(bounds, rows), np.searchsorted(called, tokens), callees)
    rows, values = instructions.constants()
    names = set(
        map(metadata.name, np.r_[metadata.tables["Module"][:1, 1], metadata.tables["Assembly"][:1, 7]].tolist())
    )
    labels = label_methods(metadata, methods[first][sound], names)
    loads, offsets = instructions.strings()
    loaded = distinct(offsets)
    literals = list(map(metadata.literal, loaded.tolist()))
    strings = keep_strings(literals, image.own_names | names)
    opcodes, shapes = instructions.hashes()
    return Program(
        format="dotnet",
        architecture="cil",
        addresses=addresses.astype(np.uint64) + np.uint64(image.base),
        bounds=bounds,
        opcodes=opcodes,
        shapes=shapes,
        calls=calls,
        import_calls=import_calls,
        constants=distinct_pairs(owners(bounds, rows), values),
        imports=imports,
        strings=strings,
        opaque=packed_stub(data, len(real), imports) or too_little_code(len(real)),
        string_uses=string_uses(owners(bounds, loads), np.searchsorted(loaded, offsets), literals, strings),
        provenance=labels.provenance,
        names=labels.names,
        packages=labels.packages,
        runtime=".NET",
    )


def _bodies(image: Image, addresses: NDArray) -> tuple[bytes, NDArray[np.bool_], NDArray[np.int64], NDArray[np.int64]]:
    """The bytes that hold the bodies; which addresses have a sound one; where in those bytes each starts and ends."""
    head = image.gather(addresses, "u2")
    tiny = head & 3 == _TINY
    starts = addresses + np.where(tiny, 1, 12)
    ends = starts + np.where(tiny, (head & 0xFF) >> 2, image.gather(addresses + 4, "u4"))
    sound, parts, position = np.zeros(len(addresses), bool), [], 0
    first, last = starts.copy(), ends.copy()
    for region in image.regions:
        inside = (tiny | (head & 0xF003 == _FAT)) & (addresses >= region.start) & (ends <= region.end)
        if inside.any():
            low, high = int(starts[inside].min()), int(ends[inside].max())
            parts.append(image.read(low, high - low))
            first[inside], last[inside] = starts[inside] - low + position, ends[inside] - low + position
            sound, position = sound | inside, position + high - low
    return b"".join(parts), sound, first, last


class _Resolver:
    """From a call's token to a function's index or an import's name."""

    def __init__(self, metadata: Metadata, addresses: NDArray) -> None:
        self.metadata, self.tables = metadata, metadata.tables
        self.functions = {address: index for index, address in enumerate(addresses.tolist())}
        forwarded = self.tables["ImplMap"][:, 1:3].tolist()
        self.native = {member >> 1: metadata.name(name) for member, name in forwarded if member & 1}
        self.by_type: dict[int, list[int]] = {}
        for row, owner in enumerate(metadata.method_owners().tolist(), 1):
            self.by_type.setdefault(owner, []).append(row)
        self.signatures: dict[int, dict[tuple[str, bytes], int]] = {}

    def _row(self, table: str, row: int) -> list[int] | None:
        return self.tables[table][row - 1].tolist() if 0 < row <= len(self.tables[table]) else None

    def callee(self, table: int, row: int) -> int | str | None:
        if table == _METHOD_SPEC and (instance := self._row("MethodSpec", row)):
            table, row = _MEMBER_REF if instance[0] & 1 else _METHOD_DEF, instance[0] >> 1
        if table == _METHOD_DEF and (definition := self._row("MethodDef", row)):
            return self.functions.get(definition[0], self.native.get(row))
        if table == _MEMBER_REF and (reference := self._row("MemberRef", row)):
            return self._member(*reference)
        return None

    def _member(self, parent: int, name: int, signature: int) -> int | str | None:
        metadata, kind, row = self.metadata, parent & 7, parent >> 3
        if kind == 3:  # a call with variable arguments
            return self.callee(_METHOD_DEF, row)
        if kind == 4 and (specification := self._row("TypeSpec", row)):
            blob = metadata.blob(specification[0])
            if not blob.startswith(_GENERIC_INSTANCE):
                return None
            generic = compressed_number(blob, 2)[0]
            kind, row = generic & 3, generic >> 2
        if kind == 1 and (reference := self._row("TypeRef", row)):
            owner = f"{metadata.name(reference[2])}.{metadata.name(reference[1])}".removeprefix(".")
            return f"{owner}::{metadata.name(name)}"
        if kind == 0:
            return self.callee(
                _METHOD_DEF, self._methods_of(row).get((metadata.name(name), metadata.blob(signature)), 0)
            )
        return None

    def _methods_of(self, owner: int) -> dict[tuple[str, bytes], int]:
        if owner not in self.signatures:
            rows = ((row, self._row("MethodDef", row)) for row in self.by_type.get(owner, ()))
            name, blob = self.metadata.name, self.metadata.blob
            self.signatures[owner] = {(name(method[3]), blob(method[4])): row for row, method in rows if method}
        return self.signatures[owner]
