"""The names of Java classes, which Android programs share."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from kinsift.programs.bytecode.names import function_name, within
from kinsift.programs.program import Provenance

_DEEPEST_INHERITANCE = 32
_PLATFORM = frozenset(
    """
    android androidx com.android.internal com.android.tools.r8 com.sun dalvik groovy j$ jakarta java javax jdk kotlin
    kotlinx org.codehaus.groovy org.intellij.lang org.jetbrains.annotations scala sun clojure
    """.split()  # noqa: SIM905
)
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


def package_provenance(package: str, own_packages: Collection[str]) -> int:
    if within(package, own_packages):
        return Provenance.OWN
    return Provenance.RUNTIME if within(package, _PLATFORM) else Provenance.UNTOLD


def lineage(class_name: str, parents: Mapping[str, str]) -> list[str]:
    """A class and its ancestors, up to the first that the program does not define."""
    classes = [class_name]
    while classes[-1] in parents and len(classes) <= _DEEPEST_INHERITANCE:
        classes.append(parents[classes[-1]])
    return classes
