import random
import shutil
import struct
import subprocess
from itertools import compress

import numpy as np
import pytest
from compiled import build
from program_samples import symbols

from kinsift.kinship.common.names import library_of
from kinsift.programs.blindness import BLIND_VARIABLE
from kinsift.programs.native.extract import extract
from kinsift.programs.native.image import Image, Region
from kinsift.programs.native.self_description.native_format import Cursor
from kinsift.programs.program import Provenance
from kinsift.programs.read import read_program

BASE, CODE, DATA = 0x400000, 0x1000, 0x100000


def run(folder, *command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} builds this test's program")
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def by_symbol(path):
    """The program without its symbols, and for each function its symbol and whether it was set aside."""
    run(path.parent, "strip", "-o", "stripped", path.name)
    program = read_program(path.with_name("stripped").read_bytes())
    names = {address: name for name, address in symbols(path).items()}
    return (
        program,
        np.array([names.get(a, "") for a in program.addresses.tolist()]),
        program.provenance > Provenance.OWN,
    )


def set_aside(source, target, *flags):
    """The program, and the values that its library functions work with."""
    program = read_program(build(source, target, "-O1", *flags).read_bytes())
    functions, values = program.constants.T
    is_library = program.provenance[functions] > Provenance.OWN if len(program.provenance) else values < 0
    return program, set(values[is_library & (values >= 1000)].tolist())


class Assembled:
    """32-bit x86 code with tables amid it, laid out by hand."""

    def __init__(self):
        self.code, self.starts, self.routines = bytearray(), {}, []
        self.ends = []

    def put(self, data):
        self.code += bytes(-len(self.code) % 4)
        self.code += data
        return BASE + CODE + len(self.code) - len(data)

    def function(self, name, *callees):
        start = self.starts[name] = self.put(b"\x55\x8b\xec" + b"\x40" * 12)
        for callee in callees:
            self.code += b"\xe8" + struct.pack("<i", self.starts[callee] - (BASE + CODE + len(self.code) + 5))
        self.code += b"\x5d\xc3"
        self.ends.append(CODE + len(self.code))
        return start

    def program(self, data=b""):
        regions = [Region(CODE, memoryview(bytes(self.code)), True), Region(DATA, memoryview(data), False)]
        image = Image("pe32", "x86", BASE, 4, regions, starts=np.array(sorted(self.starts.values())) - BASE)
        image.extents, image.complete = np.column_stack([image.starts, self.ends]), True
        image.pointers = image.guessed_pointers()
        program = extract(image)
        rows = program.addresses.searchsorted(list(self.starts.values()))
        return program, dict(zip(self.starts, rows.tolist(), strict=True))


def short(text):
    return bytes([len(text)]) + text.encode()


class Delphi7(Assembled):
    """As `System.pas` has it: vmtSelfPtr = -76, vmtTypeInfo = -60 and vmtClassName = -44."""

    def unit(self, name, class_name=None, *, published=False):
        if class_name:
            table = self.put(b"")
            header = [table + 76, *[0] * 18]
            header[8], header[4] = table + 76, (table + 77 + len(class_name)) * published
            type_info = b"\7" + short(class_name) + struct.pack("<IIH", table + 76, 0, 0) + short(name)
            self.put(struct.pack("<19I", *header) + short(class_name) + type_info * published)
        for number in range(30):
            self.function(f"{name}.{number}")
        self.routines += [0, self.function(f"{name}.finalization")]

    def end(self, *callees):
        table = self.put(b"")
        self.put(struct.pack(f"<{2 + len(self.routines)}I", len(self.routines) // 2, table + 8, *self.routines))
        self.function("main", *callees)


def delphi_program():
    code = Delphi7()
    code.unit("System", "TObject")
    code.unit("Helpers")
    code.unit("SysUtils", "EAccessViolation")
    code.unit("Forms", "TApplication", published=True)
    code.unit("IdHTTP", "TIdCustomHTTP", published=True)
    code.unit("Ledger", "TLedgerWindow", published=True)
    code.end(*(f"Helpers.{number}" for number in range(30)))
    return code


def test_an_old_delphi_program_names_its_units_through_classes_and_finalizations():
    program, rows = delphi_program().program(b"\0\0Access violation at address\0\0")
    units = {}
    for name, row in rows.items():
        library = library_of(program.runtime, program.packages[row])
        units.setdefault(name.partition(".")[0], set()).add(library and library.name)
    assert units == {
        "System": {"Delphi runtime"},
        "Helpers": {None},
        "SysUtils": {"Delphi runtime"},
        "Forms": {"Delphi VCL"},
        "IdHTTP": {"Indy"},
        "Ledger": {None},
        "main": {None},
    }
    assert any("TLedgerWindow" in text for text in program.strings)
    assert not any("TApplication" in text or "Access" in text for text in program.strings)


def test_damaged_delphi_tables_leave_the_program_readable():
    for seed in range(40):
        code, chance = delphi_program(), random.Random(seed)
        pointers = [at for at in range(0, len(code.code), 4) if code.code[at + 2 : at + 4] == b"\x40\0"]
        for at in chance.sample(pointers, 3):
            struct.pack_into(
                "<I", code.code, at, chance.choice((0, 1, 2**32 - 1, BASE + CODE + chance.randrange(4000)))
            )
        assert len(code.program()[0].addresses) == len(code.starts)


def test_a_benchmark_can_turn_a_language_off(monkeypatch):
    monkeypatch.setenv(BLIND_VARIABLE, "go,pascal")
    program, _ = delphi_program().program()
    assert (program.runtime, len(program.provenance)) == (None, 0)


PASCAL_UNIT = """unit helper; {$mode objfpc}{$H+} interface procedure Tell(N: Integer); implementation uses SysUtils;
procedure Tell(N: Integer); begin WriteLn(Format('the helper counts %d', [N])); end; end."""
PASCAL = """program app; {$mode objfpc}{$H+} uses SysUtils, helper, Classes;
type TLedger = class(TStringList) function Add(const S: string): Integer; override; end;
function TLedger.Add(const S: string): Integer; begin Result := inherited Add(UpperCase(S)); end;
begin Tell(TLedger.Create.Add(ParamStr(1))); end."""


def test_free_pascals_units_are_told_as_the_symbols_have_them(tmp_path):
    (tmp_path / "helper.pas").write_text(PASCAL_UNIT)
    (tmp_path / "app.pas").write_text(PASCAL)
    run(tmp_path, "fpc", "-g", "-O2", "app.pas")
    program, names, is_library = by_symbol(tmp_path / "app")
    is_own = np.array([name.startswith(("P$APP", "HELPER", "main", "PASCALMAIN")) for name in names])
    assert (program.runtime, is_own.sum(), is_library[is_own].any()) == ("Free Pascal", 3, False)
    assert np.average(is_library[~is_own], weights=program.full_sizes[~is_own]) > 0.9


def cxx_class(name, base, first, count):
    methods = "".join(f"virtual int m{n}(int x) {{ return x * x ^ {n}; }}" for n in range(first, first + count))
    return f"struct {name} {base and ': ' + base} {{ {methods} }};"


def cxx_source(*classes):
    source = '#ifdef _WIN32\nvoid *type_table __asm__("??_7type_info@@6B@") = 0;\n#endif\n'
    source += "inline void *operator new(decltype(sizeof 0), void *place) noexcept { return place; }\n"
    source += "".join(cxx_class(*each) for each in classes)
    made = "".join(f"new (p + {n}) {name};" for n, (name, *_) in enumerate(classes))
    return source + f'extern "C" EXPORT void start(void **p) {{ {made} }}'


@pytest.mark.parametrize("target", ["pe32", "pe64", "elf64"])
def test_a_frameworks_methods_are_told_by_their_classes_even_where_the_authors_inherit_them(target):
    flags = (
        "-xc++",
        *(["--target=" + {"pe32": "i686", "pe64": "x86_64"}[target] + "-pc-windows-msvc"] if "pe" in target else []),
    )
    framework = [("CCmdTarget", "", 1000, 6), ("CDialog", "CCmdTarget", 2000, 6)]
    program, values = set_aside(cxx_source(*framework, ("CLedgerDlg", "CDialog", 3000, 6)), target, *flags)
    assert values == {*range(1000, 1006), *range(2000, 2006)}
    assert any("CLedgerDlg" in text for text in program.strings)
    assert not any("CDialog" in text for text in program.strings)
    # Without the framework's root, a class of that name is the authors'.
    assert set_aside(cxx_source(("CDialog", "", 2000, 12)), target, *flags)[1] == set()


def citing(*functions):
    """C functions that each work with a number and cite some paths."""
    source = "IMPORT int open_alder(const char *, int);"
    for number, paths in functions:
        calls = "".join(f'open_alder("{path}", x ^ {number}) + ' for path in paths)
        source += f"EXPORT int f{number}(int x) {{ return {calls} 1; }}"
    return source


def test_a_d_function_is_the_librarys_unless_it_cites_the_authors_too():
    conv, stdio = "/usr/include/d/std/conv.d", "std/stdio.d"
    functions = [(1000, [conv]), (2000, [stdio]), (3000, [conv, "source/app.d"]), (4000, ["source/core/engine.d"])]
    program, values = set_aside(citing(*functions), "elf64")
    assert (program.runtime, values) == ("D", {1000, 2000})


NIM = """import std/[strutils, parsejson, streams, os]
proc ledgerTotal(text: string): int =
  for word in text.splitWhitespace: result += parseInt(word)
var parser: JsonParser
parser.open(newStringStream(paramStr(1)), "the ledger"); parser.next
echo ledgerTotal(readFile(parser.str))"""


def test_nims_modules_are_told_as_the_symbols_have_them(tmp_path):
    (tmp_path / "app.nim").write_text(NIM)
    run(tmp_path, "nim", "c", "-d:release", "--opt:none", "--nimcache:cache", "app.nim")
    program, names, is_library = by_symbol(tmp_path / "app")
    assert program.runtime == "Nim"
    assert [name.partition("__")[0] for name in compress(names, ~is_library) if "ledger" in name] == ["ledgerTotal"]
    assert np.average(is_library, weights=program.full_sizes) > 0.5


@pytest.mark.parametrize(("export", "expected"), [("_DllMainCRTStartup", set(range(2000, 2012))), ("start", set())])
def test_code_that_nothing_leads_to_is_the_runtimes_in_zig_alone(export, expected):
    source = "".join(
        f"LOCAL int f{n}(int x) {{ return x * x ^ {n}; }}" for n in (*range(1000, 1012), *range(2000, 2012))
    )
    source += f"EXPORT int {export}(int x) {{ return {' + '.join(f'f{n}(x)' for n in range(1000, 1012))}; }}"
    assert set_aside(source, "pe64")[1] == expected


def test_a_rust_workspaces_core_folder_is_not_the_standard_library():
    standard = [
        (1000 + n, [f"/rustc/0123abcd/library/core/src/{name}.rs"]) for n, name in enumerate(("str", "num", "fmt"))
    ]
    own = [(2000, ["core/src/engine.rs"]), (3000, ["core/src/net.rs"])]
    assert set_aside(citing(*standard, *own), "elf64")[1] == {1000, 1001, 1002}
    # Rust 1.81 shortens the standard library's paths in just that way.
    short_paths = [(4000, ["std/src/io/stdio.rs"]), (5000, ["core/src/fmt/mod.rs"])]
    assert set_aside(citing(*standard, *short_paths, own[0]), "elf64")[1] == {1000, 1001, 1002, 4000, 5000}


@pytest.mark.parametrize(
    ("encoded", "unsigned", "signed"),
    [("0a", 5, 5), ("fe", 127, -1), ("0504", 257, 257), ("0f00000080", 2**31, -(2**31))],
)
def test_native_aots_numbers(encoded, unsigned, signed):
    assert [Cursor(bytes.fromhex(encoded)).number(signed=each) for each in (False, True)] == [unsigned, signed]


@pytest.mark.parametrize("kind_bits", [7, 8])
def test_native_aots_stack_traces_name_each_methods_assembly(kind_bits):
    code, metadata, traces = Assembled(), bytearray(b"\xfd\xdf\xad\xde"), bytearray(4)

    def record(*numbers, text=b""):
        start = len(metadata)
        metadata.extend(b"".join((number << 3 | 3).to_bytes(3, "little") for number in numbers) + text)
        return start

    for assembly in ("Ledger", "System.Private.CoreLib"):
        scope = record(0, record(len(assembly), text=assembly.encode()))
        type_reference = record(record(scope << kind_bits | 0x39) << kind_bits | 0x30)
        for number in range(10):
            traces += b"\3" + struct.pack("<I", 0x3D << 32 - kind_bits | type_reference) + b"\0"
            traces += struct.pack("<i", code.function(f"{assembly}.{number}") - (BASE + DATA + 0x200 + len(traces)))
    code.function("collector")
    header = b"RTR\0" + struct.pack("<HHIHBB", 9, 0, 0, 2, 16, 1)
    for section, start, size in ((313, 0x100, len(metadata)), (327, 0x200, len(traces))):
        header += struct.pack("<4I", section, 1, BASE + DATA + start, BASE + DATA + start + size)
    program, rows = code.program(header.ljust(0x100, b"\0") + metadata.ljust(0x100, b"\0") + traces + bytes(8))
    kept = {name for name, row in rows.items() if program.provenance[row] <= Provenance.OWN}
    assert (program.runtime, kept) == (".NET NativeAOT", {f"Ledger.{number}" for number in range(10)})
