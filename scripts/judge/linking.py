"""Descriptions of programs as a static linker would have made them. No file is made: this joins `Program`s."""

from __future__ import annotations

import zlib
from dataclasses import fields, replace
from itertools import compress

import numpy as np
from reading import Read

from kinsift.programs.description import Description
from kinsift.programs.program import Program

OBJECT_FUNCTIONS = 5  # a linker takes whole object files


def linked(app: Program, library: Read, *, app_first: bool, is_whole: bool, is_adopted: bool = False) -> Program:
    """The app and what it needs of the library, with calls in place of the imports that the library answers.

    An adopted library is one that the app does not use. A third of its imports then stand for that library's functions.
    """
    offered = library.exports or _entries(library.program)
    names = sorted(offered)
    targets = np.array([offered.get(name, -1) for name in app.imports], int)
    if is_adopted and names:
        lots = np.array([zlib.crc32(name.encode()) for name in app.imports], int)
        marks = np.array([zlib.crc32(name.encode()) for name in names])
        for place in np.flatnonzero((targets < 0) & (lots % 3 == 0)):
            targets[place] = offered[names[np.argmin(marks ^ lots[place])]]  # the same one in every release
    count = len(library.program.addresses)
    needed = np.ones(count, bool) if is_whole else _needed(library.program, targets[targets >= 0])
    base = part_of(library.program, needed)
    numbers = np.cumsum(needed) - 1 + (len(app.addresses) if app_first else 0)
    answers = {name: int(numbers[target]) for name, target in zip(app.imports, targets, strict=True) if target >= 0}
    return _joined(*((app, base) if app_first else (base, app)), answers)


def _entries(program: Program) -> dict[str, int]:
    return {name: function for function, name in enumerate(program.names) if name}


def _needed(library: Program, roots: np.ndarray) -> np.ndarray:
    edges = library.calls
    if library.description is not None:
        sites, taken = library.description.taken.T
        edges = np.vstack([edges, np.column_stack([library.bounds.searchsorted(sites, "right") - 1, taken])])
    objects = np.arange(len(library.addresses)) // OBJECT_FUNCTIONS
    needed = np.isin(objects, objects[roots])
    while not needed[called := edges[needed[edges[:, 0]], 1]].all():
        needed[called] = True
    return needed


def part_of(program: Program, kept: np.ndarray) -> Program:
    """With only the functions in the mask, and the strings that lie among theirs."""
    sizes, numbers = np.diff(program.bounds), np.cumsum(kept) - 1
    in_kept = kept.repeat(sizes)

    def of_kept(table: np.ndarray, *, to_functions: bool = False) -> np.ndarray:
        table = table[kept[table[:, 0]]]
        if to_functions:
            return numbers[table[kept[table[:, 1]]]].astype(np.int32)
        return np.column_stack([numbers[table[:, 0]], table[:, 1]]).astype(table.dtype)

    part = replace(
        program,
        addresses=program.addresses[kept],
        bounds=np.append(0, np.cumsum(sizes[kept])),
        opcodes=program.opcodes[in_kept],
        shapes=program.shapes[in_kept],
        calls=of_kept(program.calls, to_functions=True),
        import_calls=of_kept(program.import_calls),
        constants=of_kept(program.constants),
        string_uses=of_kept(program.string_uses),
        names=tuple(compress(program.names, kept)),
        description=program.description and _described_part(program.description, kept, in_kept),
        **_UNTOLD,
    )
    used = np.unique(program.string_uses[:, 1])
    if not len(used):
        return part
    nearest_used = used[used.searchsorted(np.arange(len(program.strings))).clip(max=len(used) - 1)]
    return part.without_strings(~np.isin(nearest_used, part.string_uses[:, 1]))


_UNTOLD = {
    "exported": np.empty(0, np.int32),
    "provenance": np.empty(0, np.uint8),
    "packages": (),
    "classes": np.empty(0, np.int32),
    "runtime": None,
    "undecoded": np.empty(0, np.int32),
}


def untold(program: Program) -> Program:
    """Without what it says of whose code its functions are."""
    return replace(program, **_UNTOLD)


def _described_part(description: Description, kept: np.ndarray, in_kept: np.ndarray) -> Description:
    functions, instructions = np.cumsum(kept) - 1, np.cumsum(in_kept) - 1
    tables = {}
    for name in (each.name for each in fields(Description)[1:]):
        table = getattr(description, name)
        sites, values = table[in_kept[table[:, 0]]].T
        if name == "branches":
            values = instructions[values]
        if name in ("taken", "callees"):
            stays = (values < 0) | kept[values.clip(0)]
            sites, values = sites[stays], np.where(values < 0, values, functions[values.clip(0)])[stays]
        tables[name] = np.column_stack([instructions[sites], values]).astype(np.int32)
    return Description(description.operations[in_kept], **tables)


def _joined(first: Program, second: Program, answers: dict[str, int]) -> Program:
    """`answers` gives the function of the joined program that takes an import's place."""
    imports = tuple(name for name in dict.fromkeys(first.imports + second.imports) if name not in answers)
    strings = tuple(dict.fromkeys(first.strings + second.strings))
    # As in `Description.callees`: a function, or -1 - the place of an import.
    callee_of = {name: -1 - place for place, name in enumerate(imports)} | answers
    place_of = {text: place for place, text in enumerate(strings)}
    tables: dict[str, list[np.ndarray]] = {name: [] for name in ("calls", "import_calls", "constants", "string_uses")}
    described = []
    for part, functions, instructions in ((first, 0, 0), (second, len(first.addresses), len(first.opcodes))):
        callees = np.array([callee_of[name] for name in part.imports] + [0], np.int32)
        sites = np.column_stack([part.import_calls[:, 0] + functions, callees[part.import_calls[:, 1]]])
        places = np.array([place_of[text] for text in part.strings], np.int32)
        tables["calls"] += [part.calls + functions, sites[sites[:, 1] >= 0]]
        tables["import_calls"].append(sites[sites[:, 1] < 0] * (1, -1) - (0, 1))
        tables["constants"].append(part.constants + np.array([functions, 0]))
        tables["string_uses"].append(
            np.column_stack([part.string_uses[:, 0] + functions, places[part.string_uses[:, 1]]])
        )
        if part.description is not None:
            described.append(_moved(part.description, functions, instructions, callees))
    columns = {name: np.vstack(parts).astype(getattr(first, name).dtype) for name, parts in tables.items()}
    count = len(first.addresses) + len(second.addresses)
    names = [part.names or ("",) * len(part.addresses) for part in (first, second)]
    return replace(
        first,
        addresses=np.arange(count, dtype=np.uint64),
        bounds=np.append(first.bounds, second.bounds[1:] + first.bounds[-1]),
        opcodes=np.append(first.opcodes, second.opcodes),
        shapes=np.append(first.shapes, second.shapes),
        imports=imports,
        strings=strings,
        names=names[0] + names[1],
        description=Description(*map(np.concatenate, zip(*described, strict=True))) if described else None,
        **columns,
        **_UNTOLD,
    )


def _moved(description: Description, functions: int, instructions: int, callees: np.ndarray) -> list[np.ndarray]:
    moved = [description.operations]
    for name in (each.name for each in fields(Description)[1:]):
        sites, values = getattr(description, name).T
        if name == "branches":
            values = values + instructions
        if name in ("taken", "callees"):
            values = np.where(values < 0, callees[(-1 - values).clip(0)], values + functions)
        moved.append(np.column_stack([sites + instructions, values]).astype(np.int32))
    return moved
