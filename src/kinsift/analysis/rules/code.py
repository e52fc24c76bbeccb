"""Patterns of machine code, for a program that has few strings of its own."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from kinsift.analysis.rules.patterns import Material, Pattern
from kinsift.filetypes.identify import executable_type
from kinsift.inputs.workers.pool import TaskFailed, Workers
from kinsift.programs.native.code import DECODERS
from kinsift.programs.native.masking import IMAGE_LOADERS, Masked, masked_functions

MOST_FUNCTIONS = 40
FIXED_BYTES = 28  # of a pattern
LONGEST = 72  # with the masked bytes
FEWEST_VALUES = 14  # different ones among the fixed bytes: saving registers and passing arguments have fewer
SKIPPED_INSTRUCTIONS = 3  # a prologue is alike in all programs


def code_patterns(material: Material, data: bytes, workers: Workers) -> list[Pattern]:
    """One from each of the functions that last best, of those that nobody else holds."""
    program, file_type = material.program, executable_type(data)
    if not file_type or file_type.name not in IMAGE_LOADERS or program.architecture not in DECODERS:
        return []
    tokens, functions, lasting = material.unique("functions")
    best = np.lexsort((material.depths[functions], -lasting))[:MOST_FUNCTIONS]
    addresses = program.addresses.tolist()
    ends = [*addresses[1:], addresses[-1] + 2**16] if addresses else []
    extents = [(addresses[function], ends[function]) for function in functions[best].tolist()]
    try:
        masked = list(workers.run(f"{masked_functions.__module__}:masked_functions", data, file_type.name, extents))
    except TaskFailed:
        return []
    found = []
    for at, instructions in zip(best.tolist(), masked, strict=True):
        window = max(_windows(instructions[SKIPPED_INSTRUCTIONS:]), key=_variety, default=[])
        if _variety(window) >= FEWEST_VALUES:
            digits = " ".join("??" if byte is None else f"{byte:02X}" for byte in window)
            rank = (-lasting[at], material.depths[functions[at]], int(tokens[at]))
            found.append(Pattern("code", f"{{ {digits} }}", "", rank))
    return found


def _windows(instructions: list[Masked]) -> Iterator[Masked]:
    """Runs of whole instructions that have enough fixed bytes, and begin and end with one."""
    for first, opening in enumerate(instructions):
        if None in opening:
            continue
        window: Masked = []
        for instruction in instructions[first : first + LONGEST]:
            window += instruction
            if len(window) > LONGEST:
                break
            if len(window) - window.count(None) >= FIXED_BYTES and None not in instruction:
                yield window
                break


def _variety(window: Masked) -> int:
    return len(set(window) - {None})
