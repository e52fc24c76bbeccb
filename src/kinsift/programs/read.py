"""Tell a program's format from its bytes and hand it to that format's reader."""

from __future__ import annotations

import re
import struct
import warnings
from dataclasses import replace
from importlib import import_module

from kinsift.programs import upx
from kinsift.programs.base_address import infer_base_address
from kinsift.programs.bytecode.python.source import is_python_source
from kinsift.programs.packers import with_packer_named
from kinsift.programs.program import Program, UnreadableProgram

# LIEF warns of every number in a damaged file that it has no name for.
warnings.filterwarnings("ignore", r"\d+ is not a valid", RuntimeWarning, r"kinsift\.programs")

# A reader is imported on first use: most runs need one or two of the parsers.
_SIGNATURES = {
    "pe.read_pe": rb"MZ",
    "elf.read_elf": rb"\x7fELF",
    # A Java class begins as a universal file does, but with its version, 45 or more, for the count of slices.
    "macho.read_macho": rb"[\xce\xcf]\xfa\xed\xfe|\xfe\xed\xfa[\xce\xcf]|\xca\xfe\xba[\xbe\xbf]\0\0\0[\x01-\x1f]",
    "bytecode.android.read_dex": rb"dex\n\d{3}\0",
    "bytecode.java.app.read_class": rb"\xca\xfe\xba\xbe..\0[\x2d-\x7f]",
    # The magic number, up to three words of header, and a code object whose first number is small.
    "bytecode.python.app.read_pyc": rb".[\x0b-\x0f]\r\n(?:.{4}){1,3}[c\xe3].\0\0\0",
    "exported.ida.read_ida": rb"(?:\xef\xbb\xbf)?\s*(?:[^\s:,]+:[0-9A-F]{8,16}(?:[ \t][^\n]*)?\r?\n\s*){2}",
    "exported.smda.read_smda": rb"(?:\xef\xbb\xbf)?\s*\{"
    rb'(?:.*"(?:xcfg|smda_version)"\s*:|(?=.*"base_addr"\s*:).*"binary_size"\s*:)',
    "exported.binexport.read_binexport": rb"\n.{1,300}\x1a[\x03-\x18](?i:x86|amd64|arm|aarch64|mips|powerpc|generic)",
}
_ZIP = b"PK\x03\x04"
HEAD_SIZE = 4096


def _reader_name(head: bytes) -> str | None:
    name = next((name for name, signature in _SIGNATURES.items() if re.match(signature, head, re.DOTALL)), None)
    return name or ("bytecode.python.app.read_script" if is_python_source(head) else None)


def looks_like_program(head: bytes) -> bool:
    """Whether a file that begins with these bytes has a reader. For zip files, see `app_format`."""
    return _reader_name(head[:HEAD_SIZE]) is not None


def read_program(data: bytes, *, base_address: int | None = None) -> Program:
    """Read a program of any supported format, or raise `UnreadableProgram` with the reason.

    With `base_address`, bytes in no known format are read as a memory dump taken from that address.
    """
    if not data:
        raise UnreadableProgram("empty file")
    if (original := upx.unpack(data)) is not None:
        return replace(_read(original, None), packer="UPX")
    return _read(data, base_address)


def _read(data: bytes, base_address: int | None) -> Program:
    name = "bytecode.zipped.read_zip" if data.startswith(_ZIP) else _reader_name(data[:HEAD_SIZE])
    if name is None and base_address is None and (base_address := infer_base_address(data)) is None:
        raise UnreadableProgram("not a program in a known format")
    module, _, function = (name or "dump.read_dump").rpartition(".")
    reader = getattr(import_module(f"kinsift.programs.{module}"), function)
    try:
        return with_packer_named(reader(data, base_address), data)
    except (IndexError, OverflowError, struct.error, UnicodeDecodeError) as error:
        # Tables are indexed by whatever the file says; checking each index first would only repeat Python's check.
        raise UnreadableProgram("damaged: a table or header points outside the file") from error
