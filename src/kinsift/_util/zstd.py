"""Zstandard, which is in the standard library from Python 3.14 on."""

from __future__ import annotations

import sys
from importlib import import_module
from types import ModuleType


def zstd() -> ModuleType:
    return import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
