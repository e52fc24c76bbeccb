"""Which of a sample's programs are its family's. The others are judged like any program, but never learned.

A bundle is all that came as one sample: a wrapper, a carrier or an archive, with its members at every depth.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

from kinsift.inputs.file_reader import Piece
from kinsift.inputs.notes import some
from kinsift.inputs.traits import Traits, name_in_holder
from kinsift.samples import Origin

STOCK = "a stock library, runtime or plug-in that came with a sample; to learn it, give it as a file of its own"
SIGNED = "a signed program beside an unsigned one, and so another's work; to learn it, give it as a file of its own"
DROPPER = "a dropper, whose payload stands for the family; --learn-droppers learns it too"
LOADER = "a little code with a payload that could not be decoded, as any family may have; --learn-droppers learns it"
_NEARLY_ALL_STOCK = "nearly all stock code"
_LARGELY_UNREAD = "largely unread"

# What is typical of a program that carries a helper, and not of a dropper: how many times as much own code it has.
_OUTWEIGHS_PROGRAM, _OUTWEIGHS_SCRIPT = 4, 1
_MOST_LOADER_TOKENS = 3000


class Weight(NamedTuple):
    is_stock: bool  # a known library or runtime, or next to no code beside such
    own_tokens: int
    is_opaque: bool


Weigh = Callable[[Any], Weight]  # of a program, by the knowledge of common code


@dataclass(frozen=True, eq=False)
class _Program:
    origin: Origin
    size: int
    traits: Traits
    weight: Weight
    is_member: bool


def without_companions(
    pieces: Iterable[Piece],
    weigh: Weigh,
    learns_droppers: bool = False,
    is_collection: Callable[[Origin, Origin], bool] = lambda archive, member: False,
) -> Iterator[Piece]:
    """Each program that is not to be learned becomes a failure that says why.

    `is_collection` tells an archive of many samples from one that is a sample.
    """
    bundle: list[Piece] = []
    bundle_id = None
    for piece in pieces:
        if piece.batch.kind != "program" or not piece.count:
            yield piece
            continue
        lineage = list(piece.origin.lineage())
        holders = (each for each in reversed(lineage[1:]) if each.has_members or not is_collection(each, lineage[0]))
        outermost = next(holders, lineage[0])
        if outermost.id != bundle_id:
            yield from _sifted(bundle, bundle_id, weigh, learns_droppers)
            bundle, bundle_id = [], outermost.id
        bundle.append(piece)
    yield from _sifted(bundle, bundle_id, weigh, learns_droppers)


def collections_by(has_label: Callable[[Origin], bool] | None) -> Callable[[Origin, Origin], bool]:
    """An archive is a collection if its members' families come from its folders, or from labels of their own."""
    if has_label is None:
        return lambda archive, member: archive.family != member.family
    is_labelled = lru_cache(16)(has_label)
    return lambda archive, member: not is_labelled(archive)


def _sifted(pieces: list[Piece], bundle_id: str | None, weigh: Weigh, learns_droppers: bool) -> Iterator[Piece]:
    programs = {
        place: _Program(
            piece.origin, piece.size, piece.traits, weigh(piece.batch.samples[0]), piece.origin.id != bundle_id
        )
        for place, piece in enumerate(pieces)
        if piece.batch.origins
    }
    rules = [(STOCK, _stock), (SIGNED, _signed)] + (
        [] if learns_droppers else [(DROPPER, _droppers), (LOADER, _loaders)]
    )
    reasons: dict[_Program, str] = {}
    for reason, rule in rules:
        reasons |= dict.fromkeys(rule([each for each in programs.values() if each not in reasons]), reason)
    for place, piece in enumerate(pieces):
        if (program := programs.get(place)) is None:
            yield piece
        elif program in reasons:
            yield Piece.failed(piece, reasons[program])
        else:
            learned = replace(program.origin, companion=False, remark=_caution(program))
            yield replace(piece, batch=replace(piece.batch, origins=[learned]))


def _stock(programs: Sequence[_Program]) -> list[_Program]:
    """With nothing else beside it, a stock program is the sample: a family may have very little code of its own."""
    sure, likely = [], []
    for each in programs:
        is_stock = each.is_member and (each.traits.seems_stock or each.weight.is_stock)
        if each.origin.wrapped and (each.origin.companion or (is_stock and each.traits.is_library)):
            sure.append(each)
        elif is_stock:
            likely.append(each)
    if len(sure) + len(likely) < len(programs):
        return sure + likely
    libraries = [each for each in likely if each.traits.is_library]
    return sure + libraries * (len(libraries) < len(likely))


def _signed(programs: Sequence[_Program]) -> list[_Program]:
    """Authors who can sign, sign all their files. So a signed host is only there to load the library beside it."""
    folders = defaultdict(list)
    for each in programs:
        if each.is_member and each.origin.holder and each.traits.is_signed is not None:
            folders[each.origin.holder.id, re.sub(r"[^/\\]*$", "", name_in_holder(each.origin))].append(each)
    found = []
    for members in folders.values():
        signed = [each for each in members if each.traits.is_signed]
        unsigned = [each for each in members if not each.traits.is_signed]
        has_library = any(each.traits.is_library for each in unsigned)
        if members[0].origin.wrapped:
            found += [each for each in signed if has_library or (unsigned and each.traits.is_library)]
        elif has_library and all(each.traits.is_library for each in unsigned):  # or else they may be separate samples
            found += signed if not all(each.traits.is_library for each in signed) else []
    return found


def _droppers(programs: Sequence[_Program]) -> list[_Program]:
    """A labelled feed gives a dropper its payload's name, though the same dropper brings other families too."""
    carriers = {each.origin.id: each for each in programs if each.origin.has_members}
    holding = ((carriers.get(holder.id), each) for each in programs for holder in list(each.origin.lineage())[1:])
    return [carrier for carrier, payload in holding if carrier and _only_delivers(carrier, payload)]


def _only_delivers(carrier: _Program, payload: _Program) -> bool:
    if carrier.weight.is_opaque:  # it is left out as that
        return False
    if carrier.origin.companion:  # it may be a self-extractor
        return True
    factor = _OUTWEIGHS_SCRIPT if payload.traits.is_script else _OUTWEIGHS_PROGRAM
    if payload.weight.is_opaque:
        return carrier.size < factor * payload.size
    return carrier.weight.own_tokens < factor * payload.weight.own_tokens


def _loaders(programs: Sequence[_Program]) -> list[_Program]:
    small = (each for each in programs if each.weight.own_tokens < _MOST_LOADER_TOKENS and not each.weight.is_opaque)
    return [each for each in small if each.traits.is_mostly_payload]


def _caution(program: _Program) -> str | None:
    if program.weight.is_opaque:
        return None
    return _NEARLY_ALL_STOCK if program.weight.is_stock else _LARGELY_UNREAD if program.traits.unread_share else None


def cautions(origins: Sequence[Origin]) -> list[str]:
    """On the samples that are learned, although what is learned of them may not be their family's."""
    texts = {
        _NEARLY_ALL_STOCK: "are nearly all a stock host or library, so other files with it may get their family",
        _LARGELY_UNREAD: "are largely data that was not read, so only their host or loader may have been learned",
    }
    found = ((text, [origin.id for origin in origins if origin.remark == remark]) for remark, text in texts.items())
    return [f"{len(ids)} samples {text}: {some(ids)}" for text, ids in found if ids]
