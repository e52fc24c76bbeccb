"""What a file is, from its first bytes and its name. Content outranks the name: malware lies about its suffix."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass

from kinsift.inputs.containers.detection import is_gzip
from kinsift.inputs.formats.plugin import plugin_for
from kinsift.programs.read import looks_like_program
from kinsift.samples import Kind

_STRAY_NULS = 4  # exports leave a few in text; a program's header has dozens

_IMAGE = re.compile(rb"(?s)\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP|BM....\0\0\0\0|P[1-6]\s+[\d#]")
_DREBIN = re.compile(
    r"\s*(feature|permission|activity|service_receiver|provider|service|intent|api_call|real_permission|call|url)::"
)
EDGE_HEADER = re.compile(r"(?i)\A\W*(source|src|from|caller)\W+(target|dst|to|callee)([^\w\n]+weight)?[^\w\n]*\n")
_NUMBERED_EDGES = re.compile(r"(#.*\n)*(\d+[ \t,]\d+\r?\n){2}")


@dataclass(frozen=True)
class Format:
    reader: str  # "module:function" in this package
    kinds: tuple[Kind, ...]
    light: bool = False  # a small file holds one small sample
    arguments: tuple[str, ...] = ()  # for the reader, after the file and the options


TEXT_TABLE = Format("text_tables:read_text_table", ("table",))
PARQUET = Format("tables:read_parquet", ("table",))
ARRAYS = Format("arrays:read_arrays", ("table", "image", "graph"))
JSON_LINES = Format("json_lines:read_json_lines", ("sequence", "table"))
JSON = Format("traces:read_json", ("sequence",))
DREBIN = Format("drebin:read_drebin", ("table",), light=True)
EDGE_LIST = Format("edge_lists:read_edge_list", ("graph",), light=True)
IMAGE = Format("images:read_image", ("image",), light=True)

_TEXT_SUFFIXES = {
    "csv": TEXT_TABLE,
    "tsv": TEXT_TABLE,
    "jsonl": JSON_LINES,
    "ndjson": JSON_LINES,
    "json": JSON,
    "edgelist": EDGE_LIST,
    "edges": EDGE_LIST,
}


def data_format(name: str, head: bytes, *, wanted: Kind | None, given: bool) -> Format | None:
    """None for whatever is left to the program reader. `given` is whether the user named this very file."""
    suffix = name.lower().removesuffix(".gz").rpartition(".")[2]
    if is_gzip(head):
        return _TEXT_SUFFIXES.get(suffix)
    if head.startswith(b"PAR1"):
        return PARQUET
    if head.startswith(b"\x93NUMPY") or (suffix == "npz" and head.startswith(b"PK")):
        return ARRAYS
    if _IMAGE.match(head):
        return IMAGE
    text = head.decode(json.detect_encoding(head), "replace")
    if text.count("\0") > _STRAY_NULS or (looks_like_program(head) and not text.startswith("MZ")):
        return None
    if _TEXT_SUFFIXES.get(suffix) in (JSON, JSON_LINES):  # people mix the two suffixes up
        if re.match(r"\s*(\[\s*\{|\{\s*\n)", text):
            return JSON
        if re.match(r"\s*\{.*\}\s*\n\{", text):
            return JSON_LINES
    if _DREBIN.match(text):
        return DREBIN
    if (
        suffix in ("csv", "tsv", "txt")
        and wanted != "table"
        and (EDGE_HEADER.match(text) or _NUMBERED_EDGES.match(text))
    ):
        return EDGE_LIST
    return TEXT_TABLE if suffix == "txt" and given else _TEXT_SUFFIXES.get(suffix)


def plugin_format(head: bytes) -> Format | None:
    """For a file that none of our readers takes, the reader that an outside package has registered."""
    if looks_like_program(head) or head.startswith(b"PK") or not (found := plugin_for(head)):
        return None
    name, kind = found
    return Format("plugin:read_with_plugin", (kind,), arguments=(name,))
