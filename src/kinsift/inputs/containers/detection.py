"""Which files hold other files, from their first bytes."""

from __future__ import annotations

import re

HEAD_BYTES = 4096
_ARCHIVES = {
    "zip": re.compile(rb"PK\x03\x04|PK\x05\x06"),
    "7z": re.compile(rb"7z\xbc\xaf\x27\x1c"),
    "gzip": re.compile(rb"\x1f\x8b\x08"),
    "bzip2": re.compile(rb"BZh[1-9]1AY&SY"),
    "xz": re.compile(rb"\xfd7zXZ\0"),
    "tar": re.compile(rb"(?s).{148}[0-7 \0]{8}.{101}ustar"),
}
_STREAMED_GZIP = re.compile(r"(?i)\.(csv|tsv|jsonl|ndjson)\.gz$")


def is_gzip(head: bytes) -> bool:
    return bool(_ARCHIVES["gzip"].match(head))


def archive_format(name: str, head: bytes) -> str | None:
    """None also for NPZ files and gzipped tables, which their own readers open."""
    format = next((format for format, magic in _ARCHIVES.items() if magic.match(head)), None)
    if (format == "zip" and name.lower().endswith(".npz")) or (format == "gzip" and _STREAMED_GZIP.search(name)):
        return None
    return format
