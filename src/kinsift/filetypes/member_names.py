"""What the names in a zip or compound file say of its type."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection

Names = Collection[str]
CX_FREEZE_SCRIPT = re.compile(r"__main__[^/]+\.pyc|[^/]+__main__\.pyc")  # with the executable's name


def is_apk(names: Names) -> bool:
    return "classes.dex" in names and ("AndroidManifest.xml" in names or _has_java_manifest(names))


def is_jar(names: Names) -> bool:
    classes = sum(name.endswith((".class", ".class/")) for name in names)
    if _has_java_manifest(names):
        return classes > 0 or any(name.endswith(".jar") for name in names)
    # Without a manifest, a few classes among other files are rather a collection of samples.
    files = sum(not name.endswith("/") for name in names)
    return classes > max(1, files / 2)


def is_cx_freeze_library(names: Names) -> bool:
    has_settings = not {"__startup__.pyc", "BUILD_CONSTANTS.pyc", "cx_Freeze__init__.pyc"}.isdisjoint(names)
    return has_settings and any(map(CX_FREEZE_SCRIPT.fullmatch, names))


def any_of(*wanted: str) -> Callable[[Names], bool]:
    return lambda names: any(name in names for name in wanted)


def all_of(*wanted: str) -> Callable[[Names], bool]:
    return lambda names: all(name in names for name in wanted)


def office_with(folder: str) -> Callable[[Names], bool]:
    return lambda names: "[Content_Types].xml" in names and any(name.startswith(folder) for name in names)


def _has_java_manifest(names: Names) -> bool:
    return any(name.upper() == "META-INF/MANIFEST.MF" for name in names)
