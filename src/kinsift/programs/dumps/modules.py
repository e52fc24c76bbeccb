"""The PE files in a stretch of memory, each by the best sign that is left of it."""

from __future__ import annotations

from itertools import pairwise

from kinsift.filetypes.pe import PAGE
from kinsift.filetypes.pe_search import FoundPe, find_pe_headers
from kinsift.programs.dumps.import_search import ImportTable, find_import_tables
from kinsift.programs.dumps.managed import Assembly, find_assemblies

Found = FoundPe | ImportTable | Assembly


def find_modules(data: bytes) -> list[Found]:
    """In order, without those that lie within one that has a header."""
    headed = find_pe_headers(data)

    def is_apart(offset: int) -> bool:
        return not any(image.start <= offset < image.end for image in headed)

    assemblies = [assembly for assembly in find_assemblies(data) if is_apart(assembly.offset)]
    managed_shifts = {assembly.shift for assembly in assemblies}
    tables = [table for table in find_import_tables(data) if table.shift not in managed_shifts]
    return sorted([*headed, *assemblies, *(table for table in tables if is_apart(table.offset))], key=_place)


def module_spans(data: bytes) -> list[range]:
    """Where each lies, if there are several. One without a header reaches to the next.

    The first of those is left out: it stands for the dump itself, and the others may lie within it.
    """
    modules = find_modules(data)
    starts = [0]
    for earlier, module in pairwise(modules):
        # Address 0 of a file lies before its first byte, by less than the padding that its sections get in memory.
        start = module.start if isinstance(module, FoundPe) else -module.shift
        earliest = earlier.end if isinstance(earlier, FoundPe) else earlier.offset + PAGE
        starts.append(start if isinstance(module, FoundPe) else min(max(start, earliest), module.offset))
    own = next((module for module in modules if not isinstance(module, FoundPe)), None)
    spans = []
    for module, start, end in zip(modules, starts, [*starts[1:], len(data)], strict=False):
        if isinstance(module, FoundPe):
            spans.append(range(module.start, min(module.end, end)))
        elif module is not own:
            spans.append(range(start, end))
    return spans if len(modules) > 1 else []


def _place(module: Found) -> int:
    return module.start if isinstance(module, FoundPe) else module.offset
