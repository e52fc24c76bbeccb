"""EMBER2024's raw records (Joyce et al., 2025; feature version 3) to vectors.

Every group of features is used, and none of the tags that come with the labels. The columns are our own: where the
published vector numbers names by fixed lists, we hash them.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from kinsift.errors import InputError
from kinsift.inputs.formats.ember import hashed, import_columns, joined, section_counts, shares, string_columns

COLUMNS = 3269
_SECTION_SIZES = ("size", "vsize", "entropy")
_OVERLAY = ("size", "size_ratio", "entropy")
_AUTHENTICODE = (
    "num_certs self_signed empty_program_name no_countersigner parse_error chain_max_depth latest_signing_time "
    "signing_time_diff"
)
_HEADER_NUMBERS = {
    "coff": "timestamp number_of_sections number_of_symbols sizeof_optional_header pointer_to_symbol_table",
    "optional": "magic major_image_version minor_image_version major_linker_version minor_linker_version "
    "major_operating_system_version minor_operating_system_version major_subsystem_version minor_subsystem_version "
    "sizeof_code sizeof_headers sizeof_image sizeof_initialized_data sizeof_uninitialized_data sizeof_stack_reserve "
    "sizeof_stack_commit sizeof_heap_reserve sizeof_heap_commit address_of_entrypoint base_of_code image_base "
    "section_alignment checksum number_of_rvas_and_sizes",
    "dos": "e_magic e_cblp e_cp e_crlc e_cparhdr e_minalloc e_maxalloc e_ss e_sp e_csum e_ip e_cs e_lfarlc e_ovno "
    "e_oemid e_oeminfo e_lfanew",
}
_DIRECTORIES = 16


def vector(record: dict[str, Any]) -> np.ndarray:
    """A file that is no PE has only the first four groups. The others stay zero."""
    try:
        general, strings, rich = record["general"], record["strings"], record["richheader"]
        parts: list[Any] = [
            [general["size"], general["entropy"], general["is_pe"], *general["start_bytes"]],
            shares(record["histogram"]),
            shares(record["byteentropy"]),
            *string_columns(strings),
            [strings["entropy"]],
            hashed(strings["string_counts"], 512, list(strings["string_counts"].values())),
            *_header(record["header"]),
            *_sections(record["section"]),
            [len(record["imports"]), sum(map(len, record["imports"].values())), len(record["exports"])],
            *import_columns(record["imports"]),
            hashed(record["exports"], 128),
            *_directories(record["datadirectories"]),
            [len(rich) // 2],
            hashed(map(str, rich[:-1:2]), 32, rich[1::2]),  # pairs of a tool's id and its count
            _numbers(record["authenticode"], _AUTHENTICODE),
            [len(record["pefilewarnings"])],
            hashed(record["pefilewarnings"], 128),
        ]
    except KeyError as error:
        raise InputError(f"not an EMBER2024 record: it lacks {error}") from None
    return joined(parts, COLUMNS, "EMBER2024")


def _numbers(group: dict[str, Any], names: str) -> list[float]:
    return [float(group.get(name, 0)) for name in names.split()]


def _header(header: dict[str, Any]) -> list[Any]:
    coff, optional = header.get("coff", {}), header.get("optional", {})
    flags = [*coff.get("characteristics", []), *optional.get("dll_characteristics", [])]
    types = [name for name in (coff.get("machine"), optional.get("subsystem")) if name]
    return [
        *(_numbers(header.get(part, {}), names) for part, names in _HEADER_NUMBERS.items()),
        hashed(flags + types, 256),
    ]


def _sections(group: dict[str, Any]) -> list[Any]:
    sections = group.get("sections", [])
    names = [section["name"] for section in sections]
    return [
        section_counts(sections),
        [
            max((section[field] for section in sections), default=0)
            for field in ("entropy", "size_ratio", "vsize_ratio")
        ],
        *(hashed(names, 50, [section[field] for section in sections]) for field in _SECTION_SIZES),
        hashed((f"{section['name']}:{flag}" for section in sections for flag in section["props"]), 50),
        hashed([group["entry"]] if group else [], 10),
        [group.get("overlay", {}).get(field, 0) for field in _OVERLAY],
    ]


def _directories(entries: list[dict[str, Any]]) -> list[Any]:
    """The first entry tells of relocations. The rest are the PE header's directories, in its order."""
    relocations, *directories = entries or [{}]
    values = [entry[field] for entry in directories[:_DIRECTORIES] for field in ("size", "virtual_address")]
    return [_numbers(relocations, "has_relocs has_dynamic_relocs"), values + [0] * (2 * _DIRECTORIES - len(values))]
