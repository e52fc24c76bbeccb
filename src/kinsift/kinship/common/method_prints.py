"""Hashes of Java methods that outlast renaming and conversion to DEX: of their calls of the platform, and text."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import distinct_pairs
from kinsift.features.hashing import hash_texts, mix
from kinsift.kinship.token_sets import PACKAGE_CHANNEL, as_tokens
from kinsift.programs.bytecode.java.names import is_everyday_class
from kinsift.programs.program import Program

_PLATFORM = ("java/", "javax/", "android/", "org/xml/", "org/w3c/")  # which no shrinker renames
_FEWEST_FACTS = 2


def method_prints(program: Program) -> tuple[np.ndarray, NDArray[np.int64]]:
    """Tokens for the knowledge of common code, and the function behind each. Other programs have none."""
    count = len(program.addresses) if program.architecture in ("jvm", "dalvik") else 0
    hashes, facts = np.zeros(count, np.uint64), np.zeros(count, np.int64)
    if count:
        calls = list(map(_platform_call, program.imports))
        callers, called = _distinct_uses(program.import_calls, calls)
        users, used = _distinct_uses(program.string_uses, list(program.strings))
        functions = np.r_[callers, users]
        np.add.at(hashes, functions, np.r_[called, used])
        facts = np.bincount(functions, minlength=count)
    printed = np.flatnonzero(facts >= _FEWEST_FACTS)
    return as_tokens(mix(hashes[printed]), PACKAGE_CHANNEL), printed


def _distinct_uses(uses: NDArray[np.int32], texts: list[str]) -> tuple[NDArray[np.int64], np.ndarray]:
    """The function and the hash of each distinct text that it uses. An empty text is left out."""
    hashes, numbers = np.unique(hash_texts(texts), return_inverse=True)
    uses = uses[np.array(list(map(bool, texts)), bool)[uses[:, 1]]]
    functions, used = distinct_pairs(uses[:, 0], numbers[uses[:, 1]].astype(np.int32)).T
    return functions, hashes[used]


def _platform_call(name: str) -> str:
    """ "java/net/URL::openStream" for an import of either format, or "" if it tells nothing or may be renamed."""
    if ";->" in name:
        owner, _, signature = name[1:].partition(";->")
        method = signature.partition("(")[0]
    else:
        owner, _, method = name.replace(".", "/").partition("::")
    return f"{owner}::{method}" if owner.startswith(_PLATFORM) and not is_everyday_class(owner) else ""
