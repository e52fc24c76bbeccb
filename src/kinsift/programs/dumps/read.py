"""Bytes that no header introduces go to the reader that can make the most of them."""

from __future__ import annotations

from kinsift.filetypes.pe_search import FoundPe
from kinsift.programs.dumps.bare_code import read_bare_code
from kinsift.programs.dumps.headerless import read_headerless
from kinsift.programs.dumps.import_search import ImportTable
from kinsift.programs.dumps.managed import read_assembly
from kinsift.programs.dumps.modules import find_modules
from kinsift.programs.pe import read_pe
from kinsift.programs.program import Program


def read_unmarked(data: bytes, base_address: int | None) -> Program:
    """Of several programs, one is read: machine code without a header, which may hold the others, or the first."""
    modules = find_modules(data)
    if not modules:
        return read_bare_code(data, base_address)
    module = max(modules, key=lambda module: module.libraries if isinstance(module, ImportTable) else 0)
    if isinstance(module, FoundPe):
        return read_pe(module.restored(data), None if base_address is None else base_address + module.start)
    if isinstance(module, ImportTable):
        return read_headerless(data, module, base_address)
    return read_assembly(data, module)
