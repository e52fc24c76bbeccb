"""A PE file of machine code whose header is gone, put together again from its import table."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from kinsift._util.arrays import distinct, find, integers
from kinsift.filetypes import pe
from kinsift.filetypes.pe import PAGE, SECTOR, rounded_up
from kinsift.programs.dumps import landmarks, table_search
from kinsift.programs.dumps.base_address import LOWEST_BASE, infer_base_address
from kinsift.programs.dumps.import_search import ImportTable, library_names
from kinsift.programs.dumps.landmarks import Places
from kinsift.programs.dumps.section_search import Anchor, mapped_copy, text_anchors
from kinsift.programs.native.image import Image, Region, lay_out, regions_around
from kinsift.programs.pe import Module, read_module
from kinsift.programs.pe_tables import Tables
from kinsift.programs.program import Program, UnreadableProgram

_USUAL_BASES = {4: 0x10000000, 8: 0x180000000}
_GRANULARITY = 1 << 16
_MOST_SHIFT = 64 << 20
_FEWEST_VOTES, _MARGIN = 4, 2


def read_headerless(data: bytes, imports: ImportTable, base_address: int | None) -> Program:
    """`base_address` is that of the first byte."""
    search = _Search(data, imports)
    memory = mapped_copy(data, search.anchors())
    code = range(max(search.code.start + search.code_shift, 0), search.code.stop + search.code_shift)
    words = np.frombuffer(memory, "<u4", len(memory) // 4)
    directories = defaultdict(lambda: (0, 0), {pe.IMPORTS: (imports.offset + imports.shift, 0)})
    directories[pe.EXPORTS] = table_search.exports(words)
    directories[pe.DELAY_IMPORTS] = table_search.delay_imports(words, library_names(memory))
    directories[pe.DEBUG] = table_search.debug_entries(words)
    directories[pe.RELOCATIONS] = table_search.relocations(memory, words, search.word)
    if search.word == 8:
        start, size = directories[pe.EXCEPTIONS] = table_search.unwind_table(words, code)
        if size:
            code = range(min(code.start, int(words[start // 4])), max(code.stop, int(words[(start + size) // 4 - 5])))

    if base_address is None:
        base = search.base or infer_base_address(memory) or _USUAL_BASES[search.word]
    else:
        base = max(base_address - imports.shift, 0)
    architecture = "x86-64" if search.word == 8 else "x86"
    image = Image(f"pe{8 * search.word}", architecture, base, search.word, regions_around(memory, code))
    image.metadata += [(0, min(code.start, PAGE)), *table_search.naming_resources(memory)]
    exported_name = bytes(image.read(int(words[directories[pe.EXPORTS][0] // 4 + 3]), 256)).partition(b"\0")[0]
    is_library = not exported_name.lower().endswith(b".exe")
    module = Module(image, directories, is_library, frames=table_search.frames(memory))
    module.may_have_moved = base_address is None
    return read_module(module, data)


class _Search:
    """The code, its shift and the base, from the instructions that go through the import table."""

    def __init__(self, data: bytes, imports: ImportTable) -> None:
        self.imports, self.memory = imports, landmarks.memory_of(data)
        sites, targets = landmarks.calls(self.memory, fewest_callers=3)
        called = landmarks.code_extent(data, sites)
        is_wide = not imports.is_narrow and landmarks.looks_wide(data[called.start : called.stop] or data)
        self.word = 8 if is_wide else 4
        self.slots, self.table_end = _slots(data, imports, self.word)
        operands = landmarks.global_operands(self.memory, is_taken=False)
        self.base: int | None = None
        if is_wide:
            places = landmarks.relative_targets(self.memory, operands)
            self.code_shift = imports.shift - (_best_fit(places + imports.shift, self.slots, SECTOR, 0) or 0)
            addresses = places + self.code_shift
        else:
            absolute = landmarks.words_at(self.memory, operands, "<u4")
            self.base = _best_fit(absolute[absolute >= LOWEST_BASE], self.slots, PAGE, None)
            addresses = absolute - (self.base or 0)
        through_imports = operands[find(self.slots, addresses) >= 0]
        is_callee = (targets >= called.start - PAGE) & (targets < called.stop + _GRANULARITY) & bool(called)
        known_code = _on_one_side(np.r_[sites, targets[is_callee], through_imports], imports)
        self.code = landmarks.code_extent(data, known_code)
        if not self.code:
            raise UnreadableProgram("not a program: it has an import table, but no x86 code that uses it")
        if not is_wide:
            self.code_shift = self._shift_of_functions()

    def _addresses(self) -> Places:
        """That the code takes or the data holds."""
        if self.word == 8:
            taken = landmarks.global_operands(self.memory, is_taken=True)
            return distinct(landmarks.relative_targets(self.memory, taken) + self.code_shift)
        return landmarks.stored_addresses(self.memory, -self.imports.shift % 4) - (self.base or 0)

    def _shift_of_functions(self) -> int:
        functions = self.code.start + landmarks.likely_functions(self.memory[self.code.start : self.code.stop])
        addresses = self._addresses()
        addresses = addresses[(addresses > 0) & (addresses < self.code.stop + self.imports.shift + PAGE)]
        further, votes = landmarks.differences(addresses, functions + self.imports.shift, SECTOR)
        if (winner := landmarks.clear_winner(further, votes, _FEWEST_VOTES, _MARGIN)) is not None:
            return self.imports.shift + winner
        # Few addresses lead into the code, so it is taken for the first section.
        address = self.code.start + self.imports.shift
        return self.imports.shift if address % PAGE < SECTOR else self.imports.shift + PAGE - address + address % SECTOR

    def anchors(self) -> list[Anchor]:
        offset, shift = self.imports.offset, self.imports.shift
        if abs(self.code_shift - shift) > _MOST_SHIFT or (self.code_shift > shift and self.code.start < offset):
            self.code_shift = shift
        # Without padding between them, the code may seem to reach into the slots that begin the next section.
        first_slot = int(self.slots.min(initial=offset + shift)) - shift
        end = first_slot if first_slot in self.code[-4 * PAGE :] else self.code.stop - 3
        texts = landmarks.text_starts(self.memory)
        anchors = [Anchor(offset, self.table_end, shift), Anchor(self.code.start, end, self.code_shift)]
        anchors += text_anchors(texts[texts >= end], self._addresses(), shift, self.code_shift)
        # Linkers put the next section on the next sector of the file, and on the next page of memory.
        following = end + -(end + shift) % SECTOR
        next_section = Anchor(following, following, rounded_up(end + self.code_shift, PAGE) - following)
        return [*anchors, next_section] if following < offset else anchors


def _slots(data: bytes, imports: ImportTable, word: int) -> tuple[Places, int]:
    """Their addresses, and the offset at which the table's names end."""
    regions = lay_out([Region(imports.shift, memoryview(data), executable=False)], len(data))
    image = Image("", "", 0, word, regions)
    Tables(image, image).read_imports(imports.offset + imports.shift)
    names_end = max((end for start, end in image.metadata if start not in image.slots), default=0) - imports.shift
    return distinct(integers(image.slots)), max(names_end, imports.offset)


def _on_one_side(places: Places, imports: ImportTable) -> Places:
    """Of the import table, which is data. A small section of code may lie on its other side."""
    is_before = places < imports.offset
    return places[is_before if 2 * is_before.sum() > len(places) else ~is_before]


def _best_fit(operands: Places, slots: Places, unit: int, preferred: int | None) -> int | None:
    """The multiple of `unit` by which the most operands exceed slots. Among equals, the preferred or the roundest."""
    excesses, votes = landmarks.differences(distinct(operands), slots, unit)
    best = excesses[votes == votes.max(initial=0)].tolist()
    if not best or 4 * votes.max() < min(len(slots), 4 * _FEWEST_VOTES):
        return None
    return preferred if preferred in best else min(best, key=lambda excess: excess % _GRANULARITY)
