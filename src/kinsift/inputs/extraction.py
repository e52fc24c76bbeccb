"""From a file to its `Program`, by the shortest way: memory, the store, or a worker."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

from kinsift.errors import InputError
from kinsift.inputs import store
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.walk import File
from kinsift.inputs.workers.pool import TaskFailed, Workers
from kinsift.programs.program import Program
from kinsift.samples import Batch

_MOST_REFUSALS = 10_000
_log = logging.getLogger(__name__)


def extract_entry(emit: Callable[[Any], None], data: bytes, base_address: int | None, for_store: bool) -> None:
    """The worker's task: the program, and its entry if the store wants one."""
    from kinsift.programs.read import read_program

    program = read_program(data, base_address=base_address)
    emit((program, store.encode(program) if for_store else None))


def _modules_for(data: bytes) -> list[str]:
    """The slow imports behind the commonest formats."""
    native = ["pe", "elf", "native.x86"] if data.startswith((b"MZ", b"\x7fELF")) else []
    return [__name__, *(f"kinsift.programs.{name}" for name in ("read", *native))]


class Extractor:
    """Serves one run, from many threads. Copies of a file are extracted once, with or without the store."""

    def __init__(self, options: ReadOptions, workers: Workers) -> None:
        self._options = options
        self._workers = workers
        self._store = store.Store(store.cache_folder(), options.base_address) if options.cache else None
        self._lock = threading.Lock()
        self._turns: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()
        self._alive: WeakValueDictionary[str, Program] = WeakValueDictionary()
        self._refusals: dict[str, str] = {}

    def read(self, file: File) -> Batch:
        origin, limits = file.origin, self._options.limits
        try:
            limits.check_file_size(file.size)
            data = file.read(file.size)
            origin = origin.with_hashes(data)
            program = self._extract_once(str(origin.sha256), data)
        except (TaskFailed, InputError) as error:
            return Batch.failed(origin, str(error))
        return Batch("program", [origin], [program])

    def _extract_once(self, sha256: str, data: bytes) -> Program:
        with self._lock:
            turn = self._turns.setdefault(sha256, threading.Semaphore())
        with turn:
            if reason := self._refusals.get(sha256):
                raise TaskFailed(reason)
            program = self._alive.get(sha256) or (self._store and self._store.get(sha256))
            if not program:
                _log.debug("extracting %s, of %d bytes", sha256, len(data))
                task = f"{__name__}:extract_entry", data, self._options.base_address, bool(self._store)
                try:
                    ((program, entry),) = self._workers.run(*task, preload=_modules_for(data))
                except TaskFailed as error:
                    if len(self._refusals) >= _MOST_REFUSALS:
                        self._refusals.clear()
                    self._refusals[sha256] = str(error)
                    raise
                if self._store:
                    self._store.put(sha256, entry)
            self._alive[sha256] = program
            return program
