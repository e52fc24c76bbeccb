"""What a wrapper stands for, where its family is learned or where one answer is needed for the whole file."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from kinsift.inputs.file_reader import Piece
from kinsift.samples import Batch, Origin

Pick = Callable[[list[Batch]], int]  # from programs, each a batch of one, to the place of one of them


def payloads(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """Without companions, and without the lines of wrappers and their documents. A wrapper that gave nothing stays."""
    empty: Piece | None = None  # the outermost wrapper, while nothing has come of it
    for piece in pieces:
        if not piece.count:
            continue
        origin, verdict = piece.origin, None if piece.batch.origins else piece.batch.failures[0].verdict
        if empty and not origin.wrapped:
            yield _without_payload(empty)
            empty = None
        is_companion = origin.companion and verdict is None
        if not origin.wrapped and (verdict == "container" or is_companion):
            empty = piece
        elif not origin.wrapped or not (is_companion or verdict in ("container", "unsupported")):
            empty = None
            yield piece
    if empty:
        yield _without_payload(empty)


def main_program(pieces: list[Piece], pick: Pick | None = None) -> Batch:
    """Of one submitted file: its own code, the only program in an archive, or the largest of a wrapper's payload.

    `pick` may choose another of a wrapper's or carrier's programs. It gets that one first.
    """
    kept = list(payloads(pieces))
    programs = [piece for piece in kept if piece.batch.origins]
    samples = {_outermost_sample(piece.origin) for piece in programs}
    if len(samples) > 1 or (not programs and len(kept) > 1 and not kept[0].origin.wrapped):
        return Batch.failed(pieces[0].origin.submitted, "an archive of several files, where one is needed")
    if not programs:
        return kept[0].batch
    carriers = [piece for piece in programs if piece.origin.id in samples]
    main = max(carriers or programs, key=lambda piece: piece.size)
    others = [piece for piece in pieces if piece.batch.origins and piece is not main]
    if pick and others:
        candidates = [main, *others]
        main = candidates[pick([piece.batch for piece in candidates])]
    return replace(main.batch, origins=[replace(main.origin, has_members=False)])


def _outermost_sample(origin: Origin) -> str:
    """The id of the outermost wrapper or carrier that holds it, or else its own."""
    return next(each.id for each in origin.lineage() if not each.wrapped)


def _without_payload(piece: Piece) -> Piece:
    if piece.batch.origins:  # a carrier that was taken for a self-extractor
        return piece
    (failure,) = piece.batch.failures
    bare = replace(failure, reason="a wrapper that holds no program of its authors' own")
    return replace(piece, batch=replace(piece.batch, failures=[bare]))
