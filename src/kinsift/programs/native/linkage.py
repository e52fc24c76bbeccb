"""Where a call really goes: through thunks, the PLT and pointers, to a function or an import."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import distinct, find, look_up, pairs, sorted_rows, within
from kinsift.programs.native.code import Code, Flow
from kinsift.programs.native.image import Image

_LONGEST_SETUP = 6
_LONGEST_PLT_ENTRY = 32


class Linkage:
    def __init__(self, image: Image, code: Code) -> None:
        self.image = image
        self.imports = tuple(sorted({*image.slots.values(), *image.imports}))
        index = {name: number for number, name in enumerate(self.imports)}
        self.slots = sorted_rows(pairs((place, index[name]) for place, name in image.slots.items()))
        self.thunks = self._thunks(code)
        self.jump_islands = _jump_islands(code)

    def _thunks(self, code: Code) -> NDArray[np.int64]:
        """(address, place of the pointer) for code that does nothing but jump through a pointer."""
        rows = code.having(Flow.JUMP_INDIRECT)
        places = code.target[rows]
        found = [np.column_stack([code.address[rows], places])]
        for _ in range(_LONGEST_SETUP):
            prepared = (rows > 0) & (code.flow[rows - 1] == Flow.SETUP)
            rows, places = rows[prepared] - 1, places[prepared]
            found.append(np.column_stack([code.address[rows], places]))
        thunks = np.concatenate(found).astype(np.int64)
        linked = (look_up(self.slots, thunks[:, 1]) >= 0) | (look_up(self.image.pointers, thunks[:, 1]) >= 0)
        return sorted_rows(thunks[linked])

    def resolve(self, flows: NDArray, targets: NDArray) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """For each transfer, the address that it reaches and the index of the import; -1 for what it is not."""
        indirect = (flows == Flow.CALL_INDIRECT) | (flows == Flow.JUMP_INDIRECT)
        onward = look_up(self.jump_islands, targets)
        address = np.where(~indirect & (onward >= 0), onward, targets)
        place = np.where(indirect, address, look_up(self.thunks, address))
        # On SPARC and older PowerPC systems, the loader writes a jump into the slot itself.
        place = np.where(~indirect & (find(self.slots[:, 0], address) >= 0), address, place)
        rows, imported = np.flatnonzero(place >= 0), np.full(len(place), -1)
        imported[rows] = look_up(self.slots, place[rows])
        rows = rows[indirect[rows] | self.is_stub(address[rows])]
        address[indirect] = -1
        address[rows] = look_up(self.image.pointers, place[rows])
        return np.where(imported >= 0, -1, address), imported

    def _lazy_halves(self) -> NDArray[np.int64]:
        """In a PLT, the code that binds an import on its first call lies between one thunk and the next."""
        entries = self.thunks[find(self.slots[:, 0], self.thunks[:, 1]) >= 0, 0]
        spans = np.column_stack([entries[:-1], entries[1:]])
        return spans[np.diff(entries) <= _LONGEST_PLT_ENTRY] if self.image.format.startswith("elf") else pairs()

    def is_stub(self, addresses: NDArray) -> NDArray[np.bool_]:
        """The linker's code, which is no function of the program."""
        island = find(self.jump_islands[:, 0], addresses) >= 0
        if self.image.stubs is None:
            entries = distinct(self.thunks[:, 0], self.slots[:, 0])
            return island | (find(entries, addresses) >= 0) | within(self._lazy_halves(), addresses)
        is_stub = island | within(self.image.stubs, addresses)
        if self.image.architecture.startswith("powerpc"):  # there, stubs lie among the functions
            is_stub |= find(distinct(self.thunks[within(self.image.got, self.thunks[:, 1]), 0]), addresses) >= 0
        return is_stub


def _jump_islands(code: Code) -> NDArray[np.int64]:
    """(address, target) in the long row of jumps through which an incrementally linked program calls everything."""
    rows = code.having(Flow.JUMP)
    rows = rows[code.length[rows] == 5]
    group = np.cumsum(np.diff(rows, prepend=-2) != 1)
    first = np.searchsorted(group, group)
    # The row comes first in the code; wrappers that merely jump can crowd together anywhere else.
    rows = rows[(np.bincount(group)[group] >= 16) & (rows[first] < 16)]
    return np.column_stack([code.address[rows], code.target[rows]]).astype(np.int64)
