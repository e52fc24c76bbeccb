"""What a file is, from its first bytes and its name. Content outranks the name: malware lies about its suffix."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass

from kinsift.filetypes.filetype import loaded
from kinsift.filetypes.identify import data_set_type, is_type, looks_like_program
from kinsift.inputs.formats.delimited import column_key
from kinsift.inputs.formats.edge_layout import EdgeLayout, edge_cells, is_number, recurs
from kinsift.inputs.formats.plugin import plugin_for
from kinsift.inputs.formats.text import is_spreadsheet
from kinsift.samples import Kind

_STRAY_NULS = 4  # exports leave a few in text; a program's header has dozens

_DREBIN = re.compile(
    r"\s*(feature|permission|activity|service_receiver|provider|service|intent|api_call|real_permission|call|url)::"
)
_JSON_DOCUMENT = re.compile(r"\s*(\[\s*\{|\{\s*\n)")
_JSON_LINES = re.compile(r"\s*\{.*\}\s*\n\{")
_JSON_OBJECT = re.compile(r'\s*(\[\s*)?\{\s*"')
_SANDBOX_KEY = re.compile(r'"(behavior|procmemory|procdump|CAPE|malscore)"\s*:')
_LINES_TRIED = 40
_TABLE_COLUMNS = frozenset(("family", "avclass", "sha256", "md5"))
_WIDEST_EDGE_LIST = 8  # a table of network flows has a source and a target too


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
JSON = Format("json_lines:read_any_json", ("sequence", "table"))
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
    if is_type("gzip", head):
        return EDGE_LIST if wanted == "graph" and suffix in ("csv", "tsv") else _TEXT_SUFFIXES.get(suffix)
    if type := data_set_type(head, name):
        return loaded(type.data_format)
    if is_spreadsheet(name, head):
        return EDGE_LIST if wanted == "graph" else TEXT_TABLE
    text = re.sub(r"\r\n?", "\n", head.decode(json.detect_encoding(head), "replace"))
    if text.count("\0") > _STRAY_NULS:
        return None
    is_json = bool(_JSON_OBJECT.match(text))
    is_report = is_json and (wanted == "sequence" or _SANDBOX_KEY.search(text))
    if looks_like_program(head) and not (is_report or is_type("pe", head)):
        return None
    by_suffix = _TEXT_SUFFIXES.get(suffix)
    if by_suffix in (JSON, JSON_LINES):  # people mix the two suffixes up
        return JSON if _JSON_DOCUMENT.match(text) else JSON_LINES if _JSON_LINES.match(text) else by_suffix
    if is_json and wanted != "graph":
        return None if plugin_for(head) else JSON
    if _DREBIN.match(text):
        return DREBIN
    if suffix in ("csv", "tsv", "txt") and wanted != "table" and _lists_edges(text, is_expected=wanted == "graph"):
        return EDGE_LIST
    return TEXT_TABLE if suffix == "txt" and given else by_suffix


def _lists_edges(text: str, *, is_expected: bool) -> bool:
    """Whether a file that might be a table is an edge list."""
    lines = text.split("\n")
    lines = (lines[:-1] or lines)[:_LINES_TRIED]  # the last may be cut short
    layout = EdgeLayout.of(lines)
    rows = [cells for line in lines if (cells := edge_cells(line, layout.separator))]
    edges = [cells for line in lines[layout.start :] if (cells := edge_cells(line, layout.separator))]
    if layout.header:
        return is_expected or _heads_edges(layout)
    if not edges or not (_TABLE_COLUMNS | {"id"}).isdisjoint(map(column_key, rows[0])):
        return False
    if is_expected:
        return 1 < len(edges[0]) <= _WIDEST_EDGE_LIST
    # Without a header that says so, it takes bare pairs: whole numbers, or names that come again.
    first, has_header = edges[0], any(len(cells) == 2 and cells[1] for cells in rows[: len(rows) - len(edges)])
    if has_header or len(edges) < 2 or any(len(cells) != 2 for cells in edges):
        return False
    if all(cell.isdigit() for cells in edges for cell in cells):
        return True
    return not any(map(is_number, first)) and recurs(first, edges[1:])


def _heads_edges(layout: EdgeLayout) -> bool:
    """Whether a header with a source and a target is no table's. Graph tools give their edges a label too."""
    keys = set(map(column_key, layout.header))
    is_labelled = bool(keys & _TABLE_COLUMNS or (keys & {"label", "class"} and not {"source", "target"} <= keys))
    return len(keys) <= _WIDEST_EDGE_LIST and abs(layout.source - layout.target) == 1 and not is_labelled


def plugin_format(head: bytes) -> Format | None:
    """For a file that none of our readers takes, the reader that an outside package has registered."""
    if looks_like_program(head) or is_type("zip", head) or not (found := plugin_for(head)):
        return None
    name, kind = found
    return Format("plugin:read_with_plugin", (kind,), arguments=(name,))
