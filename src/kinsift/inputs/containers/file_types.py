"""The type of a file that kinsift does not judge."""

from __future__ import annotations

import re
from collections.abc import Collection

from kinsift.inputs.containers.detection import HEAD_BYTES
from kinsift.inputs.walk import File
from kinsift.programs.read import looks_like_program
from kinsift.samples import Failure, Origin

_BY_SIGNATURE = {
    "pdf": rb".{0,1024}%PDF-\d",
    "lnk": rb"L\0\0\0\x01\x14\x02\0",
    "rtf": rb"\{\\rt",
    "chm": rb"ITSF\x03",
    "onenote": rb"\xe4\x52\x5c\x7b\x8c\xd8\xa7\x4d",
    "image": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|BM....\0\0\0\0|RIFF....WEBP|\0\0\x01\0[\x01-\x20]\0",
    "wasm": rb"\0asm",
    "script": rb"#!",
}
_TEXT_BY_START = {
    "script": r"@?echo\s|<\?php|#@~\^|param\s*\(|\$\w+\s*=|(?:function|var|const|dim|set|on error|powershell)\b",
    "html": r"<(?:!doctype html|html|script|hta:)",
    "xml": r"<\?xml",
    "url": r"\[InternetShortcut\]",
}
_SCRIPT_SUFFIX = re.compile(r"(?i)\.(ps1|psm1|bat|cmd|vbs|vbe|js|jse|wsf|hta|sh|pl|rb|php|lua|au3|ahk|py)$")
_OFFICE_FOLDERS = {"word/": "docx", "xl/": "xlsx", "ppt/": "pptx", "visio/": "vsdx"}
_OFFICE_STREAMS = {"WordDocument": "doc", "Workbook": "xls", "Book": "xls", "PowerPoint Document": "ppt"}
_OFFICE_STREAMS |= {"__properties_version1.0": "msg"}
_CONTROLS = re.compile(r"[\0-\x08\x0e-\x19]")
_ZIPPED_PROGRAMS = ("apk", "jar", "python")


def is_program(file: File) -> bool:
    """Of a file that has been through unpacking, which gives a zip that is one program its type."""
    return file.origin.type in _ZIPPED_PROGRAMS or looks_like_program(file.read(HEAD_BYTES))


def plain_type(name: str, head: bytes) -> str:
    """For a file that is neither a program nor an archive. "data" is whatever has no better name."""
    for type, signature in _BY_SIGNATURE.items():
        if re.match(signature, head, re.DOTALL):
            return type
    text = head.decode("utf-16" if head.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig", "replace")
    if _CONTROLS.search(text):
        return "data"
    if _SCRIPT_SUFFIX.search(name):
        return "script"
    return next((type for type, start in _TEXT_BY_START.items() if re.match(rf"(?i)\s*(?:{start})", text)), "text")


def zipped_document_type(names: Collection[str]) -> str | None:
    if "[Content_Types].xml" in names:
        for folder, type in _OFFICE_FOLDERS.items():
            if any(name.startswith(folder) for name in names):
                return type
    return "opendocument" if "mimetype" in names and "content.xml" in names else None


def compound_document_type(names: Collection[str]) -> str:
    return next((type for stream, type in _OFFICE_STREAMS.items() if stream in names), "ole")


def unsupported(origin: Origin) -> Failure:
    reason = "not a program in a known format" if origin.type == "data" else f"not a program: its type is {origin.type}"
    return Failure(origin, reason, "unsupported")
