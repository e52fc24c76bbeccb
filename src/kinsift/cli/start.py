"""What a command does to its own process so that it starts and ends quickly. The library leaves its host alone."""

from __future__ import annotations

import atexit
import gc
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module, util
from pathlib import Path

from kinsift.inputs.options import ReadOptions

_BLAS_SPIN = "16"  # an idle thread of OpenBLAS waits 2 ** this many cycles before it sleeps, in place of 2 ** 28
_UNUSED_BY_SCIPY = ("f2py", "testing")  # it copies every name in NumPy, and so would import these
_SHARED_WITH_WORKERS = ("kinsift.inputs.program_extractor", "kinsift.kinship.program_tokens")


def prepare_process() -> None:
    """Before NumPy is imported."""
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", _BLAS_SPIN)
    atexit.register(gc.freeze)  # Python would search all the modules for cycles, only to end


@contextmanager
def workers_ready(inputs: Sequence[Path], reading: ReadOptions) -> Iterator[None]:
    """While this process is as plain as a new interpreter, the workers can be its copies, and share its imports."""
    from kinsift.inputs.workers import launch, warm_up

    is_plain = "numpy" not in sys.modules and threading.active_count() == 1
    if not (is_plain and inputs and launch.CAN_FORK) or reading.scheduler:
        yield
        return
    prepare_process()
    _import_for_both()
    with launch.starting_early(reading.limits.seconds, warm_up.modules_for_only_file(inputs)):
        yield


def _import_for_both() -> None:
    gc.disable()
    for name in _UNUSED_BY_SCIPY:
        _import_lazily("numpy", name)
    for module in _SHARED_WITH_WORKERS:
        import_module(module)
    gc.freeze()  # a collection would have each worker copy the pages that hold these modules
    gc.enable()


def _import_lazily(package: str, name: str) -> None:
    """The module is run when it is first looked into, as in the recipe of importlib's documentation."""
    spec = util.find_spec(f"{package}.{name}")
    if spec and spec.loader and spec.name not in sys.modules:
        spec.loader = util.LazyLoader(spec.loader)
        module = sys.modules[spec.name] = util.module_from_spec(spec)
        spec.loader.exec_module(module)
        setattr(sys.modules[package], name, module)
