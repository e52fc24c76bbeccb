"""From a file to its `Program`, by the shortest way: memory, the store, or a worker."""

from __future__ import annotations

import hashlib
import logging
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from kinsift.errors import InputError
from kinsift.filetypes.identify import executable_type, identify, readable_types
from kinsift.inputs import store
from kinsift.inputs.containers.survey import unread_remark
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.unsupported import is_program, unsupported
from kinsift.inputs.walk import File
from kinsift.inputs.workers.pool import TaskFailed, Workers
from kinsift.inputs.workers.warm_up import modules_for
from kinsift.programs.padding.removal import without_padding
from kinsift.programs.program import Program, UnsupportedProgram
from kinsift.programs.read import read_program
from kinsift.samples import Batch, Failure, Origin

_MOST_REFUSALS = 10_000
_log = logging.getLogger(__name__)
_Key = tuple[str, int | None]  # a hash and a base address


class _NoReader(TaskFailed):
    """The program is sound, but of a kind that kinsift does not read."""


class _Request(NamedTuple):
    data: bytes
    name: str
    base_address: int | None
    packer: str | None  # that unpacking has taken off


def extract_entry(emit: Callable[[Any], None], request: _Request, for_store: bool) -> None:
    """The worker's task: the program and its entry if the store wants one, or else why no reader takes it."""
    try:
        program = read_program(request.data, base_address=request.base_address, name=request.name)
    except UnsupportedProgram as error:
        return emit((str(error), None))
    program = replace(program, packer=request.packer) if request.packer else program
    emit((program, store.encode(program) if for_store else None))


class Extractor:
    """Serves one run, from many threads. Copies of a file are extracted once, with or without the store."""

    def __init__(self, options: ReadOptions, workers: Workers) -> None:
        self._options = options
        self._workers = workers
        self._folder = store.cache_folder() if options.cache else None
        self._most_stored_bytes = store.size_limit()
        self._lock = threading.Lock()
        self._turns: WeakValueDictionary[_Key, threading.Semaphore] = WeakValueDictionary()
        self._alive: WeakValueDictionary[_Key, Program] = WeakValueDictionary()
        self._refusals: dict[_Key, TaskFailed] = {}

    def read(self, file: File) -> Batch:
        origin = file.origin
        try:
            self._options.limits.check_file_size(file.size)
        except InputError as error:
            return Batch.failed(replace(origin, size=file.size), str(error))
        data, base_address = file.read(file.size), self._options.base_address_of(file.id)
        origin = origin if origin.sha256 else origin.with_hashes(data)
        if not origin.type and (executable := executable_type(data)):
            origin = replace(origin, type=executable.name)
        has_reader = is_program(file) or not (data or origin.wrapped)  # an empty file is a failed download
        if not has_reader:
            origin = replace(origin, type=origin.type or identify(data, file.name).name)
            if origin.type != "data" and (base_address is None or origin.type != "text"):
                return _only(unsupported(origin))
        request = _Request(without_padding(data), file.name, base_address, origin.packer)
        # Whatever is stored under a file's own hash is taken to carry nothing.
        digest = f"{hashlib.sha256(data).hexdigest()}-carrier" if origin.has_members else str(origin.sha256)
        try:
            program = self._extract_once(digest + _reading_by_name(request), request, file.program)
        except _NoReader as error:
            return _only(Failure(origin, str(error), "unsupported"))
        except TaskFailed as error:
            is_unknown = not has_reader and base_address is None
            return _only(unsupported(origin) if is_unknown else Failure(origin, str(error)))
        return Batch("program", [_described(origin, program, data)], [program])

    def _extract_once(self, digest: str, request: _Request, ready: Program | None) -> Program:
        data, base_address = request.data, request.base_address
        key = digest, base_address
        kept = store.Store(self._folder, base_address, self._most_stored_bytes) if self._folder else None
        with self._lock:
            turn = self._turns.setdefault(key, threading.Semaphore())
        with turn:
            if refusal := self._refusals.get(key):
                raise type(refusal)(*refusal.args)
            program = self._alive.get(key) or (kept and kept.get(digest))
            if not program and ready:
                program = ready
                if kept:
                    kept.put(digest, store.encode(program))
            if not program:
                _log.debug("extracting %s, of %d bytes", digest, len(data))
                task = f"{__name__}:extract_entry", request, bool(kept)
                try:
                    ((program, entry),) = self._workers.run(*task, preload=modules_for(data))
                    if isinstance(program, str):
                        raise _NoReader(program)
                except TaskFailed as error:
                    if len(self._refusals) >= _MOST_REFUSALS:
                        self._refusals.clear()
                    self._refusals[key] = type(error)(*error.args)  # without the traceback, which holds the file
                    raise
                if kept:
                    kept.put(digest, entry)
            self._alive[key] = program
            return program


def _reading_by_name(request: _Request) -> str:
    """Where the suffix chooses the reader, the same bytes give another program under another name."""
    type = next(readable_types(request.data, request.name), None)
    return type.suffixes[0] if type and type.suffixes else ""


def _only(failure: Failure) -> Batch:
    return Batch("program", [], [], [failure])


def _described(origin: Origin, program: Program, data: bytes) -> Origin:
    type = program.format if origin.type in (None, "data", "text") else origin.type
    origin = replace(origin, type=type, packer=program.packer)
    if program.sample_sha256:
        return replace(origin, sha256=program.sample_sha256, sha1=None, md5=None)
    if origin.has_members or program.packer or program.opaque:
        return origin
    return replace(origin, remark=unread_remark(data, len(data)))
