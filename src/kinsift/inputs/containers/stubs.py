"""The stock programs that wrappers put in front of a payload, told by text that only they hold."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from kinsift.inputs.containers.layout import Layout

_MOST_CODE_BYTES = 3 << 20  # a larger program that holds such text makes or scans wrappers
_ANY_SIZE = 1 << 40
# The SHA-256 of the line ".net core bundle".
DOTNET_BUNDLE = bytes.fromhex("8b1202b96a612038727b930214d7a03213f5b9e6efae3318ee3b2dce24b36aae")


@dataclass(frozen=True)
class Stub:
    type: str
    title: str
    markers: tuple[bytes, ...] = ()
    opener: str | None = None  # "module:function" in `wrappers`; without one, the payload is carved out
    most_code_bytes: int = _MOST_CODE_BYTES


def _wide(text: str) -> bytes:
    return text.encode("utf-16le")


STUBS = (
    Stub(
        "nsis",
        "an NSIS installer",
        (b"\xef\xbe\xad\xdeNullsoftInst", b"NSIS_Error", _wide("NSIS_Error")),
        "nsis:open_nsis",
    ),
    Stub("inno", "an Inno Setup installer", (b"rDlPtS", b"nS5W7dT", b"Inno Setup Setup Data ("), "inno:open_inno"),
    Stub(
        "pyinstaller",
        "a PyInstaller program",
        (b"MEI\x0c\x0b\x0a\x0b\x0e", b"pyi-runtime-tmpdir"),
        "pyinstaller:open_pyinstaller",
    ),
    Stub(
        "nuitka", "a Nuitka one-file program", (b"couldn't find attached data header",), "nuitka:open_nuitka", _ANY_SIZE
    ),
    Stub("dotnet-bundle", "the host of a .NET program", (DOTNET_BUNDLE,), "dotnet:open_dotnet_bundle", _ANY_SIZE),
    Stub("autoit", "an AutoIt interpreter", (_wide("/AutoIt3ExecuteLine"), _wide(">>>AUTOIT "), b">AUTOIT SCRIPT<")),
    Stub("autohotkey", "an AutoHotkey interpreter", (b">AUTOHOTKEY SCRIPT<", _wide(">AUTOHOTKEY SCRIPT<"))),
    Stub("py2exe", "a py2exe program", (b"PYTHONSCRIPT", _wide("PYTHONSCRIPT"))),
    Stub(
        "cx-freeze", "a cx_Freeze launcher", (b"cx_Freeze Fatal Error", b"Unable to calculate directory of executable")
    ),
    Stub(
        "sfx",
        "a 7-Zip self-extractor",
        (b"7-Zip SFX ", b"7zSFX [<command>]", b"!@Install@!UTF-8!", _wide("7-Zip self-ext"), _wide(".sfx.exe")),
    ),
    Stub("sfx", "a WinRAR self-extractor", (b"\\sfxrar", b"\\sfxzip", b"RAR SFX archive", b"RarSFX", _wide("RarSFX"))),
    Stub("sfx", "a zip self-extractor", (b"UnZipSFX %d.%d", b"WinZip Self-Extractor", _wide("WinZip Self-Extractor"))),
    Stub("sfx", "a cabinet self-extractor", (b"wextract_cleanup", b"_SFX_CAB_EXE_PATH", _wide("_SFX_CAB_EXE_PATH"))),
    Stub("installer", "a WiX bundle", (b".wixburn",)),
    Stub(
        "installer",
        "an InstallShield installer",
        (b"ISSetupStream", b"ISSetupDLLOp", b"InstallShield Silent", _wide("InstallShield Silent")),
    ),
    Stub("installer", "an Advanced Installer package", (b"ADVINSTSFX",)),
    Stub(
        "launcher",
        "a launcher of Python or Java programs",
        (b"Fatal error in launcher: %s", b"Cannot find Python executable %s", b"--l4j-debug"),
    ),
)
LAUNCHER = STUBS[-1]
MARKERS = tuple(marker for stub in STUBS for marker in stub.markers)


def stub_with(holds: Callable[[bytes], bool], layout: Layout) -> Stub | None:
    """`holds` says whether a marker lies in the program itself, and not in one that it carries."""
    if layout.is_library or layout.is_managed:
        return None
    fitting = (stub for stub in STUBS if layout.code_bytes <= stub.most_code_bytes)
    return next((stub for stub in fitting if any(map(holds, stub.markers))), None)
