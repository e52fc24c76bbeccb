"""Writing a file so that readers see the old one or the new one, never a part."""

from __future__ import annotations

import os
import platform
import re
import shutil
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kinsift.errors import SettingError

_MACHINE = f"{zlib.crc32(platform.node().encode()):08x}"
_SCRATCH_NAME = re.compile(r"\.(?:(?P<machine>[0-9a-f]{8})-(?P<pid>\d{1,9})-)?[0-9a-f]{32}\.part")
_ABANDONED_SECONDS = 24 * 3600  # for the scratch of another machine, whose processes cannot be seen


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block succeeds. `durable` also survives power loss."""
    target = path.resolve()
    if target.exists() and not target.is_file():
        raise SettingError(f"{path} exists and is not a plain file: choose another name")
    # A folder, so that it also holds whatever scratch files a library makes beside ours.
    scratch = target.with_name(f".{_MACHINE}-{os.getpid()}-{uuid.uuid4().hex}.part")
    partial = scratch / "new"
    try:
        _clear_abandoned(target.parent)
        scratch.mkdir(mode=0o700)
        partial.touch()
        if target.exists():
            shutil.copymode(target, partial)
        yield partial
        if durable:
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        if error.errno and (error.filename is None or str(error.filename).startswith(str(scratch))):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _clear_abandoned(folder: Path) -> None:
    """Remove the scratch of runs that were killed."""
    for entry in folder.glob(".*.part"):
        with suppress(OSError):
            if (name := _SCRATCH_NAME.fullmatch(entry.name)) and _is_abandoned(entry, name):
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink()


def _is_abandoned(entry: Path, name: re.Match[str]) -> bool:
    import psutil

    if name["machine"] == _MACHINE:
        return not psutil.pid_exists(int(name["pid"]))
    return time.time() - entry.stat().st_mtime > _ABANDONED_SECONDS
