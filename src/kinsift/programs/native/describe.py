"""From the instructions of a program's functions to its `Description`."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import distinct, distinct_pairs, find, pairs, sorted_rows, within
from kinsift.programs.description import Description, Operation
from kinsift.programs.native.code import ON_STACK, Code, Flow, data_references
from kinsift.programs.native.functions import Functions
from kinsift.programs.native.image import Image
from kinsift.programs.native.operations import OF_FLOW
from kinsift.programs.native.skimming import Skim
from kinsift.programs.native.switches import Switches
from kinsift.programs.tokens import mix

_TABLE_BYTES = 16
_FEWEST_SET_BYTES = 3
_MOST_PADDING = 64


def describe(
    image: Image, code: Code, functions: Functions, switches: Switches, callees: NDArray, skim: Skim
) -> Description:
    of_flow = np.frombuffer(code.flow.tobytes().translate(OF_FLOW.data), np.uint8)  # quicker than indexing
    operations = code.operation * (of_flow == 0) + of_flow
    operations[callees[operations[callees[:, 0]] == Operation.CALL_INDIRECT, 0]] = Operation.CALL
    rows, referred, is_read = data_references(image, code)
    rows, referred = rows[~is_read], referred[~is_read]  # not one variable, or one item of a table
    taken = find(functions.addresses, referred & ~int(image.architecture == "arm"))
    fields = np.flatnonzero((code.width > 0) & (code.width < ON_STACK) & (code.flow != Flow.SWITCH))
    return Description(
        operations=operations,
        branches=_branches(code, functions, switches, callees[:, 0]).astype(np.int32),
        constants=_constants(code),
        fields=np.column_stack([fields, code.offset[fields]]).astype(np.int32),
        tables=_tables(image, rows[taken < 0], referred[taken < 0], switches, skim).astype(np.int32),
        taken=np.column_stack([rows, taken])[taken >= 0].astype(np.int32),
        callees=callees.astype(np.int32),
    )


def _constants(code: Code) -> NDArray[np.int32]:
    """A 64-bit number is given in halves, which is how a 32-bit processor holds it."""
    rows = np.flatnonzero((code.value != 0) & (code.flow != Flow.SWITCH))
    values = code.value[rows]
    is_wide = (values < -(2**31)) | (values >= 2**32)
    found = np.column_stack([np.r_[rows, rows[is_wide]], np.r_[values, values[is_wide] >> 32]]).astype(np.int32)
    return sorted_rows(found[found[:, 1] != 0])


def _branches(code: Code, functions: Functions, switches: Switches, calls: NDArray) -> NDArray[np.int64]:
    if not len(code):
        return pairs()
    order = np.argsort(code.address, kind="stable")  # the parts of a function may lie apart
    addresses = code.address[order]

    def rows_at(wanted: NDArray) -> NDArray[np.int64]:
        """A branch may lead to no-ops, which are gone."""
        index = np.minimum(addresses.searchsorted(wanted.astype(np.int32)), len(order) - 1)
        distance = addresses[index] - wanted
        return np.where((distance >= 0) & (distance < _MOST_PADDING), order[index], -1)

    is_jump = (code.flow == Flow.BRANCH) | (code.flow == Flow.JUMP)
    is_jump[calls] = False
    jumps = np.flatnonzero(is_jump)
    sources = np.r_[jumps, rows_at(switches.cases[:, 0])]
    targets = rows_at(np.r_[code.target[jumps], switches.cases[:, 1]])
    owner = functions.owners(sources)
    inside = (sources >= 0) & (targets >= functions.bounds[owner]) & (targets < functions.bounds[owner + 1])
    inside &= code.flow[sources] >= Flow.BRANCH
    return distinct_pairs(sources[inside], targets[inside].astype(np.int32))


def _tables(image: Image, rows: NDArray, referred: NDArray, switches: Switches, skim: Skim) -> NDArray[np.int64]:
    """(row, hash) where the data referred to is long enough, and is neither text, nor pointers, nor nearly empty."""
    places = distinct(referred, skim.taken[:, 1])
    pointers = np.r_[image.pointers[:, 0], 2**32]
    ends = np.minimum(np.r_[places[1:], 2**32][: len(places)], pointers[pointers.searchsorted(places)])
    excluded = np.concatenate([switches.tables, pairs(image.metadata), image.extents])
    places = places[(ends - places >= _TABLE_BYTES) & ~within(excluded, places)]
    if image.stubs is not None:
        places = places[~image.is_code(places)]
    halves = image.gather((places[:, None] + np.arange(0, _TABLE_BYTES, 8)).ravel(), "i8")
    content = halves.view(np.uint8).reshape(-1, _TABLE_BYTES)
    is_text = (content - np.uint8(0x20) < 0x5F) | (content - np.uint8(9) < 5) | (content == 0x1B)
    is_table = (content != 0).sum(axis=1) >= _FEWEST_SET_BYTES
    is_table &= ~(is_text | (content == 0)).all(axis=1) & (is_text.sum(axis=1) < _TABLE_BYTES - 3)
    # Within each half the order of the bytes plays no part, so that both byte orders give one hash.
    weighted = mix(content[is_table], np.arange(_TABLE_BYTES) // 8 + 1)
    hashes = mix(weighted, weighted >> 7).sum(axis=1, dtype=np.uint32).view(np.int32)
    index = find(places[is_table], referred)
    return np.column_stack([rows[index >= 0], hashes[index[index >= 0]]])
