"""Decode all executable bytes in one pass, then take out the data and mend what it put out of step."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import covered, distinct, find, look_up, pairs, within
from kinsift.programs.native.code import Code, Flow, Frame, sweep
from kinsift.programs.native.image import MAX_SPAN, Image
from kinsift.programs.native.switches import Switches, read_switches

_FAR_CALL = 4096
_FEWEST_CALLERS = 4


@dataclass(frozen=True)
class Listing:
    code: Code
    starts: NDArray[np.int64]  # declared or called
    taken: NDArray[np.int64]  # code addresses that something holds as a value
    switches: Switches


def list_code(image: Image) -> Listing:
    declared = distinct(image.starts, image.extents[:, 0])
    declared = declared[image.is_code(declared) & ~within(image.undecoded, declared)]
    code = sweep(image, _pieces(image, declared))
    if not image.architecture.startswith("x86"):
        if image.stubs is None and image.format.startswith("elf"):
            _drop_trailing_data(image, code)
        return _survey(image, code, declared)  # those decoders keep in step, and know their literals
    listing = _survey(image, code, declared)
    data = _data_in_code(image, listing)
    anchors = distinct(listing.starts, listing.taken, data[:, 1])
    anchors = anchors[image.is_code(anchors) & ~within(data, anchors)]
    astray = (code.row_at(anchors) < 0) & ~within(image.undecoded, anchors)
    # Inside an instruction of a described function, an address is a number that only looks like one.
    astray &= ~within(image.extents, anchors) | (find(distinct(data[:, 1]), anchors) >= 0)
    astray &= _after_junk(code, anchors) | (find(distinct(data[:, 1]), anchors) >= 0)
    redone = np.column_stack([anchors, np.r_[anchors, image.span][1:]])[astray]
    if not len(data) and not len(redone):
        return listing

    dropped = np.concatenate([data, redone])
    first = code.row_from(dropped[:, 0])
    cut = np.maximum(first - 1, 0)
    first -= (first > 0) & (code.address[cut] + code.length[cut] > dropped[:, 0])
    code.keep(~covered(len(code), first, code.row_from(dropped[:, 1])))
    if len(redone):
        patch = sweep(image, redone.tolist())
        patch.keep(~within(np.concatenate([data, pairs(image.metadata), image.undecoded]), patch.address))
        code = Code.join([code, patch])
        code.keep(np.argsort(code.address, kind="stable"))
    return _survey(image, code, declared)


def _drop_trailing_data(image: Image, code: Code) -> None:
    """Without sections, the constant data follows the code in one segment.

    Only code calls a function that is called from far and wide. The data begins at the first address that is taken
    beyond the last such call, and beyond all that the code so far calls.
    """
    sites = code.having(Flow.CALL, Flow.CALL_INDIRECT)
    is_direct = code.flow[sites] == Flow.CALL
    callees = np.where(is_direct, code.target[sites], look_up(image.pointers, code.target[sites]))
    is_known = code.row_at(callees) >= 0
    sites, callees = code.address[sites[is_known]].astype(np.int64), callees[is_known]
    is_far = np.abs(callees - sites) > _FAR_CALL
    called, counts = np.unique(callees[is_far], return_counts=True)
    sure = sites[find(called[counts >= _FEWEST_CALLERS], callees) >= 0]
    if not len(sure):
        return
    last_site = int(sure.max())
    region_end = last_site + len(image.read(last_site, MAX_SPAN))
    evidence = np.r_[last_site, callees[sites <= last_site], image.extents[:, 1] - 1, image.starts]
    last = evidence[evidence < region_end].max()
    stored = image.pointers[~image.is_code(image.pointers[:, 0]), 1]
    taken = np.r_[code.targets((code.flow < Flow.NOP) & (code.address <= last)), stored]
    taken = taken[(taken > last) & (code.frame[code.row_at(taken)] != Frame.PROLOGUE)]
    code.keep((code.address < taken.min(initial=region_end)) | (code.address >= region_end))


def _pieces(image: Image, declared: NDArray) -> list[list[int]]:
    """The executable bytes without the tables and the skimmed functions, cut at each declared start."""
    metadata = np.concatenate([pairs(image.metadata), image.undecoded])
    edges = pairs((region.start, region.end) for region in image.regions)
    cuts = distinct(declared, metadata.ravel(), edges.ravel())
    pieces = np.column_stack([cuts[:-1], cuts[1:]])
    return pieces[image.is_code(pieces[:, 0]) & ~within(metadata, pieces[:, 0])].tolist()


def _survey(image: Image, code: Code, declared: NDArray) -> Listing:
    called = distinct(code.target[code.having(Flow.CALL)])
    called = called[image.is_code(called) & ~within(image.extents, called) & (not image.complete)]
    called = called[~within(image.undecoded, called)]
    starts = distinct(declared, called)
    switches = read_switches(image, code, starts)
    held = image.pointers[~within(switches.tables, image.pointers[:, 0]) & ~image.is_code(image.pointers[:, 0]), 1]
    # On ARM, the lowest bit of a code address says that the code is Thumb.
    taken = distinct(held, code.targets(code.flow == Flow.PLAIN) & ~int(image.architecture == "arm"))
    taken = taken[image.is_code(taken) & ~within(switches.tables, taken) & ~within(image.undecoded, taken)]
    return Listing(code, starts, taken, switches)


def _after_junk(code: Code, addresses: NDArray) -> NDArray[np.bool_]:
    """Whether there is a reason, just before each address, for the decoder to have lost step."""
    if not len(code):
        return np.zeros(len(addresses), bool)
    nearby = code.flow[np.maximum(code.row_from(addresses)[:, None] - np.arange(1, 9), 0)]
    return ((nearby == Flow.JUNK) | (nearby >= Flow.JUMP)).any(axis=1)


def _data_in_code(image: Image, listing: Listing) -> NDArray[np.int64]:
    """Bytes that are read as data stay data up to the next sign of code."""
    code, tables = listing.code, listing.switches.tables
    read = distinct(code.target[code.having(Flow.ACCESS, Flow.TABLE)], tables[:, 0])
    read = read[image.is_code(read) & (find(listing.starts, read) < 0)]
    # Code also reads and patches code. Data follows a jump, a return or other data.
    read = read[_after_junk(code, read) | within(tables, read)]
    if not len(read):
        return pairs()
    traps = code.having(Flow.TRAP)
    after_traps = code.address[traps][np.r_[np.diff(traps) > 1, True][: len(traps)]] + 1
    jumps = code.having(Flow.BRANCH, Flow.JUMP)
    jumps = jumps[(code.target[jumps] > code.address[jumps])]
    signs = distinct(
        listing.starts,
        listing.taken,
        listing.switches.cases[:, 1],
        image.extents[:, 1],
        after_traps[after_traps % 16 == 0],
        np.array([region.end for region in image.regions]),
    )
    signs = signs[~within(tables, signs) & (find(read, signs) < 0)]
    ends = np.r_[signs, image.span][np.searchsorted(signs, read, "right")]
    # A jump from before the data to a place beyond its start shows that the code goes on there.
    following = np.minimum(np.searchsorted(read, code.target[jumps]) - 1, len(read) - 1)
    over = (following >= 0) & (code.address[jumps] < read[following]) & ~within(tables, code.target[jumps])
    over &= ~within(np.column_stack([read, ends]), code.address[jumps])
    np.minimum.at(ends, following[over], code.target[jumps[over]])
    return np.column_stack([read, np.minimum(ends, np.r_[read[1:], image.span])])
