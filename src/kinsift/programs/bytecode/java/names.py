"""The names of Java classes, which Android programs share."""

from __future__ import annotations

import re
from collections.abc import Mapping

from kinsift.programs.bytecode.names import function_name

_DEEPEST_INHERITANCE = 32
_SHRUNK_NAME = re.compile(r"[a-z][a-zA-Z0-9]{0,2}|[A-Z][a-z0-9]?")
# Every app uses these, and compilers call many of them unasked, so they tell nothing as imports.
_EVERYDAY = {
    "java/io": "PrintStream",
    "java/lang": "AssertionError Boolean Byte Character Double Enum Exception Float Integer Iterable Long Math Object "
    "RuntimeException Short String StringBuffer StringBuilder Throwable",
    "java/util": "ArrayList Arrays Collection Collections HashMap HashSet Iterator List Map Map$Entry Objects Set",
    "kotlin/jvm/internal": "Intrinsics",
}
_EVERYDAY_CLASSES = frozenset(f"{package}/{name}" for package, names in _EVERYDAY.items() for name in names.split())


def is_everyday_class(class_name: str) -> bool:
    return class_name in _EVERYDAY_CLASSES


def package_of(class_name: str) -> str:
    """ "org.example" for "org/example/Main"."""
    return class_name.rpartition("/")[0].replace("/", ".")


def method_name(class_name: str, method: str) -> str:
    return function_name(class_name.rpartition("/")[2].split("$"), method)


def is_renamed(class_name: str) -> bool:
    """Whether a shrinker has named the class. It may have moved it too, from a library into the app's package."""
    return _SHRUNK_NAME.fullmatch(class_name.rpartition("/")[2].partition("$")[0]) is not None


def lineage(class_name: str, parents: Mapping[str, str]) -> list[str]:
    """A class and its ancestors, up to the first that the program does not define."""
    classes = [class_name]
    while classes[-1] in parents and len(classes) <= _DEEPEST_INHERITANCE:
        classes.append(parents[classes[-1]])
    return classes
