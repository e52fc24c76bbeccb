"""Every type of file that kinsift knows. The first row that matches is the file's type."""

from __future__ import annotations

from functools import partial

from kinsift.filetypes import member_names as names
from kinsift.filetypes.dex import dex_layout
from kinsift.filetypes.elf import elf_layout
from kinsift.filetypes.filetype import LONGEST_HEAD_BYTES, FileType, Role
from kinsift.filetypes.macho import macho_layout
from kinsift.filetypes.pe import pe_layout

# The SHA-256 of the line ".net core bundle".
DOTNET_BUNDLE = bytes.fromhex("8b1202b96a612038727b930214d7a03213f5b9e6efae3318ee3b2dce24b36aae")
PKG_PRELUDE = b"(function(process, require, console, EXECPATH_FD, PAYLOAD_POSITION, PAYLOAD_SIZE) { return ("
COMMAND_LINE = "command.cmdline"  # what a shortcut or a document runs: often too short to be told by its words
BUN_TRAILER = b"\n---- Bun! ----\n"
_MSI_STRING_POOL = "\u4840\u3f3f\u4577\u446c\u3e6a\u44b2\u482f"  # a table's name, two letters to a character
_ANY_SIZE = 1 << 40
_MAIL_FIELD = rb"(?:From|To|Subject|Date|Received|Return-Path|Delivered-To|Message-ID|MIME-Version|Content-Type):"
_MAIL_LINE = rb"(?:[!-9;-~]+:|[ \t])[^\n]*\n"
_READ_SCRIPTS = "js jse mjs cjs ps1 psm1 sh bash bat cmd vbs vbe vba bas au3 ahk pl pm php py pyw"
_SEVEN_ZIP = "inputs.containers.seven_zip:open_archive"
_DOCUMENT_OPENERS = "inputs.containers.documents"
_HOST_OPENERS = "inputs.containers.hosts"
_WORKBOOK = "inputs.formats.detection:TEXT_TABLE"

_program = partial(FileType, role=Role.PROGRAM)
_executable = partial(_program, measure="inputs.containers.carving:measure_program")
_zipped_program = partial(_program, within="zip", opener="inputs.containers.zips:open_app")
_script = partial(_program, "script", head_bytes=LONGEST_HEAD_BYTES, reader="programs.scripts.read:read_script")
_archive = partial(FileType, role=Role.ARCHIVE)
_stream = partial(
    _archive, opener="inputs.containers.streams:open_compressed", measure="inputs.containers.carving:measure_stream"
)
# The stock program that a wrapper puts in front of its payload. Without an opener, the payload is carved out.
_stub = partial(FileType, role=Role.WRAPPER, within="executable")
_host = partial(_stub, most_code_bytes=_ANY_SIZE, payload_in_sections=True)
_disassembly = partial(_program, may_carry=False)
_disc = partial(FileType, title="a disc image", opener="inputs.containers.wrappers.discs:open_disc")
_office = partial(FileType, title="an Office document")
_zipped_office = partial(_office, within="zip", opener=f"{_DOCUMENT_OPENERS}.office:open_zipped_document")
_compound_office = partial(_office, within="ole", opener=f"{_DOCUMENT_OPENERS}.office:open_compound_document")


def _wide(text: str) -> bytes:
    return text.encode("utf-16le")


_EXECUTABLES = (
    _executable(
        "pe",
        signature=rb"MZ",
        markers=(b"PE\0\0",),
        reader="programs.pe:read_pe",
        measure="inputs.containers.carving:measure_pe",
        layout=pe_layout,
    ),
    _executable("elf", signature=rb"\x7fELF", markers=(b"\x7fELF",), reader="programs.elf:read_elf", layout=elf_layout),
    _executable(
        "macho",
        # A Java class begins as a universal file does, but with its version, 45 or more, for the count of slices.
        signature=rb"[\xce\xcf]\xfa\xed\xfe|\xfe\xed\xfa[\xce\xcf]|\xca\xfe\xba[\xbe\xbf]\0\0\0[\x01-\x1f]",
        markers=(b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe"),
        reader="programs.macho:read_macho",
        layout=macho_layout,
    ),
    _executable(
        "dex",
        signature=rb"dex\n\d{3}\0",
        markers=(b"dex\n0",),
        reader="programs.bytecode.android:read_dex",
        layout=dex_layout,
    ),
)

# Their own readers open these, so they come before the archives that they are.
_PACKED_DATA = (
    FileType("npz", signature=rb"PK", suffixes=(".npz",), data_format="inputs.formats.detection:ARRAYS"),
    FileType("gzip", signature=rb"\x1f\x8b\x08", suffixes=(".csv.gz", ".tsv.gz", ".jsonl.gz", ".ndjson.gz")),
)

_ARCHIVES = (
    _archive(
        "zip",
        signature=rb"PK\x03\x04|PK\x05\x06",
        markers=(b"PK\5\6",),
        opener="inputs.containers.zips:open_zip",
        measure="inputs.containers.carving:measure_zip",
        has_self_extractors=True,
    ),
    _archive(
        "7z",
        signature=rb"7z\xbc\xaf\x27\x1c",
        markers=(b"7z\xbc\xaf\x27\x1c",),
        opener=_SEVEN_ZIP,
        measure="inputs.containers.carving:measure_7z",
        has_self_extractors=True,
    ),
    _stream("gzip", signature=rb"\x1f\x8b\x08", markers=(b"\x1f\x8b\x08\x00", b"\x1f\x8b\x08\x08")),
    _stream("bzip2", signature=rb"BZh[1-9]1AY&SY", markers=(b"BZh91AY&SY",)),
    _stream("xz", signature=rb"\xfd7zXZ\0", markers=(b"\xfd7zXZ\0",)),
    _stream("zstd", signature=rb"\x28\xb5\x2f\xfd", markers=(b"\x28\xb5\x2f\xfd",)),
    _archive(
        "rar",
        signature=rb"Rar!\x1a\x07(?:\0|\x01\0)",
        markers=(b"Rar!\x1a\x07\0", b"Rar!\x1a\x07\x01\0"),
        opener=_SEVEN_ZIP,
        measure="inputs.containers.carving:measure_rar",
        has_self_extractors=True,
    ),
    _archive(
        "cab",
        signature=rb"MSCF\0\0\0\0",
        markers=(b"MSCF\0\0\0\0",),
        opener=_SEVEN_ZIP,
        measure="inputs.containers.carving:measure_cab",
        has_self_extractors=True,
    ),
    _archive(
        "ole",
        signature=rb"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
        markers=(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",),
        opener="inputs.containers.compound:open_compound",
        measure="inputs.containers.carving:measure_compound",
    ),
    _archive(
        "process-memory",
        # A page's address, a size in pages, the state "committed", and private, mapped or an image.
        signature=rb"\0.....\0\0\0...\0\x10\0\0\0\0(?:[\x02\x04]\0|\0\x01)..\0\0",
        opener="inputs.containers.process_memory:open_process_memory",
    ),
    _archive("cart", signature=rb"CART\x01\0", opener="inputs.containers.streams:open_cart"),
    _archive("tar", signature=rb".{148}[0-7 \0]{8}.{101}ustar", opener="inputs.containers.streams:open_tar"),
    FileType(
        "iso",
        title="a disc image",
        signature=rb".{32768}[\0-\2](?:CD001|BEA01)\x01",
        head_bytes=LONGEST_HEAD_BYTES,
        opener=_SEVEN_ZIP,
    ),
    _disc("vhd", signature=rb"conectix"),
    _disc("vhdx", signature=rb"vhdxfile"),
    _disc(
        "disc",
        signature=rb".{510}\x55\xaa",
        test="inputs.containers.wrappers.discs:is_disc",
        head_bytes=LONGEST_HEAD_BYTES,
    ),
    FileType(
        "tnef",
        title="a mail message",
        signature=rb"\x78\x9f\x3e\x22",
        opener="inputs.containers.wrappers.outlook:open_tnef",
    ),
    FileType(
        "asar",
        title="an Electron app",
        signature=rb'\x04\0\0\0.{12}\{"files":',
        opener=f"{_HOST_OPENERS}.node:open_asar",
    ),
    FileType(
        "autoit",
        Role.WRAPPER,
        "a compiled AutoIt script",
        signature=rb".{16}AU3!EA0[56]",
        opener=f"{_HOST_OPENERS}.autoit:open_autoit",
    ),
    FileType(
        "eml",
        title="a mail message",
        signature=rb"(?i)(?:\xef\xbb\xbf)?(?:From [^\n]*\n)?(?>(?:%b)*?%b[^\n]*\n){2}" % (_MAIL_LINE, _MAIL_FIELD),
        head_bytes=LONGEST_HEAD_BYTES,
        opener="inputs.containers.wrappers.mail:open_mail",
    ),
    _archive(
        "zlib",
        signature=rb"\x78[\x01\x5e\x9c\xda]",
        test="inputs.containers.streams:is_zlib",
        opener="inputs.containers.streams:open_zlib",
    ),
)

_OTHER_PROGRAMS = (
    _program("class", signature=rb"\xca\xfe\xba\xbe..\0[\x2d-\x7f]", reader="programs.bytecode.java.app:read_class"),
    _program(
        "pyc",
        # The magic number, up to three words of header, and a code object, or a list of them, with a small number.
        signature=rb".[\x0b-\x0f\xf2\xf3]\r\n(?:.{4}){1,3}[c\xe3\[\xdb].\0\0\0",
        reader="programs.bytecode.python.app:read_pyc",
    ),
    _disassembly(
        "ida",
        signature=rb"(?:\xef\xbb\xbf)?\s*(?:[^\s:,]+:[0-9A-F]{8,16}(?:[ \t][^\n]*)?\r?\n\s*){2}",
        reader="programs.exported.ida:read_ida",
    ),
    _disassembly(
        "smda",
        signature=rb"(?:\xef\xbb\xbf)?\s*\{"
        rb'(?:.*"(?:xcfg|smda_version)"\s*:|(?=.*"base_addr"\s*:).*"binary_size"\s*:)',
        reader="programs.exported.smda:read_smda",
    ),
    _disassembly(
        "binexport",
        signature=rb"\n.{1,300}\x1a[\x03-\x18](?i:x86|amd64|arm|aarch64|mips|powerpc|generic)",
        reader="programs.exported.binexport:read_binexport",
    ),
)

_DOCUMENTS = (
    FileType(
        "lnk",
        title="a shortcut",
        signature=rb"L\0\0\0\x01\x14\x02\0",
        opener=f"{_DOCUMENT_OPENERS}.shortcuts:open_shortcut",
    ),
    FileType("rtf", title="an RTF document", signature=rb"\{\\rt", opener=f"{_DOCUMENT_OPENERS}.rtf:open_rtf"),
    FileType("chm", title="a help file", signature=rb"ITSF\x03", opener=f"{_DOCUMENT_OPENERS}.chm:open_chm"),
    FileType(
        "onenote",
        title="a OneNote section",
        signature=rb"\xe4\x52\x5c\x7b\x8c\xd8\xa7\x4d",
        opener=f"{_DOCUMENT_OPENERS}.onenote:open_onenote",
    ),
    _office("activemime", signature=rb"ActiveMime\0", opener=f"{_DOCUMENT_OPENERS}.office:open_active_mime"),
    # Readers allow junk in front. A script that only mentions the signature has no line end or object after it.
    FileType(
        "pdf",
        title="a PDF document",
        signature=rb"%PDF-|.{0,1024}%PDF-\d\.\d\s*(?:\Z|%|\d+\s+\d+\s+obj)",
        opener=f"{_DOCUMENT_OPENERS}.pdf:open_pdf",
    ),
    FileType(
        "image",
        title="a picture",
        signature=rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP|BM....\0\0\0\0|P[1-6]\s+[\d#]",
        data_format="inputs.formats.detection:IMAGE",
    ),
    FileType("image", title="an icon", signature=rb"\0\0\x01\0[\x01-\x20]\0"),
    FileType("parquet", signature=rb"PAR1", data_format="inputs.formats.detection:PARQUET"),
    FileType("npy", signature=rb"\x93NUMPY", data_format="inputs.formats.detection:ARRAYS"),
    FileType("ar", signature=rb"!<(?:arch|thin)>\n"),  # its objects' code would pass for shellcode
    # For x86, x86-64 or ARM64, with no optional header before its first section's name.
    FileType("coff-object", signature=rb"(?:\x4c\x01|\x64[\x86\xaa]).{14}\0\0..[./]"),
    FileType("wasm", signature=rb"\0asm"),
)

_TEXTS = (
    _program(
        "script",
        test="programs.bytecode.python.source:is_python_source",
        reader="programs.bytecode.python.app:read_script",
    ),
    _script(test="programs.scripts.detection:is_script"),
    _script(
        test="programs.scripts.detection:could_be_script", suffixes=tuple(f".{name}" for name in _READ_SCRIPTS.split())
    ),
    _script(text="", suffixes=(COMMAND_LINE,)),
    FileType("script", signature=rb"#!"),
    FileType("script", text="", suffixes=(".rb", ".lua")),
    FileType("html", text=r"<(?:!doctype html|html|script|hta:)"),
    FileType("xml", text=r"<\?xml"),
    FileType("url", text=r"\[InternetShortcut\]"),
    FileType("text", text=""),
)

_WITHIN_ZIP = (
    FileType(
        "cx-freeze",
        Role.WRAPPER,
        "the library of a cx_Freeze program",
        within="zip",
        has_members=names.is_cx_freeze_library,
        opener=f"{_HOST_OPENERS}.frozen_python:open_cx_freeze",
    ),
    _zipped_program("apk", has_members=names.is_apk, reader="programs.bytecode.android:read_apk"),
    _zipped_program(
        "python",
        has_members=names.any_of("__main__.py", "__main__.pyc"),
        reader="programs.bytecode.python.app:read_python_app",
    ),
    _zipped_program("jar", has_members=names.is_jar, reader="programs.bytecode.java.app:read_jar"),
    _zipped_office("docx", has_members=names.office_with("word/")),
    _zipped_office("xlsx", has_members=names.office_with("xl/"), data_format=_WORKBOOK),
    _zipped_office("pptx", has_members=names.office_with("ppt/")),
    _zipped_office("vsdx", has_members=names.office_with("visio/")),
    _zipped_office("opendocument", has_members=names.all_of("mimetype", "content.xml"), data_format=_WORKBOOK),
)

_WITHIN_COMPOUND = (
    FileType(
        "msi",
        Role.WRAPPER,
        "a Windows Installer package",
        within="ole",
        has_members=names.any_of(_MSI_STRING_POOL),
        opener="inputs.containers.wrappers.msi:open_msi",
    ),
    _compound_office("doc", has_members=names.any_of("WordDocument")),
    _compound_office("xls", has_members=names.any_of("Workbook", "Book"), data_format=_WORKBOOK),
    _compound_office("ppt", has_members=names.any_of("PowerPoint Document")),
    FileType(
        "msg",
        title="a mail message",
        within="ole",
        has_members=names.any_of("__properties_version1.0"),
        opener="inputs.containers.wrappers.outlook:open_msg",
    ),
    FileType(
        "ole",
        title="an encrypted Office document",
        within="ole",
        has_members=names.all_of("EncryptionInfo", "EncryptedPackage"),
        opener=f"{_DOCUMENT_OPENERS}.office:open_encrypted_document",
    ),
    _compound_office("ole", title="a compound file"),
)

LAUNCHER = _stub(
    "launcher",
    title="a launcher of Python or Java programs",
    markers=(b"Fatal error in launcher: %s", b"Cannot find Python executable %s", b"--l4j-debug"),
)
_STUBS = (
    _stub(
        "nsis",
        title="an NSIS installer",
        markers=(b"\xef\xbe\xad\xdeNullsoftInst", b"NSIS_Error", _wide("NSIS_Error")),
        opener="inputs.containers.wrappers.nsis:open_nsis",
    ),
    _stub(
        "inno",
        title="an Inno Setup installer",
        markers=(b"rDlPtS", b"nS5W7dT", b"Inno Setup Setup Data ("),
        opener="inputs.containers.wrappers.inno:open_inno",
    ),
    _stub(
        "pyinstaller",
        title="a PyInstaller program",
        markers=(b"MEI\x0c\x0b\x0a\x0b\x0e", b"pyi-runtime-tmpdir"),
        opener="inputs.containers.wrappers.pyinstaller:open_pyinstaller",
    ),
    _host(
        "nuitka",
        title="a Nuitka one-file program",
        markers=(b"couldn't find attached data header",),
        opener="inputs.containers.wrappers.nuitka:open_nuitka",
    ),
    _stub(
        "dotnet-bundle",
        title="the host of a .NET program",
        markers=(DOTNET_BUNDLE,),
        most_code_bytes=_ANY_SIZE,
        opener="inputs.containers.wrappers.dotnet:open_dotnet_bundle",
    ),
    _stub(
        "autoit",
        title="an AutoIt interpreter",
        markers=(_wide("/AutoIt3ExecuteLine"), _wide(">>>AUTOIT "), b">AUTOIT SCRIPT<"),
        opener=f"{_HOST_OPENERS}.autoit:open_autoit",
        payload_in_sections=True,
    ),
    _stub(
        "autohotkey",
        title="an AutoHotkey interpreter",
        markers=(b">AUTOHOTKEY SCRIPT<", _wide(">AUTOHOTKEY SCRIPT<"), b"alias AHK_PlayMe", _wide("alias AHK_PlayMe")),
        opener=f"{_HOST_OPENERS}.autoit:open_autohotkey",
        payload_in_sections=True,
    ),
    _stub(
        "py2exe",
        title="a py2exe program",
        markers=(b"PYTHONSCRIPT", _wide("PYTHONSCRIPT")),
        opener=f"{_HOST_OPENERS}.frozen_python:open_py2exe",
        payload_in_sections=True,
    ),
    _host("pkg", title="a pkg program", markers=(PKG_PRELUDE,), opener=f"{_HOST_OPENERS}.node:open_pkg"),
    _host(
        "node",
        title="a Node.js single-file app",
        markers=(b"NODE_SEA_FUSE_fce680ab2cc467b6e072b8b5df1996b2:1",),
        opener=f"{_HOST_OPENERS}.node:open_single_file_app",
    ),
    _host(
        "deno",
        title="a Deno program",
        markers=(b'{"argv":[',),
        opener=f"{_HOST_OPENERS}.deno:open_deno",
        is_program_when_empty=True,
    ),
    _host(
        "bun",
        title="a Bun program",
        markers=(BUN_TRAILER,),
        opener=f"{_HOST_OPENERS}.bun:open_bun",
        is_program_when_empty=True,
    ),
    _host("electron", title="the host of an Electron app", markers=(b"dL7pKGdnNz796PbbjQWNKmHXBZaB9tsX",)),
    _stub(
        "cx-freeze",
        title="a cx_Freeze launcher",
        markers=(b"cx_Freeze Fatal Error", b"Unable to calculate directory of executable"),
    ),
    _stub(
        "sfx",
        title="a 7-Zip self-extractor",
        markers=(b"7-Zip SFX ", b"7zSFX [<command>]", b"!@Install@!UTF-8!", _wide("7-Zip self-ext"), _wide(".sfx.exe")),
    ),
    _stub(
        "sfx",
        title="a WinRAR self-extractor",
        markers=(b"\\sfxrar", b"\\sfxzip", b"RAR SFX archive", b"RarSFX", _wide("RarSFX")),
    ),
    _stub(
        "sfx",
        title="a zip self-extractor",
        markers=(b"UnZipSFX %d.%d", b"WinZip Self-Extractor", _wide("WinZip Self-Extractor")),
    ),
    _stub(
        "sfx",
        title="a cabinet self-extractor",
        markers=(b"wextract_cleanup", b"_SFX_CAB_EXE_PATH", _wide("_SFX_CAB_EXE_PATH")),
    ),
    _stub("installer", title="a WiX bundle", markers=(b".wixburn",)),
    _stub(
        "installer",
        title="an InstallShield installer",
        markers=(b"ISSetupStream", b"ISSetupDLLOp", b"InstallShield Silent", _wide("InstallShield Silent")),
    ),
    _stub("installer", title="an Advanced Installer package", markers=(b"ADVINSTSFX",)),
    LAUNCHER,
)

DATA = FileType("data")  # whatever has no better name

FILE_TYPES = (
    *_EXECUTABLES,
    *_PACKED_DATA,
    *_ARCHIVES,
    *_OTHER_PROGRAMS,
    *_DOCUMENTS,
    *_TEXTS,
    DATA,
    *_WITHIN_ZIP,
    *_WITHIN_COMPOUND,
    *_STUBS,
)
