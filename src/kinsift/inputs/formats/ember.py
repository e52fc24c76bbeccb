"""EMBER's raw records to its published version 2 vector (Anderson and Roth, 2018), as BODMAS also uses."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
from sklearn.utils import murmurhash3_32

from kinsift.errors import InputError

COLUMNS = 2381
_DIRECTORIES = 15
_STRING_TOTALS = ("numstrings", "avlength", "printables")
_STRING_KINDS = ("entropy", "paths", "urls", "registry", "MZ")
_GENERAL = ("size", "vsize", "has_debug", "exports", "imports")
_CONTENTS = ("has_relocations", "has_resources", "has_signature", "has_tls", "symbols")
_VERSIONS = [
    f"{part}_{of}_version" for of in ("image", "linker", "operating_system", "subsystem") for part in ("major", "minor")
]
_SIZES = ("sizeof_code", "sizeof_headers", "sizeof_heap_commit")


def vector(record: dict[str, Any]) -> np.ndarray:
    """A version 1 record lacks the data directories, which stay zero."""
    try:
        strings = record["strings"]
        parts: list[Any] = [
            shares(record["histogram"]),
            shares(record["byteentropy"]),
            *string_columns(strings),
            [strings[name] for name in _STRING_KINDS],
            [record["general"][name] for name in _GENERAL + _CONTENTS],
            *_header(record["header"]["coff"], record["header"]["optional"]),
            *_sections(record["section"]["sections"], record["section"]["entry"]),
            *import_columns(record["imports"]),
            hashed(record["exports"], 128),
            _directories(record.get("datadirectories") or []),
        ]
    except KeyError as error:
        raise InputError(f"not an EMBER 2017 or 2018 record: it lacks {error}") from None
    return joined(parts, COLUMNS, "EMBER 2017 or 2018")


def joined(parts: list[Any], width: int, release: str) -> np.ndarray:
    values = np.concatenate(parts, dtype=np.float32)
    if values.shape != (width,) or np.isinf(values).any():
        raise InputError(f"not an {release} record: a histogram has the wrong length, or a number is infinite")
    return values


def shares(counts: list[int]) -> np.ndarray:
    values = np.array(counts, np.float32)
    return values / (values.sum() or 1)


@lru_cache(1 << 18)
def _signed_hash(name: str) -> int:
    return murmurhash3_32(name)


def hashed(names: Iterable[str], width: int, weights: Any = 1) -> np.ndarray:
    """scikit-learn's FeatureHasher, without the sparse matrix that it builds on each call."""
    hashes = np.fromiter(map(_signed_hash, names), np.int64)
    return np.bincount(np.abs(hashes) % width, np.where(hashes < 0, -1, 1) * np.asarray(weights, float), width)


def _header(coff: dict[str, Any], optional: dict[str, Any]) -> list[Any]:
    flags = [coff["machine"]], coff["characteristics"], [optional["subsystem"]], optional["dll_characteristics"]
    return [
        [coff["timestamp"]],
        *(hashed(names, 10) for names in (*flags, [optional["magic"]])),
        [optional[name] for name in (*_VERSIONS, *_SIZES)],
    ]


def string_columns(strings: dict[str, Any]) -> list[Any]:
    letters = np.array(strings["printabledist"]) / (strings["printables"] or 1)
    return [[strings[name] for name in _STRING_TOTALS], letters]


def import_columns(imports: dict[str, list[str]]) -> list[np.ndarray]:
    functions = (f"{library.lower()}:{name}" for library, names in imports.items() for name in names)
    return [hashed({library.lower() for library in imports}, 256), hashed(functions, 1024)]


def section_counts(sections: list[dict[str, Any]]) -> list[int]:
    return [
        len(sections),
        sum(section["size"] == 0 for section in sections),
        sum(section["name"] == "" for section in sections),
        sum({"MEM_READ", "MEM_EXECUTE"} <= set(section["props"]) for section in sections),
        sum("MEM_WRITE" in section["props"] for section in sections),
    ]


def _sections(sections: list[dict[str, Any]], entry: str) -> list[Any]:
    names = [section["name"] for section in sections]
    return [
        section_counts(sections),
        *(hashed(names, 50, [section[field] for section in sections]) for field in ("size", "entropy", "vsize")),
        hashed(entry, 50),  # letter by letter, as the published vectors have it
        hashed((flag for section in sections if section["name"] == entry for flag in section["props"]), 50),
    ]


def _directories(directories: list[dict[str, Any]]) -> list[int]:
    values = [entry[field] for entry in directories[:_DIRECTORIES] for field in ("size", "virtual_address")]
    return values + [0] * (2 * _DIRECTORIES - len(values))
