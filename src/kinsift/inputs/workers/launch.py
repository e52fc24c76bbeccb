"""Starting workers.

They come from a fresh interpreter: forking the caller is unsafe once PyTorch has threads, and multiprocessing would
run the user's script again. On Linux one such interpreter forks them all, so that the parsers are imported once.
A command that has only just begun is as good as that interpreter, and forks a copy of itself to take its place.
"""

from __future__ import annotations

import os
import signal
import socket
import subprocess
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn

from kinsift.inputs.workers import fork_server

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "ARROW_IO_THREADS": "1"}
CAN_FORK = sys.platform == "linux"  # macOS's system libraries do not survive a fork


def _module_path() -> list[str]:
    # Without "", the working folder, which may hold samples named like modules. Ours is added in case it was that.
    return [*(str(entry) for entry in sys.path if entry), str(Path(__file__).parents[3])]


def _interpreter(module: str, seconds: float, **streams: Any) -> subprocess.Popen[bytes]:
    code = (
        f"import sys; sys.path[:] = sys.argv[3:]; from {__package__}.{module} import serve; "
        "serve(float(sys.argv[1]), int(sys.argv[2]))"
    )
    command = [sys.executable, "-c", code, str(seconds), str(os.getpid()), *_module_path()]
    return subprocess.Popen(command, stderr=subprocess.DEVNULL, env=os.environ | _ONE_THREAD, **streams)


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


class _Copy:
    """The part of Popen that a server needs, for one that is a fork of this process."""

    def __init__(self, seconds: float, control: socket.socket) -> None:
        from threadpoolctl import threadpool_limits

        parent = os.getpid()
        self.returncode: int | None = None
        with threadpool_limits(1):
            self.pid = os.fork()
            if self.pid == 0:
                _serve_as_new_interpreter(seconds, parent, control)

    def poll(self, options: int = os.WNOHANG if CAN_FORK else 0) -> int | None:
        if self.returncode is None:
            try:
                ended, status = os.waitpid(self.pid, options)
            except ChildProcessError:  # where SIGCHLD is ignored, the system reaps it
                ended, status = self.pid, 0
            self.returncode = os.waitstatus_to_exitcode(status) if ended else None
        return self.returncode

    def wait(self) -> None:
        self.poll(0)

    def kill(self) -> None:
        if self.poll() is None:
            os.kill(self.pid, signal.SIGKILL)


def _serve_as_new_interpreter(seconds: float, parent: int, control: socket.socket) -> NoReturn:
    """With the streams, the environment and the room on the stack that `_interpreter` gives."""
    try:
        os.dup2(control.fileno(), 0)
        nowhere = os.open(os.devnull, os.O_WRONLY)
        for stream in (1, 2):
            os.dup2(nowhere, stream)
        os.closerange(3, 1 + max(int(each.name) for each in Path("/dev/fd").iterdir()))
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
        os.environ.update(_ONE_THREAD)
        sys.path[:] = _module_path()
        sys.setrecursionlimit(sys.getrecursionlimit() + len(list(traceback.walk_stack(None))))
        fork_server.serve(seconds, parent)
    finally:
        os._exit(1)


class _ForkServer:
    def __init__(self, seconds: float, *, as_copy: bool = False) -> None:
        self.seconds = seconds
        self.control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self.process = (
                _Copy(seconds, theirs)
                if as_copy
                else _interpreter("fork_server", seconds, stdin=theirs, stdout=subprocess.DEVNULL)
            )

    def close(self) -> None:
        with self.control, suppress(OSError):
            self.control.shutdown(socket.SHUT_RDWR)
        self.process.wait()


_early: list[_ForkServer] = []


@contextmanager
def starting_early(seconds: float, modules: Sequence[str]) -> Iterator[None]:
    """Have the first workers come from a copy of this process, which must have started no thread.

    It imports these modules for them, on another core, while this process goes on.
    """
    _early.append(_ForkServer(seconds, as_copy=True))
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
