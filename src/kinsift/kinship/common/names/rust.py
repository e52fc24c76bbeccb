"""The source paths of Rust's standard library, and the folders in which third parties' crates are built."""

from __future__ import annotations

import re

from kinsift.kinship.common.names.library import Library

_STANDARD = re.compile(
    r"/rustc/[0-9a-f]{8}|/rustlib/src/|/rust/deps/|rustc-1\.\d+"  # as the official builds and distributions remap it
    r"|(?:^|/)library/(?:core|std|alloc|backtrace|panic_unwind)/src/|^src/lib(?:core|std|alloc)/"
    # Some releases leave out the folder `library`. A workspace may have a `core` too, so the module counts.
    r"|^(?:core|std|alloc|backtrace|panic_unwind)/src/(?:\.\./|(?:"
    r"alloc|array|ascii|backtrace|borrow|boxed|cell|char|collections|env|escape|ffi|fmt|fs|gcc|io|iter|net|num|ops"
    r"|option|os|panic|panicking|path|process|ptr|raw_vec|result|rt|seh|slice|str|string|symbolize|sync|sys|sys_common"
    r"|thread|time|unicode|vec)[/.])"
)
_THIRD_PARTY = re.compile(
    r"/registry/src/|/git/checkouts/|(?:^|/)(?:vendor|third[_-]?party)/|-\d+\.\d+\.\d+[^/]*/src/|/build/[\w-]+/out/"
)


def library_of(path: str) -> Library | None:
    if _STANDARD.search(path):
        return Library("Rust runtime", is_runtime=True)
    return Library("Rust crates") if _THIRD_PARTY.search(path) else None
