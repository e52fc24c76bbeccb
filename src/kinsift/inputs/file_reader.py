"""The way from paths to samples: walk, unpack, then parse, each file on its own."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any, Self

from kinsift.errors import InputError
from kinsift.filetypes.filetype import HEAD_BYTES, LONGEST_HEAD_BYTES
from kinsift.filetypes.identify import executable_type, may_carry, type_to_open
from kinsift.inputs.containers.members import REST
from kinsift.inputs.containers.survey import may_hold_more
from kinsift.inputs.extracted import Condenser
from kinsift.inputs.formats.detection import Format, data_format, plugin_format
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.padded import trimmed
from kinsift.inputs.program_extractor import Extractor
from kinsift.inputs.split_archives import put_together
from kinsift.inputs.store import is_stored
from kinsift.inputs.traits import Traits
from kinsift.inputs.walk import File, describe_os_error
from kinsift.inputs.workers.ordered import flat_map_in_order
from kinsift.inputs.workers.pool import TaskFailed, Workers
from kinsift.inputs.workers.warm_up import FILES_LOOKED_AT, modules_for_run
from kinsift.samples import PLURALS, Batch, Failure, Kind, Origin

_FILES_AHEAD = 64  # per worker: enough that one slow file leaves none idle
_ARCHIVES_AHEAD = 2
_SMALL_BYTES = 64 << 10
_BUNDLE_FILES = 32
_HASHED_BYTES = 1 << 20
_UNPACKER = "kinsift.inputs.containers.unpacker"


@dataclass(frozen=True)
class Piece:
    """A file's sample, or one block of its rows."""

    batch: Batch
    file: str
    size: int  # of the file
    traits: Traits = Traits()  # of a program  # noqa: RUF009 - it is frozen

    @property
    def origin(self) -> Origin:
        """Of its first sample, or else its first failure."""
        return self.batch.origins[0] if self.batch.origins else self.batch.failures[0].origin

    @property
    def count(self) -> int:
        return len(self.batch.origins) + len(self.batch.failures)

    @classmethod
    def failed(cls, item: Item, reason: str) -> Piece:
        if isinstance(item, Piece):
            return replace(item, batch=item.batch.refusing(dict.fromkeys(range(len(item.batch.origins)), reason)))
        failure = item if isinstance(item, Failure) else Failure(item.origin, reason)
        return cls(Batch("program", [], [], [failure]), item.origin.id, 0)


Item = File | Failure | Piece
# What a Dask worker does with the pieces that it has read.
Task = Callable[[Iterable[Piece]], Iterable[Any]]


@dataclass(frozen=True)
class _Bundle:
    """Small files that go to a worker together, since the trip costs more than reading one."""

    files: list[tuple[Format, File]]

    @property
    def size(self) -> int:
        return sum(file.size for _, file in self.files)


class Reader:
    """Keeps its workers warm until it is closed. Several threads may read through one."""

    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        self._workers = Workers(options.limits)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._workers.close()

    def read_files(
        self, files: Iterable[Item], kind: Kind | None, condenser: Condenser | None = None
    ) -> Iterator[Piece]:
        """Each file or row comes out once, in order. With `kind`, samples of any other kind are failures."""
        threads, files = self.options.workers, self._prepared_for(iter(files))
        parse = partial(self._pieces, kind=kind, extractor=Extractor(self.options, self._workers, condenser))
        unpack = partial(self.unpack, kind=kind)
        unpacked = flat_map_in_order(unpack, self._bundled(files, kind), threads=threads, ahead=_ARCHIVES_AHEAD)
        parsed = flat_map_in_order(parse, self._bundled(unpacked, kind), threads=threads, ahead=_FILES_AHEAD)
        with closing(unpacked), closing(parsed):
            yield from chain.from_iterable(parsed)

    def _prepared_for(self, files: Iterator[Item]) -> Iterator[Item]:
        first = list(islice(files, FILES_LOOKED_AT))
        contents = (file.content for file in first if isinstance(file, File))
        self._workers.preloaded = modules_for_run([each for each in contents if isinstance(each, Path)])
        return chain(first, files)

    def holds_data(self, file: File, kind: Kind | None) -> bool:
        with suppress(OSError):
            return self._format(file, kind) is not None
        return False

    def unpack(self, file: Item | _Bundle, kind: Kind | None = "program") -> Iterator[Any]:
        """The file itself, or else its line and its innermost members."""
        if not isinstance(file, File) or file.details:
            yield file
            return
        has_line = False
        try:
            file, may_hold = self._screened(put_together(file, self.options.limits), kind)
            if not may_hold:
                yield file
                return
            for item in self._workers.run(f"{_UNPACKER}:unpack", file, self.options, kind):
                has_line = has_line or item.origin.id == file.id
                yield item
        except TaskFailed as error:
            rest = Origin(f"{file.id}!{REST}", family=file.family, holder=file.origin)
            yield Failure(rest if has_line else file.origin, f"{error}; the rest of the archive was not read")
        except InputError as error:
            yield Failure(file.origin, str(error))
        except OSError as error:
            yield Failure(file.origin, describe_os_error(error))

    def _screened(self, file: File, kind: Kind | None) -> tuple[File, bool]:
        """The file with its hashes, where they are needed, and whether a worker has to look inside."""
        head, opens_programs = file.read(LONGEST_HEAD_BYTES), kind in (None, "program")
        if type_to_open(head, file.name, opens_programs):
            return _with_streamed_hashes(file) if opens_programs else file, True
        if not (opens_programs and may_carry(head, file.name)) or file.size > self.options.limits.file_bytes:
            return file, False
        is_executable = executable_type(head) is not None
        if not is_executable and self.holds_data(file, kind):
            return file, False
        data = file.read(file.size)
        file = replace(file, content=data, details=file.origin.with_hashes(data))
        file = trimmed(file)
        return file, not is_stored(file, self.options) and (not is_executable or may_hold_more(file.read()))

    def _bundled(self, items: Iterable[Item | _Bundle], kind: Kind | None) -> Iterator[Item | _Bundle]:
        for is_light, run in groupby((self._if_light(item, kind) for item in items), lambda pair: bool(pair[0])):
            if is_light:
                while files := list(islice(run, _BUNDLE_FILES)):
                    yield _Bundle(files)
            else:
                yield from (item for _, item in run)

    def _if_light(self, item: Item | _Bundle, kind: Kind | None) -> tuple[Any, Any]:
        """The format and the file in memory, if it may join a bundle. Otherwise None and the item."""
        if kind != "program" and isinstance(item, File) and item.size <= _SMALL_BYTES:
            with suppress(OSError):
                content = item.read(_SMALL_BYTES + 1)
                file = replace(item, content=content)
                if len(content) == item.size and not type_to_open(content, file.name, opens_programs=False):
                    format = self._format(file, kind)
                    if format and format.light and kind in (None, *format.kinds):
                        return format, file
        return None, item

    def _pieces(self, item: Item | _Bundle, kind: Kind | None, extractor: Extractor) -> Iterator[list[Piece]]:
        if isinstance(item, _Bundle):
            batches = [None] * len(item.files)
            with suppress(TaskFailed):
                (batches,) = self._workers.run("kinsift.inputs.formats.task:read_bundle", item.files, self.options)
            # What failed is read again alone, which tells whose fault it was, and why.
            yield [
                piece
                for (_, file), batch in zip(item.files, batches, strict=True)
                for piece in ([Piece(batch, file.id, file.size)] if batch else self._parse(file, kind, extractor))
            ]
        elif isinstance(item, File):
            yield from ([piece] for piece in self._parse(item, kind, extractor))
        else:
            yield [item if isinstance(item, Piece) else Piece.failed(item, item.reason)]

    def _format(self, file: File, kind: Kind | None) -> Format | None:
        if self.options.base_address is not None:
            return None
        head = file.read(HEAD_BYTES)
        # An installer's pictures and tables are no samples to learn from.
        is_program = kind == "program" or (kind is None and file.origin.wrapped)
        format = None if is_program else data_format(file.id, head, wanted=kind, given=file.given)
        return format or plugin_format(head)

    def _parse(self, file: File, kind: Kind | None, extractor: Extractor) -> Iterator[Piece]:
        begun = False
        try:
            format = self._format(file, kind)
            if kind and kind not in (format.kinds if format else ("program",)):
                raise TaskFailed(f"not a file of {PLURALS[kind]}, which the model takes")
            if format is None:
                batch, traits = extractor.read(file)
                yield Piece(batch, file.id, file.size, traits)
                return
            file = replace(file, details=Origin(file.id, family=file.family, holder=file.origin.holder))
            for batch in self._workers.run("kinsift.inputs.formats.task:read_data", format, file, self.options):
                if kind and batch.origins and batch.kind != kind:
                    raise TaskFailed(f"holds {PLURALS[batch.kind]}, but the model takes {PLURALS[kind]}")
                begun = True
                yield Piece(replace(batch, kind=kind or batch.kind), file.id, file.size)
        except TaskFailed as error:
            reason = f"{error}; the rest of the file was not read" if begun else str(error)
            yield Piece(Batch.failed(file.origin, reason), file.id, file.size)
        except OSError as error:
            yield Piece(Batch.failed(file.origin, describe_os_error(error)), file.id, file.size)


def _with_streamed_hashes(file: File) -> File:
    digests = {name: hashlib.new(name, usedforsecurity=False) for name in ("sha256", "sha1", "md5")}
    with file.open() as stream:
        while block := stream.read(_HASHED_BYTES):
            for digest in digests.values():
                digest.update(block)
    sha256, sha1, md5 = (digest.hexdigest() for digest in digests.values())
    return replace(file, details=replace(file.origin, sha256=sha256, sha1=sha1, md5=md5, size=file.size))
