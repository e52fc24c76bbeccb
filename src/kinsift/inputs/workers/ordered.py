"""Run generators side by side and take their results in order, in bounded memory."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_AHEAD_BYTES_PER_THREAD = 128 << 20
_RESULTS_AHEAD = 2
_END = object()


@dataclass
class _Task:
    item: Any
    size: int
    results: SimpleQueue[Any] = field(default_factory=SimpleQueue)
    room: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(_RESULTS_AHEAD))
    error: BaseException | None = None

    def next_result(self) -> Any:
        while True:
            with suppress(Empty):
                return self.results.get(timeout=0.2)  # on Windows, Ctrl-C cannot break an endless wait


def flat_map_in_order(
    expand: Callable[[Item], Iterable[Result]], items: Iterable[Item], *, threads: int, ahead: int
) -> Generator[Result, None, None]:
    """Yield all of `expand(item)` for each item, working on up to `ahead` items per thread in advance.

    Tasks start in order, so the one being waited for always has a thread. An item's `size` counts as its memory.
    """
    waiting: SimpleQueue[_Task | None] = SimpleQueue()
    window: deque[_Task] = deque()
    stopped = threading.Event()
    started = held = 0

    def work() -> None:
        while (task := waiting.get()) and not stopped.is_set():
            try:
                for result in expand(task.item):
                    task.room.acquire()
                    if stopped.is_set():
                        break
                    task.results.put(result)
            except BaseException as error:
                task.error = error
            task.item = result = None  # type: ignore[assignment]
            task.results.put(_END)

    def drain_first() -> Generator[Result, None, int]:
        task = window[0]
        while (result := task.next_result()) is not _END:
            task.room.release()
            yield result
        if task.error:
            raise task.error
        return window.popleft().size

    def is_full() -> bool:
        return len(window) > threads * ahead or (len(window) > threads and held > threads * _AHEAD_BYTES_PER_THREAD)

    try:
        for item in items:
            window.append(_Task(item, getattr(item, "size", 0)))
            waiting.put(window[-1])
            held += window[-1].size
            if started < threads:
                threading.Thread(target=work, daemon=True).start()
                started += 1
            while is_full():
                held -= yield from drain_first()
        while window:
            yield from drain_first()
    finally:
        stopped.set()
        for task in window:
            task.room.release()
        for _ in range(started):
            waiting.put(None)
