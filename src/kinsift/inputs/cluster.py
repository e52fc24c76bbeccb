"""Reading on a Dask cluster. Each Dask worker runs the same `Reader`, with its limits, on a few files at a time."""

from __future__ import annotations

import pickle
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from kinsift import __version__
from kinsift.errors import InputError
from kinsift.filetypes.filetype import LONGEST_HEAD_BYTES
from kinsift.filetypes.identify import type_to_open
from kinsift.inputs.extracted import Condenser
from kinsift.inputs.file_reader import Item, Piece, Reader, Task
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.walk import File, describe_os_error
from kinsift.programs.program import EXTRACTOR_VERSION
from kinsift.samples import Failure, Kind

CONNECT_SECONDS = 30
_VERSION = f"kinsift {__version__} with extractor {EXTRACTOR_VERSION}"
_CHUNK_FILES = 8
_LARGEST_CHUNK = 256
_CHUNK_BYTES = 32 << 20
_CHUNKS_AHEAD = 4  # per thread of the cluster
_ROSTER_SECONDS = 5
_ATTEMPTS = 3  # each of which Dask itself repeats when a worker dies


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """A Dask client with at least one worker. Raises InputError if the scheduler cannot be reached or is lost."""
    try:
        import dask
        from distributed import Client
        from distributed.comm import CommClosedError
    except ModuleNotFoundError as error:
        raise InputError("--scheduler needs Dask: pip install 'kinsift[cluster]'") from error
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from error
    # Models and samples travel inside tasks on purpose: unlike scattered data, they outlive a worker.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
        try:
            try:
                client.wait_for_workers(1, timeout=CONNECT_SECONDS)
            except TimeoutError:
                raise InputError(f"the Dask scheduler at {address} has no workers") from None
            _check_versions(client)
            yield client
        except InputError:
            raise
        except Exception as error:
            if isinstance(error, CancelledError | CommClosedError) or client.status != "running":
                raise InputError(f"the Dask scheduler at {address} was lost: run the command again") from error
            _check_versions(client, scheduler_too=True)  # a worker may have joined since
            raise
        finally:
            client.close()


def _check_versions(client: Any, scheduler_too: bool = False) -> None:
    """Another version may be unable even to unpickle a task, and so cannot be left to refuse it."""

    def version() -> str:  # a local function travels as code, and needs nothing of ours to be unpickled
        try:
            from kinsift.inputs.cluster import _VERSION as installed
        except ImportError:
            return "no kinsift that works"
        return installed

    found = [("worker", each) for each in client.run(version, on_error="ignore").values()]
    found += [("scheduler", client.run_on_scheduler(version))] if scheduler_too else []
    for role, theirs in found:
        if theirs != _VERSION:
            raise _other_version(role, theirs, _VERSION)


def _other_version(role: str, theirs: str, ours: str) -> InputError:
    return InputError(f"a Dask {role} has {theirs}, but this is {ours}: install the same everywhere")


@dataclass(frozen=True)
class _Job:
    """What all chunks of one command share."""

    options: ReadOptions
    kind: Kind | None
    version: str
    condenser: Condenser | None = None


@dataclass(frozen=True)
class _Chunk:
    items: list[Item]
    stamps: list[tuple[int, int] | None]  # to tell whether a worker sees the same files under these paths
    readable: list[bool]  # by the command

    @classmethod
    def of(cls, items: list[Item]) -> _Chunk:
        return cls(items, list(map(_stamp, items)), list(map(_is_readable, items)))

    def is_at_hand(self) -> bool:
        """On a worker, which may run as another user, or see other files under these paths."""
        wanted = (item for item, is_readable in zip(self.items, self.readable, strict=True) if is_readable)
        return list(map(_stamp, self.items)) == self.stamps and all(map(_is_readable, wanted))


def _is_readable(item: Item) -> bool:
    try:
        if isinstance(item, File):
            item.open().close()
    except OSError:
        return False
    return True


def _stamp(item: Item) -> tuple[int, int] | None:
    if not (isinstance(item, File) and isinstance(item.content, Path)):
        return None
    try:
        status = item.content.stat()
    except OSError:
        return None
    return status.st_size, int(status.st_mtime)


@cache
def _warm_reader(options: ReadOptions) -> Reader:
    return Reader(options)


@lru_cache(2)
def _loaded(task: bytes) -> Task:
    return pickle.loads(task)


def _work(job: _Job, task: bytes, chunk: _Chunk) -> tuple[int, list[Any]] | None:
    """On a Dask worker: the number of samples and their results, or None if it cannot read the files."""
    if job.version != _VERSION:
        raise _other_version("worker", _VERSION, job.version)
    if not chunk.is_at_hand():
        return None
    pieces = list(_warm_reader(job.options).read_files(chunk.items, job.kind, job.condenser))
    return sum(piece.count for piece in pieces), list(_loaded(task)(pieces))


def read_on_cluster(
    files: Iterable[File | Failure],
    options: ReadOptions,
    kind: Kind | None,
    task: Task,
    count: Callable[[int], None],
    condenser: Condenser | None = None,
) -> Iterator[Any]:
    """What `task` makes of the files' pieces, once each and in order, whichever workers come and go."""
    with connect(str(options.scheduler)) as client, Reader(options) as reader:
        job = _Job(replace(options, jobs=1, labels=None, scheduler=None), kind, _VERSION, condenser)
        dispatcher = _Dispatcher(client, job, task)
        for samples, results in dispatcher.run(_chunks(_small_items(files, reader, kind))):
            count(samples)
            yield from results


def _small_items(files: Iterable[File | Failure], reader: Reader, kind: Kind | None) -> Iterator[Item]:
    """A large archive or table is opened here, so that the whole cluster shares its members or rows."""
    for file in files:
        for member in reader.unpack(file, kind) if isinstance(file, File) and _is_large_archive(file) else [file]:
            if not isinstance(member, File):
                yield member
            elif member.size > _CHUNK_BYTES and reader.holds_data(member, kind):
                yield from reader.read_files([member], kind)
            else:  # a worker's working folder is not ours
                yield replace(member, content=member.content.absolute()) if isinstance(member.content, Path) else member


def _is_large_archive(file: File) -> bool:
    with suppress(OSError):  # the worker will report it
        if file.size > _CHUNK_BYTES:
            return bool(type_to_open(file.read(LONGEST_HEAD_BYTES), file.name, opens_programs=False))
    return False


def _chunks(items: Iterable[Item]) -> Iterator[list[Item]]:
    """Small at first, to share a short job out evenly; then larger, to spare the scheduler."""
    chunk: list[Item] = []
    size = 0
    for seen, item in enumerate(items):
        chunk.append(item)
        size += getattr(item, "size", 0)
        if len(chunk) >= min(_CHUNK_FILES + seen // 100, _LARGEST_CHUNK) or size >= _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


class _Dispatcher:
    def __init__(self, client: Any, job: _Job, task: Task) -> None:
        import cloudpickle

        self._client, self._job, self._task = client, job, task
        self._shared = client.submit(bytes, cloudpickle.dumps(task), key=f"kinsift-model-{uuid.uuid4().hex}")
        self._sends_contents = False
        self._roster: dict[str, int] = {}
        self._roster_time = -float("inf")

    def run(self, chunks: Iterable[list[Item]]) -> Iterator[tuple[int, list[Any]]]:
        window: deque[tuple[int, list[Item], Any]] = deque()
        for number, items in enumerate(chunks):
            window.append((number, items, self._submit(number, items)))
            while len(window) > _CHUNKS_AHEAD * sum(self._threads().values()):
                yield self._result(*window.popleft())
        while window:
            yield self._result(*window.popleft())

    def _threads(self) -> dict[str, int]:
        if time.monotonic() - self._roster_time > _ROSTER_SECONDS:
            self._roster, self._roster_time = dict(sorted(self._client.nthreads().items())), time.monotonic()
        return self._roster

    def _submit(self, number: int, items: list[Item]) -> Any:
        items = [self._with_contents(item) for item in items] if self._sends_contents else items
        # Dask would crowd every task on the worker that holds the model. Idle workers still steal from busy ones.
        workers = list(self._threads())
        placing = {"workers": [workers[number % len(workers)]], "allow_other_workers": True} if workers else {}
        key = f"kinsift-read-{uuid.uuid4().hex}"
        return self._client.submit(
            _work, self._job, self._shared, _Chunk.of(items), key=key, priority=-number, **placing
        )

    def _result(self, number: int, items: list[Item], future: Any) -> tuple[int, list[Any]]:
        from distributed import KilledWorker

        for attempt in range(1, _ATTEMPTS + 1):
            try:
                if (result := future.result()) is not None:
                    return result
                self._sends_contents = True
            except KilledWorker:
                pass
            if attempt < _ATTEMPTS:
                future = self._submit(number, items)
        pieces = [Piece.failed(item, "Dask workers kept dying while they held this file") for item in items]
        return sum(piece.count for piece in pieces), list(self._task(pieces))

    def _with_contents(self, item: Item) -> Item:
        if not isinstance(item, File):
            return item
        try:
            self._job.options.limits.check_file_size(item.size)
            return replace(item, content=item.read())
        except InputError as error:
            return Failure(item.origin, str(error))
        except OSError as error:
            return Failure(item.origin, describe_os_error(error))
