"""A program as it would be read if it told less, so that the pairing leans on no one kind of fact."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kinsift._util.arrays import sorted_rows, spread
from kinsift.programs.description import Description
from kinsift.programs.program import Program


def without_text(program: Program, rng: np.random.Generator) -> Program:
    """As if its strings were encrypted, and its imports looked up as it runs."""
    program = program.without_strings(np.ones(len(program.strings), bool))
    return replace(program, imports=("",) * len(program.imports))


def without_description(program: Program, rng: np.random.Generator) -> Program:
    """As bytecode and scripts are."""
    return replace(program, description=None)


def shuffled(program: Program, rng: np.random.Generator) -> Program:
    """As if it were linked in another order. Each function keeps its address, so those no longer ascend."""
    order = rng.permutation(len(program.addresses))
    sizes = np.diff(program.bounds)[order]
    instructions = spread(program.bounds[order], sizes)
    function_now, instruction_now = np.argsort(order), np.argsort(instructions)

    def moved(table: np.ndarray, first: np.ndarray, second: np.ndarray | None = None) -> np.ndarray:
        table = table.copy()
        table[:, 0] = first[table[:, 0]]
        if second is not None:
            inside = table[:, 1] >= 0
            table[inside, 1] = second[table[inside, 1]]
        return sorted_rows(table)

    told = program.description
    description = Description(
        told.operations[instructions],
        moved(told.branches, instruction_now, instruction_now),
        *(moved(table, instruction_now) for table in (told.constants, told.fields, told.tables)),
        *(moved(table, instruction_now, function_now) for table in (told.taken, told.callees)),
    )
    return replace(
        program,
        addresses=program.addresses[order],
        bounds=np.append(0, np.cumsum(sizes)),
        opcodes=program.opcodes[instructions],
        shapes=program.shapes[instructions],
        calls=moved(program.calls, function_now, function_now),
        import_calls=moved(program.import_calls, function_now),
        constants=moved(program.constants, function_now),
        string_uses=moved(program.string_uses, function_now),
        description=description,
    )


HANDICAPS = (without_text, shuffled, without_text, without_description, shuffled)
