"""Exactly one program for each path, for the commands that go through a program function by function."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from kinsift._util.progress import Progress
from kinsift.errors import InputError
from kinsift.inputs.batches import read_pieces
from kinsift.inputs.companions import Weigh, without_companions
from kinsift.inputs.file_reader import Piece
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.payloads import payloads
from kinsift.inputs.walk import printable_name
from kinsift.programs.program import Program
from kinsift.samples import Origin

_MEMBERS_NAMED = 8


def read_single_programs(
    paths: Sequence[Path], options: ReadOptions, weigh: Weigh, progress: Progress | None = None
) -> list[tuple[Origin, Program]]:
    """A path is a program, a container with one program of its authors' own, or "container!member"."""
    files = [_file_of(path) for path in paths]
    held = defaultdict(list)
    for piece in read_pieces(list(dict.fromkeys(files)), options, "program", progress):
        held[piece.origin.submitted.id].append(piece)
    chosen = (
        _chosen(printable_name(path), held[printable_name(file)], weigh)
        for path, file in zip(paths, files, strict=True)
    )
    return list(map(_program_of, chosen))


def _file_of(path: Path) -> Path:
    """The path itself, or its longest part before a "!" that is a file."""
    if path.is_dir():
        raise InputError(f"{printable_name(path)} is a folder, where one program is needed")
    parts = str(path).split("!")
    for count in range(len(parts), 0, -1):
        if (file := Path("!".join(parts[:count]))).is_file():
            return file
    reason = "not a regular file" if path.exists() else "no such file"
    raise InputError(f"{printable_name(path)}: {reason}")


def _chosen(id: str, pieces: list[Piece], weigh: Weigh) -> Piece:
    within = [piece for piece in pieces if any(each.id == id for each in piece.origin.lineage())]
    if not within:
        raise InputError(f"there is no {id}; {_listing(pieces) or 'that file holds no program'}")
    itself = next((piece for piece in within if piece.origin.id == id and piece.batch.origins), None)
    if itself and (len(within) == 1 or not itself.origin.companion):
        return itself
    own = [each for each in payloads(without_companions(within, weigh, learns_droppers=True)) if each.batch.origins]
    programs = own or [piece for piece in within if piece.batch.origins]
    if len(programs) > 1:
        raise InputError(f"{id} holds {len(programs)} programs, where one is needed; {_listing(programs)}")
    return programs[0] if programs else _most_telling(within)


def _listing(pieces: list[Piece]) -> str:
    ids = [piece.origin.id for piece in sorted(pieces, key=lambda piece: -piece.size) if piece.batch.origins]
    more = ", or another that `kinsift extract` lists" if len(ids) > _MEMBERS_NAMED else ""
    return f"name one of {', '.join(map(repr, ids[:_MEMBERS_NAMED]))}{more}" if ids else ""


def _most_telling(failed: list[Piece]) -> Piece:
    return next((piece for piece in failed if piece.batch.failures[0].verdict == "error"), failed[0])


def _program_of(piece: Piece) -> tuple[Origin, Program]:
    if not piece.batch.origins:
        raise InputError(f"{piece.origin.id} gives no program: {piece.batch.failures[0].reason}")
    program = piece.batch.samples[0]
    if not len(program.addresses):
        raise InputError(f"{piece.origin.id} has no functions that can be read: {program.opaque}")
    return piece.origin, program
