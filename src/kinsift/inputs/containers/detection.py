"""Which files hold other files, from their first bytes."""

from __future__ import annotations

import re
import zlib

HEAD_BYTES = 4096
DISC_HEAD_BYTES = 0xA800  # a disc image's volume descriptors follow 32 KiB of anything
_MAIL_FIELD = rb"(?:From|To|Subject|Date|Received|Return-Path|Delivered-To|Message-ID|MIME-Version|Content-Type):"
_MAIL_LINE = rb"(?:[!-9;-~]+:|[ \t])[^\n]*\n"
_ARCHIVES = {
    "zip": re.compile(rb"PK\x03\x04|PK\x05\x06"),
    "7z": re.compile(rb"7z\xbc\xaf\x27\x1c"),
    "gzip": re.compile(rb"\x1f\x8b\x08"),
    "bzip2": re.compile(rb"BZh[1-9]1AY&SY"),
    "xz": re.compile(rb"\xfd7zXZ\0"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd"),
    "rar": re.compile(rb"Rar!\x1a\x07(?:\0|\x01\0)"),
    "cab": re.compile(rb"MSCF\0\0\0\0"),
    "ole": re.compile(rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"),
    "cart": re.compile(rb"CART\x01\0"),
    "tar": re.compile(rb"(?s).{148}[0-7 \0]{8}.{101}ustar"),
    "iso": re.compile(rb"(?s).{32768}[\0-\2](?:CD001|BEA01)\x01"),
    "eml": re.compile(rb"(?i)(?:\xef\xbb\xbf)?(?:From [^\n]*\n)?(?>(?:%b)*?%b[^\n]*\n){2}" % (_MAIL_LINE, _MAIL_FIELD)),
}
_ZLIB = re.compile(rb"\x78[\x01\x5e]")
_STREAMED_GZIP = re.compile(r"(?i)\.(csv|tsv|jsonl|ndjson)\.gz$")
_EXECUTABLES = {
    "pe": re.compile(rb"MZ"),
    "elf": re.compile(rb"\x7fELF"),
    "macho": re.compile(rb"[\xce\xcf]\xfa\xed\xfe|\xfe\xed\xfa[\xce\xcf]|\xca\xfe\xba[\xbe\xbf]\0\0\0[\x01-\x1f]"),
    "dex": re.compile(rb"dex\n\d{3}\0"),
}


def is_gzip(head: bytes) -> bool:
    return bool(_ARCHIVES["gzip"].match(head))


def archive_format(name: str, head: bytes) -> str | None:
    """None also for NPZ files and gzipped tables, which their own readers open."""
    if executable_type(head):
        return None
    format = next((format for format, magic in _ARCHIVES.items() if magic.match(head)), None)
    if (format == "zip" and name.lower().endswith(".npz")) or (format == "gzip" and _STREAMED_GZIP.search(name)):
        return None
    return format or ("zlib" if _is_zlib(head) else None)


def executable_type(head: bytes) -> str | None:
    return next((type for type, magic in _EXECUTABLES.items() if magic.match(head)), None)


def may_carry(head: bytes) -> bool:
    """Whether this is an executable or a script, to which anything may have been appended."""
    return head.startswith(b"#!") or executable_type(head) is not None


def _is_zlib(head: bytes) -> bool:
    """Text and code may begin as the rarer settings do, so with those the rest must inflate."""
    if head.startswith((b"\x78\x9c", b"\x78\xda")):
        return True
    try:
        return bool(_ZLIB.match(head) and zlib.decompressobj().decompress(head, HEAD_BYTES))
    except zlib.error:
        return False
