"""What the names in a zip or compound file say of its type."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection

Names = Collection[str]
CX_FREEZE_SCRIPT = re.compile(r"__main__[^/]+\.pyc|[^/]+__main__\.pyc")  # with the executable's name

# As Android names them on a device, as the XAPK format does, and as bundletool does.
_SPLIT = re.compile(r"(?:(?:^|/)split_[^/]+|(?:^|[/.])config\.\w+|^splits/(?!base-master\.)[^/]+)\.apk$")
_BASE = re.compile(r"(^|/)(base|base-master|\w+(\.\w+)+)\.apk$")  # or named after the package
_SPLIT_INDEXES = {"manifest.json", "info.json", "toc.pb", "meta.sai_v1.json", "meta.sai_v2.json"}
_BESIDE_SPLITS = re.compile(r"(?i)(/|\.(json|pb|png|webp|obb|url|txt|dm|idsig))$|^META-INF/")


def is_apk(names: Names) -> bool:
    is_whole = "classes.dex" in names and ("AndroidManifest.xml" in names or _has_java_manifest(names))
    return is_whole or bool(split_apks(names))


def split_apks(names: Names) -> list[str]:
    """The APKs of one app, its base first, as XAPK, APKS and APKM files hold them. None for a collection of apps."""
    apks = sorted((name for name in names if name.lower().endswith(".apk")), key=lambda name: (len(name), name))
    if "AndroidManifest.xml" in names or len({name.rpartition("/")[0] for name in apks}) != 1:
        return []
    others = [name for name in apks if not _SPLIT.search(name)]
    # Beside an index, a feature's split may have any name.
    has_index = not _SPLIT_INDEXES.isdisjoint(names)
    bases = [name for name in others if _BASE.search(name)] if has_index and len(others) > 1 else others
    is_app = len(bases) == 1 and (len(others) < len(apks) or (has_index and len(apks) == 1))
    has_only_its_own = all(name in apks or _BESIDE_SPLITS.search(name) for name in names)
    return [*bases, *(name for name in apks if name not in bases)] if is_app and has_only_its_own else []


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
