"""Starting workers.

They come from a fresh interpreter: forking the caller is unsafe once PyTorch has threads, and multiprocessing would
run the user's script again. On Linux one such interpreter forks them all, so that the parsers are imported once.
"""

from __future__ import annotations

import os
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "ARROW_IO_THREADS": "1"}
# Readers free and take the same memory over and over. glibc would hand it back each time, and Dask tells it to.
_KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(256 << 20), "MALLOC_MMAP_THRESHOLD_": str(32 << 20)}
CAN_FORK = sys.platform == "linux"  # macOS's system libraries do not survive a fork


def _interpreter(module: str, seconds: float, **streams: Any) -> subprocess.Popen[bytes]:
    # Without "", the working folder, which may hold samples named like modules. Ours is added in case it was that.
    path = [*(str(entry) for entry in sys.path if entry), str(Path(__file__).parents[3])]
    code = (
        f"import sys; sys.path[:] = sys.argv[3:]; from {__package__}.{module} import serve; "
        "serve(float(sys.argv[1]), int(sys.argv[2]))"
    )
    command = [sys.executable, "-c", code, str(seconds), str(os.getpid()), *path]
    return subprocess.Popen(command, stderr=subprocess.DEVNULL, env=os.environ | _ONE_THREAD | _KEEP_MEMORY, **streams)


def _widen(pipe: int) -> None:
    """Megabytes go through it, and each time that it fills, two processes must take turns."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):  # the system limits how much a user's pipes may hold
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 1 << 20)


class _Forked:
    """The part of Popen that workers need. Shutting the lifeline has the child killed; its exit status comes back."""

    def __init__(self, server: socket.socket, modules: Sequence[str]) -> None:
        (requests, ours_in), (ours_out, replies) = os.pipe(), os.pipe()
        self.stdin, self.stdout = os.fdopen(ours_in, "wb"), os.fdopen(ours_out, "rb")
        for pipe in (ours_in, ours_out):
            _widen(pipe)
        self.returncode: int | None = None
        self._lifeline, theirs = socket.socketpair()
        with suppress(OSError), theirs:  # if the server has gone, the pipes are simply found closed
            socket.send_fds(server, [f"{' '.join(modules)} ".encode()], [requests, replies, theirs.fileno()])
        os.close(requests)
        os.close(replies)

    def kill(self) -> None:
        with suppress(OSError):
            self._lifeline.shutdown(socket.SHUT_WR)

    def wait(self) -> None:
        if self.returncode is None:
            with self._lifeline, suppress(OSError, ValueError):
                self.returncode = int(self._lifeline.recv(16))


class _ForkServer:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self.process = _interpreter("fork_server", seconds, stdin=theirs, stdout=subprocess.DEVNULL)

    def close(self) -> None:
        with self.control, suppress(OSError):
            self.control.shutdown(socket.SHUT_RDWR)
        self.process.wait()


_early: list[_ForkServer] = []


@contextmanager
def starting_early(seconds: float, modules: Sequence[str]) -> Iterator[None]:
    """Have these modules imported for the first workers, on another core, while this process imports its own."""
    if CAN_FORK:
        _early.append(_ForkServer(seconds))
        _early[-1].control.send(f"{' '.join(modules)} ".encode())
    try:
        yield
    finally:
        while _early:  # no worker was needed
            _early[-1].process.kill()
            _early.pop().close()


class Launcher:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._server: _ForkServer | None = None

    def start(self, modules: Sequence[str]) -> Any:
        """A worker, with pipes to it. `modules` are worth sharing with later workers, and start no threads."""
        if not CAN_FORK:
            return _interpreter("worker", self._seconds, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if self._server is None or self._server.process.poll() is not None:
            self.close()
            has_started = _early and _early[-1].seconds == self._seconds
            self._server = _early.pop() if has_started else _ForkServer(self._seconds)
        return _Forked(self._server.control, modules)

    def close(self) -> None:
        if self._server:
            self._server.close()
            self._server = None
