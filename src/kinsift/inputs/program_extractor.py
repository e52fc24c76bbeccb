"""From a file to its program, whole or condensed, by the shortest way: memory, the store, or a worker."""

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
from kinsift.inputs.extracted import Condenser, Extracted, Summary
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.traits import Traits, traits_of
from kinsift.inputs.unsupported import is_program, unsupported
from kinsift.inputs.walk import File
from kinsift.inputs.workers.pool import TaskFailed, Workers
from kinsift.inputs.workers.warm_up import modules_for
from kinsift.programs.padding.removal import without_padding
from kinsift.programs.program import Program, UnsupportedProgram
from kinsift.programs.read import read_program
from kinsift.samples import Batch, Failure, Origin

_MOST_REFUSALS = 10_000
_MOST_CONDENSED = 512  # that are remembered, at about 50 kB each
_log = logging.getLogger(__name__)
_Key = tuple[str, int | None]  # a hash and a base address


class _NoReader(TaskFailed):
    """The program is sound, but of a kind that kinsift does not read."""


class _Request(NamedTuple):
    data: bytes
    name: str
    base_address: int | None
    packer: str | None  # that unpacking has taken off


def extract_entry(
    emit: Callable[[Any], None], source: _Request | Program, condenser: Condenser | None, for_store: bool
) -> None:
    """The worker's task: what is kept and the program's entry if the store wants one, or why no reader takes it."""
    try:
        program = source if isinstance(source, Program) else _program_of(source)
    except UnsupportedProgram as error:
        return emit((str(error), None))
    emit((Extracted.of(program, condenser), store.encode(program) if for_store else None))


def _program_of(request: _Request) -> Program:
    program = read_program(request.data, base_address=request.base_address, name=request.name)
    return replace(program, packer=request.packer) if request.packer else program


class Extractor:
    """Serves one run, from many threads. Copies of a file are extracted once, with or without the store."""

    def __init__(self, options: ReadOptions, workers: Workers, condenser: Condenser | None = None) -> None:
        self._options = options
        self._workers = workers
        self._condenser = condenser
        self._folder = store.cache_folder() if options.cache else None
        self._fingerprint = condenser.fingerprint() if condenser and options.cache else ""
        self._most_stored_bytes = store.size_limit()
        self._lock = threading.Lock()
        self._turns: WeakValueDictionary[_Key, threading.Semaphore] = WeakValueDictionary()
        self._alive: WeakValueDictionary[_Key, Program] = WeakValueDictionary()
        self._condensed: dict[_Key, Extracted] = {}
        self._refusals: dict[_Key, TaskFailed] = {}

    def read(self, file: File) -> tuple[Batch, Traits]:
        origin = file.origin
        try:
            self._options.limits.check_file_size(file.size)
        except InputError as error:
            return _only(Failure(replace(origin, size=file.size), str(error)))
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
            sample, summary = self._extract_once(digest + _reading_by_name(request), request, file.program)
        except _NoReader as error:
            return _only(Failure(origin, str(error), "unsupported"))
        except TaskFailed as error:
            is_unknown = not has_reader and base_address is None
            return _only(unsupported(origin) if is_unknown else Failure(origin, str(error)))
        origin = _described(origin, summary, data)
        traits = traits_of(origin, data, summary) if isinstance(file.content, bytes) else Traits()
        if traits.seems_stock and origin.wrapped:
            origin = replace(origin, companion=True)
        return Batch("program", [origin], [sample]), traits

    def _extract_once(self, digest: str, request: _Request, ready: Program | None) -> Extracted:
        key = digest, request.base_address
        kept = store.Store(self._folder, request.base_address, self._most_stored_bytes) if self._folder else None
        with self._lock:
            turn = self._turns.setdefault(key, threading.Semaphore())
        with turn:
            if refusal := self._refusals.get(key):
                raise type(refusal)(*refusal.args)
            try:
                if self._condenser:
                    extracted = self._condensed.get(key) or self._condense(digest, request, ready, kept)
                    _remember(self._condensed, key, extracted, _MOST_CONDENSED)
                    return extracted
                program = self._alive[key] = self._alive.get(key) or self._whole(digest, request, ready, kept)
                return Extracted.of(program)
            except TaskFailed as error:
                without_traceback = type(error)(*error.args)  # which holds the file
                _remember(self._refusals, key, without_traceback, _MOST_REFUSALS)
                raise

    def _whole(self, digest: str, request: _Request, ready: Program | None, kept: store.Store | None) -> Program:
        program: Program = _at_hand(digest, ready, kept) or self._in_worker(digest, request, kept).sample
        return program

    def _condense(self, digest: str, request: _Request, ready: Program | None, kept: store.Store | None) -> Extracted:
        assert self._condenser
        name = f"{digest}.{self._fingerprint}"
        if kept and (extracted := kept.get_condensed(name, self._condenser)):
            return extracted
        program = _at_hand(digest, ready, kept)
        extracted = self._in_worker(digest, program, None) if program else self._in_worker(digest, request, kept)
        if kept:
            kept.put(name, store.encode_condensed(extracted))
        return extracted

    def _in_worker(self, digest: str, source: _Request | Program, kept: store.Store | None) -> Extracted:
        _log.debug("extracting %s", digest)
        modules = modules_for(b"" if isinstance(source, Program) else source.data)
        modules += [type(self._condenser).__module__] if self._condenser else []
        task = f"{__name__}:extract_entry", source, self._condenser, bool(kept)
        ((extracted, entry),) = self._workers.run(*task, preload=modules)
        if not isinstance(extracted, Extracted):
            raise _NoReader(extracted)
        if kept:
            kept.put(digest, entry)
        return extracted


def _at_hand(digest: str, ready: Program | None, kept: store.Store | None) -> Program | None:
    """The program, if it needs no reading: it is stored, or it is a script, which was read as it was opened."""
    if kept and (program := kept.get(digest)):
        return program
    if kept and ready:
        kept.put(digest, store.encode(ready))
    return ready


def _remember(memory: dict[_Key, Any], key: _Key, value: object, most: int) -> None:
    if len(memory) >= most:
        memory.clear()
    memory[key] = value


def _reading_by_name(request: _Request) -> str:
    """Where the suffix chooses the reader, the same bytes give another program under another name."""
    type = next(readable_types(request.data, request.name), None)
    return type.suffixes[0] if type and type.suffixes else ""


def _only(failure: Failure) -> tuple[Batch, Traits]:
    return Batch("program", [], [], [failure]), Traits()


def _described(origin: Origin, program: Summary, data: bytes) -> Origin:
    type = program.format if origin.type in (None, "data", "text") else origin.type
    origin = replace(origin, type=type, packer=program.packer)
    if program.sample_sha256:
        return replace(origin, sha256=program.sample_sha256, sha1=None, md5=None)
    if origin.has_members or program.packer or program.is_opaque:
        return origin
    return replace(origin, remark=unread_remark(data, len(data)))
