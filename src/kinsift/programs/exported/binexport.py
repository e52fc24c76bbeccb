"""BinExport2, as IDA, Ghidra, Binary Ninja and lancelot write it."""

from __future__ import annotations

from functools import cache
from typing import Any

from kinsift.programs.exported.disassembly import Disassembly
from kinsift.programs.native.image import text
from kinsift.programs.program import MAX_INSTRUCTIONS, Program, UnreadableProgram, check_limit

# The fields that are read, from binexport2.proto: name, number and type; * marks a repeated one.
_SCHEMA = {
    "Export": "meta 1 Meta, mnemonics 4 *Mnemonic, instructions 5 *Instruction, blocks 6 *Block, "
    "flow_graphs 7 *FlowGraph, call_graph 8 CallGraph, strings 9 *bytes, string_references 11 *Reference, "
    "sections 13 *Section",
    "Meta": "name 1 bytes, hash 2 bytes, architecture 3 bytes",
    "Mnemonic": "name 1 bytes",
    "Instruction": "address 1 uint64, targets 2 *uint64, mnemonic 3 int32, content 5 bytes",
    "Block": "ranges 1 *Range",
    "Range": "begin 1 int32, end 2 int32",
    "FlowGraph": "blocks 1 *int32, entry 3 int32",
    "CallGraph": "vertices 1 *Vertex, edges 2 *Edge",
    "Vertex": "address 1 uint64, kind 2 int32, name 3 bytes",
    "Edge": "source 1 int32, target 2 int32",
    "Reference": "instruction 1 int32, string 4 int32",
    "Section": "address 1 uint64, size 2 uint64",
}
_IMPORTED, _THUNK, _INVALID = 2, 3, 4
_ARCHITECTURES = {
    "x86-32": "x86",
    "x86": "x86",
    "x86_64": "x86-64",
    "amd64": "x86-64",
    "arm-64": "arm64",
    "aarch64": "arm64",
    "aarch64-64": "arm64",
}


def read_binexport(data: bytes, base_address: int | None = None) -> Program:
    try:
        from google.protobuf.message import DecodeError
    except ImportError:
        raise UnreadableProgram(
            "reading BinExport2 needs the protobuf package: install kinsift's extra `binexport`"
        ) from None
    try:
        export = _message_class().FromString(data)
    except DecodeError as error:
        raise UnreadableProgram("cut short or damaged BinExport2 file") from error
    architecture = text(export.meta.architecture).lower()
    listing = Disassembly(
        "binexport", _ARCHITECTURES.get(architecture, architecture), own_names=[text(export.meta.name)]
    )
    sections = [section for section in export.sections if section.size]
    if sections:
        listing.base = min(section.address for section in sections) & ~0xFFFF
        listing.end = max(section.address + section.size for section in sections)
    listing.sample_hash = text(export.meta.hash)
    addresses = _read_functions(listing, export)
    _read_calls(listing, export, addresses)
    owners = {address: function for function, address in listing.members}
    for reference in export.string_references:
        content = export.strings[reference.string].decode(errors="replace")
        listing.strings.append((owners.get(addresses[reference.instruction]), content))
    return listing.program()


@cache
def _message_class() -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    Field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="binexport2.proto")
    for name, fields in _SCHEMA.items():
        message = file.message_type.add(name=name)
        for field, number, kind in map(str.split, fields.split(",")):
            label, kind = Field.LABEL_REPEATED if kind[0] == "*" else Field.LABEL_OPTIONAL, kind.lstrip("*")
            typed = {"type_name": kind} if kind in _SCHEMA else {"type": f"TYPE_{kind.upper()}"}
            message.field.add(name=field, number=int(number), label=label, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Export"))


def _read_functions(listing: Disassembly, export: Any) -> list[int]:
    """Returns the address of each instruction."""
    mnemonics = [text(mnemonic.name).lower() for mnemonic in export.mnemonics]
    addresses, address = [], 0
    for instruction in export.instructions:
        # An instruction that follows on from the one before has no address of its own.
        address, content = instruction.address or address, instruction.content
        addresses.append(address)
        listing.instructions[address] = content, mnemonics[instruction.mnemonic]
        address += len(content)
    blocks = [[slice(span.begin, span.end or span.begin + 1) for span in block.ranges] for block in export.blocks]
    for graph in export.flow_graphs:
        start = addresses[blocks[graph.entry][0].start]
        listing.functions.append(start)
        for span in (span for block in graph.blocks for span in blocks[block]):
            listing.members += [(start, address) for address in addresses[span]]
            check_limit(len(listing.members), min(MAX_INSTRUCTIONS, 1000 + 50 * len(addresses)), "instructions")
    return addresses


def _read_calls(listing: Disassembly, export: Any, addresses: list[int]) -> None:
    vertices = list(export.call_graph.vertices)
    names = [text(vertex.name).rpartition("!")[2].removeprefix("__imp_") for vertex in vertices]
    listing.imports = [name for vertex, name in zip(vertices, names, strict=True) if vertex.kind == _IMPORTED and name]
    listing.functions += [vertex.address for vertex in vertices if vertex.kind not in (_IMPORTED, _INVALID)]
    for edge in export.call_graph.edges:
        source, target = vertices[edge.source], vertices[edge.target]
        if source.kind in (_IMPORTED, _INVALID):
            continue
        name = names[edge.target] if target.kind == _IMPORTED else ""
        listing.calls.append((source.address, name or target.address))
        if name and source.kind == _THUNK:
            listing.thunks[source.address] = name
    imported = {vertex.address: name for vertex, name in zip(vertices, names, strict=True) if vertex.kind == _IMPORTED}
    for instruction, address in zip(export.instructions, addresses, strict=True):
        for target in filter(imported.get, instruction.targets):
            listing.import_sites[address] = imported[target]
