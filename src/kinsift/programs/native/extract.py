"""From a loaded image to a `Program`."""

from __future__ import annotations

import numpy as np

from kinsift._util.arrays import distinct, distinct_pairs, find, look_up
from kinsift.programs.blindness import is_heeded
from kinsift.programs.literals import keep_strings, string_uses
from kinsift.programs.native.code import Code, Flow
from kinsift.programs.native.describe import describe
from kinsift.programs.native.functions import Functions, split_functions
from kinsift.programs.native.image import Image
from kinsift.programs.native.linkage import Linkage
from kinsift.programs.native.listing import list_code
from kinsift.programs.native.packing import packed_code, packed_layout, packed_stub
from kinsift.programs.native.self_description.go import find_go_table
from kinsift.programs.native.self_description.languages import self_described
from kinsift.programs.native.self_description.memory import Layout
from kinsift.programs.native.skimming import NOTHING_SKIMMED, Skim, skim
from kinsift.programs.native.strings import find_strings
from kinsift.programs.program import MAX_FUNCTIONS, Program, Provenance, check_limit, too_little_code, without_code

_USUAL_INSTRUCTION_BYTES = 4


def extract(image: Image, data: bytes = b"") -> Program:
    """`data` is the whole file, where it can show that the program is packed."""
    if data and (reason := packed_layout(image)):
        return without_code(image.format, image.architecture, reason)
    skimmed = NOTHING_SKIMMED
    go_table = find_go_table(image) if is_heeded("go") else None
    if go_table:
        go_table.mark(image)
        skimmed = skim(image, go_table.extents, go_table.provenance > Provenance.OWN)
    listing = list_code(image)
    code = listing.code
    linkage = Linkage(image, code)
    functions = split_functions(image, listing, linkage).with_empty(skimmed.extents[:, 0])
    check_limit(len(functions.addresses), MAX_FUNCTIONS, "functions")
    callees = _callees(code, functions, linkage)
    sites = np.column_stack([functions.owners(callees[:, 0]), callees[:, 1]]).astype(np.int32)
    calls, import_calls = sites[sites[:, 1] >= 0], sites[sites[:, 1] < 0]
    import_calls[:, 1] = -1 - import_calls[:, 1]
    rows = np.flatnonzero(code.constant)
    writes_code = any(region.executable and region.writable for region in image.regions)
    undecoded = _undecoded_sizes(functions, skimmed)
    size = len(code) + int(undecoded.sum())
    packed = packed_code(image, size) or packed_stub(data, size, linkage.imports, writes_code)
    found = find_strings(image, code, functions, skimmed)
    strings = keep_strings(found.texts, image.own_names, image.exports)
    program = Program(
        format=image.format,
        architecture=image.architecture,
        addresses=functions.addresses.astype(np.uint64) + np.uint64(image.base),
        bounds=functions.bounds,
        opcodes=code.opcode,
        shapes=code.shape,
        calls=calls,
        import_calls=import_calls,
        constants=distinct_pairs(functions.owners(rows), code.constant[rows]),
        imports=linkage.imports,
        strings=strings,
        opaque=packed or too_little_code(size),
        string_uses=string_uses(found.functions, found.places, found.texts, strings),
        description=describe(image, code, functions, listing.switches, callees, skimmed),
        exported=np.flatnonzero(find(distinct(image.exported), functions.addresses) >= 0).astype(np.int32),
        undecoded=undecoded,
    )
    if go_table:
        return go_table.describe(program, image.base)
    return self_described(program, Layout(image, data, functions.addresses, found, strings))


def _undecoded_sizes(functions: Functions, skimmed: Skim) -> np.ndarray:
    starts, ends = skimmed.extents.T
    sizes = np.zeros(len(functions.addresses) if len(starts) else 0, np.int32)
    sizes[functions.addresses.searchsorted(starts)] = (ends - starts) // _USUAL_INSTRUCTION_BYTES
    return sizes


def _callees(code: Code, functions: Functions, linkage: Linkage) -> np.ndarray:
    """(row, function or -1 - import) for each call. A jump to another function or to an import is a call too."""
    rows = code.having(Flow.CALL, Flow.CALL_INDIRECT, Flow.BRANCH, Flow.JUMP, Flow.JUMP_INDIRECT)
    caller = functions.owners(rows)
    address, imported = linkage.resolve(code.flow[rows], code.target[rows])
    callee = look_up(functions.fragments, address)
    internal = (callee >= 0) & ((callee != caller) | (code.flow[rows] < Flow.BRANCH))
    return np.column_stack([rows, np.where(internal, callee, -1 - imported)])[internal | (imported >= 0)]
