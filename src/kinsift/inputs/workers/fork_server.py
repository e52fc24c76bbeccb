"""The process that forks workers on Linux, and kills them when their parent asks or has gone."""

from __future__ import annotations

import ctypes
import gc
import os
import select
import signal
import socket
from contextlib import suppress
from importlib import import_module

from kinsift.inputs.workers import worker

_REAP_MILLISECONDS = 50
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # of glibc's mallopt


def serve(seconds: float, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _keep_memory()
    gc.disable()  # the workers collect what they make themselves
    control = socket.socket(fileno=os.dup(0))
    lifelines: dict[int, int] = {}  # by process id
    try:
        while True:
            poll = select.poll()
            for descriptor in (control.fileno(), *lifelines.values()):
                poll.register(descriptor, select.POLLIN)
            ready = {descriptor for descriptor, _ in poll.poll(_REAP_MILLISECONDS)}
            for pid in list(lifelines):
                _reap(pid, lifelines, kill=lifelines[pid] in ready)
            if control.fileno() in ready:
                modules, descriptors, _, _ = socket.recv_fds(control, 4096, 3)
                if not modules:
                    return
                for module in modules.decode().split():
                    with suppress(Exception):  # the worker will meet it again, and report it
                        import_module(module)
                if not descriptors:  # only the imports were asked for
                    continue
                requests, replies, lifeline = descriptors
                pid = _fork(requests, replies, [control.fileno(), lifeline, *lifelines.values()], seconds, parent)
                lifelines[pid] = lifeline
    finally:
        for pid in list(lifelines):
            _reap(pid, lifelines, kill=True)
        os._exit(0)  # unloading the parsers would only keep the parent waiting


def _keep_memory() -> None:
    """Readers free and take the same memory over and over. glibc would hand it back each time, and Dask tells it to."""
    with suppress(AttributeError):  # another C library
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_TRIM_THRESHOLD, 256 << 20)
        mallopt(_MMAP_THRESHOLD, 32 << 20)


def _fork(requests: int, replies: int, not_its_own: list[int], seconds: float, parent: int) -> int:
    if (pid := os.fork()) == 0:
        try:
            os.dup2(requests, 0)
            os.dup2(replies, 1)
            for descriptor in (requests, replies, *not_its_own):
                os.close(descriptor)
            gc.freeze()
            gc.enable()
            worker.serve(seconds, parent)
        finally:
            os._exit(1)
    os.close(requests)
    os.close(replies)
    return pid


def _reap(pid: int, lifelines: dict[int, int], *, kill: bool) -> None:
    if kill:
        os.kill(pid, signal.SIGKILL)
    ended, status = os.waitpid(pid, 0 if kill else os.WNOHANG)
    if ended:
        with suppress(OSError):
            os.write(lifelines[pid], b"%d" % os.waitstatus_to_exitcode(status))
        os.close(lifelines.pop(pid))
