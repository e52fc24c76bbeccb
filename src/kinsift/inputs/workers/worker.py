"""The child's side of a worker process. It imports only what its tasks name."""

from __future__ import annotations

import gc
import os
import pickle
import select
import signal
import sys
import threading
from importlib import import_module
from typing import Any, BinaryIO

RESULT, DONE, FAILED = range(3)


def send(stream: Any, message: Any) -> None:
    stream.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))  # whole, so that a failure leaves no half message
    stream.flush()


def describe_error(error: BaseException) -> str:
    """One line for the user. Our own refusals are worded for them already."""
    if isinstance(error, MemoryError):
        return "ran out of memory"
    text = " ".join(str(error).split())[:300]
    if type(error).__module__.startswith("kinsift."):
        return text
    return f"damaged or unsupported ({type(error).__name__}: {text})" if text else f"damaged ({type(error).__name__})"


def _end_with_parent(requests: BinaryIO, parent: int) -> None:
    """Wait, without reading the pipe: on Windows a pending read hangs the loading of NumPy (NumPy issue 24290)."""
    try:
        if sys.platform == "win32":
            import psutil

            psutil.Process(parent).wait()
        else:
            poll = select.poll()
            poll.register(requests, select.POLLHUP)
            poll.poll()
    finally:
        os._exit(0)  # perhaps in the middle of a task


def _wind_timer(seconds: float) -> None:
    """Native code that hangs holds the interpreter lock, so no thread could end an orphan. This signal does."""
    if sys.platform != "win32":
        signal.setitimer(signal.ITIMER_PROF, seconds)


def serve(seconds: float, parent: int) -> None:
    """Run tasks for the parent until it closes the pipe. `seconds` is the time limit that the parent enforces."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    gc.set_threshold(100_000)  # readers make millions of objects and next to no cycles
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(sys.stderr.fileno(), 1)  # native parsers print
    threading.Thread(target=_end_with_parent, args=(requests, parent), daemon=True).start()
    try:
        send(replies, os.getpid())
        while True:
            _run(replies, seconds, *pickle.load(requests))
    finally:
        os._exit(0)  # the parent has closed the pipe


def _run(replies: BinaryIO, seconds: float, task: str, arguments: bytes) -> None:
    def emit(result: Any) -> None:
        send(replies, (RESULT, result))
        _wind_timer(seconds)

    try:
        _wind_timer(seconds)
        module, name = task.split(":")
        getattr(import_module(module), name)(emit, *pickle.loads(arguments))
        ending = (DONE, "")
    except BaseException as error:  # a Rust parser's panic is no Exception
        ending = (FAILED, describe_error(error))
    send(replies, ending)
