"""Worker processes, so that a parser that crashes, hangs or swells costs only its file."""

from __future__ import annotations

import pickle
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from kinsift.inputs.options import Limits, describe_size
from kinsift.inputs.workers.launch import Launcher
from kinsift.inputs.workers.worker import DONE, FAILED, send

_TICK_SECONDS = 0.05
_BROKEN_PIPE = (OSError, EOFError, ValueError, pickle.UnpicklingError)


class TaskFailed(Exception):
    """The message is the reason shown to the user."""


class _Crashed(TaskFailed):
    pass


class _Process:
    def __init__(self, child: Any, limits: Limits) -> None:
        self.limits = limits
        self.too_slow = f"past the time limit of {limits.seconds:g} seconds"
        self.passed_limit: str | None = None
        self.awaited = False
        self.seconds_waited = 0.0
        self.memory_seen = 0
        self.usage: Any = None
        self.child = child

    def ask(self, request: tuple[str, bytes] | None) -> tuple[int, Any]:
        """Send the request, if any, and wait for the next reply."""
        try:
            if self.usage is None:
                import psutil

                # On Windows the child that we hold may be only a launcher, so the worker tells its own id.
                self.usage = psutil.Process(pickle.load(self.child.stdout))
            self.seconds_waited, self.awaited = 0, True
            if request:
                send(self.child.stdin, request)
            return pickle.load(self.child.stdout)
        except _BROKEN_PIPE:
            raise self._cause_of_death() from None
        finally:
            self.awaited = False

    def enforce_limits(self) -> None:
        """Called once a tick. Counting ticks, not the clock, spares a job that was suspended for a while."""
        if self.awaited:
            self.seconds_waited += _TICK_SECONDS
        with suppress(Exception):  # not started yet, or just ended
            self.memory_seen = self.usage.memory_info().rss
        if self.seconds_waited > self.limits.seconds:
            self.passed_limit = self.too_slow
        elif self.memory_seen > self.limits.memory_bytes:  # watched from outside: macOS and Windows enforce no rlimit
            self.passed_limit = f"past the memory limit of {describe_size(self.limits.memory_bytes)}"
        if self.passed_limit:
            self.child.kill()

    def _cause_of_death(self) -> TaskFailed:
        self.child.kill()  # in case it only sent nonsense; one that is dying keeps its own status
        self.child.wait()
        status = self.child.returncode
        if self.usage is None:
            return TaskFailed(f"a worker process could not start with {sys.executable}")
        if self.passed_limit or (sys.platform != "win32" and status == -signal.SIGPROF):
            return TaskFailed(self.passed_limit or self.too_slow)
        how = signal.strsignal(-status) if status and status < 0 else f"exit status {status}"
        return _Crashed(f"the reader crashed ({how})")

    def end(self) -> None:
        self.child.kill()
        self.child.wait()
        for pipe in (self.child.stdin, self.child.stdout):
            with suppress(OSError):
                pipe.close()


class Workers:
    """One process for each thread that calls at once, started when first needed."""

    def __init__(self, limits: Limits) -> None:
        self.preloaded: Sequence[str] = ()  # modules for every new process, whatever its first task is
        self._limits = limits
        self._launcher = Launcher(limits.seconds)
        self._lock = threading.RLock()  # an abandoned `run` may be collected while it is held
        self._idle: list[_Process] = []
        self._busy: set[_Process] = set()
        self._closed = threading.Event()
        self._watcher: threading.Thread | None = None

    def run(self, task: str, *arguments: Any, preload: Sequence[str] = ()) -> Iterator[Any]:
        """Call "module:name" as `name(emit, *arguments)` in a worker and yield what it emits. Raises TaskFailed."""
        request = (task, pickle.dumps(arguments, pickle.HIGHEST_PROTOCOL))
        process, finished = self._borrow(preload), False
        try:
            used = process.usage is not None
            try:
                tag, value = process.ask(request)
            except _Crashed:
                if not used:
                    raise
                # An earlier file may have done the damage.
                self._release(process, keep=False)
                process = self._borrow(preload, fresh=True)
                tag, value = process.ask(request)
            while tag not in (DONE, FAILED):
                yield value
                tag, value = process.ask(None)
            finished = True
            if tag == FAILED:
                raise TaskFailed(value)
        finally:
            # Memory that a large file left behind must not count against the next one.
            self._release(process, keep=finished and process.memory_seen < self._limits.memory_bytes / 2)

    def close(self) -> None:
        """End every process. Calls still running raise TaskFailed."""
        with self._lock:
            self._closed.set()
            idle, self._idle = self._idle, []
            for process in self._busy:
                process.child.kill()
        for process in idle:
            process.end()
        self._launcher.close()

    def _borrow(self, preload: Sequence[str], *, fresh: bool = False) -> _Process:
        with self._lock:
            if self._closed.is_set():
                raise TaskFailed("reading was stopped")
            if self._watcher is None:
                self._watcher = threading.Thread(target=self._watch, daemon=True)
                self._watcher.start()
            if self._idle and not fresh:
                process = self._idle.pop()
            else:
                process = _Process(self._launcher.start([*self.preloaded, *preload]), self._limits)
            self._busy.add(process)
            return process

    def _release(self, process: _Process, *, keep: bool) -> None:
        with self._lock:
            self._busy.discard(process)
            if keep and not process.passed_limit and not self._closed.is_set():
                self._idle.append(process)
                return
        process.end()

    def _watch(self) -> None:
        while not self._closed.wait(_TICK_SECONDS):
            with self._lock:
                for process in self._busy:
                    process.enforce_limits()
