"""Which files in a folder have arrived whole. The folder is polled, which works on network file systems too."""

from __future__ import annotations

import os
import re
import signal
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kinsift.errors import UnreadableInputWarning
from kinsift.inputs.walk import File, describe_os_error, walk

# Downloads and rsync write under such names, and rename the file at the end. Samples may have them too.
_PASSING_SUFFIXES = (".part", ".partial", ".filepart", ".crdownload", ".tmp")
_PASSING_NAME_PATIENCE = 30  # times the usual wait


@dataclass(frozen=True)
class Arrival:
    file: File
    name: str  # within the folder
    stamp: str  # its size and time
    changed: float  # when anything about it last changed, in seconds since 1970


@dataclass(frozen=True)
class Scan:
    complete: list[Arrival]
    names: list[str] | None  # of all files; None if some may have been missed


class Arrivals:
    def __init__(self, folder: Path, settle_seconds: float, own_files: Sequence[Path] = ()) -> None:
        self.folder, self.settle_seconds = folder, settle_seconds
        self.is_settling = False  # whether the last scan met a file that will be complete if it stays as it is
        self.pause_seconds = 0.0
        self._own_files = [path.resolve() for path in own_files]
        self._unchanged_since: dict[Arrival, float] = {}
        self._told: set[str] = set()

    def scan(self, is_done: Callable[[Arrival], bool]) -> Scan:
        start, since = time.monotonic(), self._unchanged_since
        found, is_whole = self._listed()
        now = time.monotonic()
        self._unchanged_since = {each: since.get(each, now) for each in found if not is_done(each)}
        complete, self.is_settling = [], False
        for arrival, first_met in self._unchanged_since.items():
            if start - first_met < self._wait_for(arrival):
                self.is_settling = True
            elif self._can_be_read(arrival.file):
                complete.append(arrival)
        # Listing a large folder takes at most a tenth of the time.
        self.pause_seconds = max(min(self.settle_seconds / 2, 1), 0.05, 10 * (now - start))
        # An empty folder may be the mount point of a share that is down.
        return Scan(complete, [each.name for each in found] if is_whole and found else None)

    def _listed(self) -> tuple[list[Arrival], bool]:
        found, is_whole, streams = [], True, _own_streams()
        for file in walk([self.folder]):
            if not isinstance(file, File) or not isinstance(file.content, Path):
                self._tell(f"{file.origin.id}: {getattr(file, 'reason', '')}")
                is_whole = False
                continue
            with suppress(FileNotFoundError):
                status = file.content.stat()
                if (status.st_dev, status.st_ino) not in streams and not self._is_own(file.content):
                    name = file.content.relative_to(self.folder).as_posix()
                    found.append(Arrival(file, name, f"{status.st_size} {status.st_mtime_ns}", status.st_ctime))
        return found, is_whole

    def _is_own(self, path: Path) -> bool:
        """The model or the collection, or a lock or journal of theirs."""
        return any(
            re.fullmatch(rf"{re.escape(own.name)}(-journal)?|\.{re.escape(own.name)}\..+", path.name)
            and path.parent.resolve() == own.parent
            for own in self._own_files
        )

    def _wait_for(self, arrival: Arrival) -> float:
        path = Path(arrival.name)
        is_hidden = any(part.startswith(".") for part in path.parts)
        may_pass = is_hidden or path.suffix.lower() in _PASSING_SUFFIXES or not arrival.file.size
        patience = self.settle_seconds * _PASSING_NAME_PATIENCE
        return patience if may_pass and time.time() - arrival.changed < patience else self.settle_seconds

    def _can_be_read(self, file: File) -> bool:
        try:
            with file.open() as stream:
                return not _has_writer(stream.fileno())
        except OSError as error:
            self._tell(f"{file.id}: {describe_os_error(error)}; it is tried again later")
            return False

    def _tell(self, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            warnings.warn(message, UnreadableInputWarning, stacklevel=2)


def _own_streams() -> set[tuple[int, int]]:
    """The verdicts may be redirected to a file in the folder."""
    streams = set()
    for descriptor in (1, 2):
        with suppress(OSError):
            status = os.fstat(descriptor)
            streams.add((status.st_dev, status.st_ino))
    return streams


def _has_writer(descriptor: int) -> bool:
    """Linux refuses a read lease on a file that is open for writing. It tells only the owner, or with CAP_LEASE."""
    if sys.platform != "linux":
        return False
    import fcntl

    try:
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)  # a writer's open would send SIGIO, which kills
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except BlockingIOError:
        return not _is_remote(descriptor)
    except OSError:
        pass
    return False


def _is_remote(descriptor: int) -> bool:
    """NFS and SMB also refuse a lease that their server has not backed."""
    import psutil

    device = os.fstat(descriptor).st_dev
    remote = (each for each in psutil.disk_partitions(all=True) if each.fstype.startswith(("nfs", "cifs", "smb")))
    with suppress(OSError):
        return any(Path(each.mountpoint).stat().st_dev == device for each in remote)
    return False
