"""CPU time of a command and of every process that it starts. Linux only."""

from __future__ import annotations

import contextlib
import ctypes
import os
import resource
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36


def timed(*command: object) -> tuple[float, str]:
    """The seconds, and what it prints."""
    # Workers that outlive their parent become our children, so that their time counts too.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True).stdout
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, output


@contextlib.contextmanager
def classify_command(training: Sequence[Path]) -> Iterator[list[object]]:
    """With a model of the `training` files. A family is a folder, or a file if they all lie in one."""
    is_flat = len({path.parent for path in training}) == 1
    with tempfile.TemporaryDirectory() as folder:
        for path in training:
            family = Path(folder, "train", path.stem if is_flat else path.parent.name)
            family.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, family)
        timed("kinsift", "train", Path(folder, "train"), "-o", model := Path(folder, "model"))
        yield ["kinsift", "classify", model, "--format", "jsonl"]
