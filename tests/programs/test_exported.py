import json

import compiled
import numpy as np
import pytest
from program_samples import exports, ida_listing, named_calls, source_calls, symbols

from kinsift.programs.program import UnreadableProgram
from kinsift.programs.read import read_program

SOURCE = compiled.family_source("alder")

LISTING = """\
.text:00401000\t\t; File Name : C:\\x\\sample.exe
.text:00401000\t\tSleep\tproc near\t\t; CODE XREF: main+6\x19p
.text:00401000 FF 25 00 20 40 00\t\tjmp\tds:__imp_Sleep
.text:00401000\t\tSleep\tendp
.text:00401006\t\tmain\tproc near
.text:00401006\t\tvar_4\t= dword\tptr -4
.text:00401006 E8 F5 FF FF FF\t\tcall\tSleep
.text:0040100B C7 05 00 30 40 00 01+\tmov\tdword_403000, 1
.text:0040100B 00 00 00
.text:00401015 E8 16 00 00 00\t\tcall\t_memset\t; call nothing
.text:0040101A 75 06\t\tjnz\tshort loc_401022
.text:0040101C C3\t\tretn
.text:0040101C\t\tmain\tendp
.text:0040101D CC CC CC CC CC\t\talign 2
.text:00401022\t\t; START\tOF FUNCTION CHUNK FOR main
.text:00401022\t\tloc_401022:
.text:00401022 FF 15 04 20 40 00\t\tcall\tds:ExitProcess
.text:00401022\t\t; END OF FUNCTION CHUNK\tFOR main
CODE:00401028 E8 D9 FF FF FF\t\tcall\tmain
CODE:0040102D C3\t\tretn
.text:00401030\t\t; [00000020 BYTES: COLLAPSED FUNCTION _memset. PRESS KEYPAD "+"\tTO EXPAND]
.idata:00402000 ?? ?? ?? ??\t\textrn __imp_Sleep:dword
.idata:00402004 ?? ?? ?? ??\t\textrn ExitProcess:dword
.data:00403000 00 00 00 00\tdword_403000\tdd 0\t\t; DATA XREF: main+5\x18w
.data:00403004 68 65 6C 6C 6F 3B 20+aHello\tdb 'hello; big ' ; DATA XREF: nothing
.data:00403004 62 69 67 20 77 6F 72+\tdb 'world',0Ah,0
.data:00403020\t\taWide:
.data:00403020 77 00 69 00 64 00 65+\tunicode\t0, <wide>,0
"""


def functions(program):
    return {
        int(address): program.shapes[start:end].tolist()
        for address, start, end in zip(program.addresses, program.bounds, program.bounds[1:], strict=False)
    }


@pytest.mark.parametrize(
    "text", [LISTING, LISTING.replace("\n", "\r\n"), LISTING.replace("\t", "   "), "\xef\xbb\xbf" + LISTING]
)
def test_an_ida_listing_with_thunks_chunks_and_loose_code(text):
    program = read_program(text.encode("latin-1"))
    names = {"thunk": 0x401000, "main": 0x401006, "loose": 0x401028}
    assert program.addresses.tolist() == list(names.values())
    assert np.diff(program.bounds).tolist() == [1, 6, 2]
    assert named_calls(program, names) == {
        ("thunk", "Sleep"),
        ("main", "Sleep"),
        ("main", "_memset"),
        ("main", "ExitProcess"),
        ("loose", "main"),
    }
    assert program.strings == ("hello; big world\n", "wide")
    assert program.constants.tolist() == [[1, 1]]


def test_a_listing_without_bytes_keeps_its_mnemonics():
    lines = [".text:00401000 f proc near", ".text:00401000 push ebp", ".text:00401001 call f", ".text:00401006 retn"]
    bare = read_program("\n".join(lines).encode())
    for number, content in ((1, "55"), (2, "E8 FA FF FF FF"), (3, "C3")):
        lines[number] = lines[number].replace(" ", f" {content} ", 1)
    assert np.array_equal(bare.opcodes, read_program("\n".join(lines).encode()).opcodes)
    assert bare.calls.tolist() == [[0, 0]]


def test_a_listing_gives_the_shapes_and_calls_of_the_program_itself():
    path = compiled.build(SOURCE, "pe32", "-O2", strip=False)
    listed, itself = read_program(ida_listing(path)), functions(read_program(path.read_bytes()))
    assert functions(listed) == {address: itself[address] for address in symbols(path).values()}
    assert named_calls(listed, symbols(path)) == source_calls(SOURCE)


@pytest.mark.parametrize("target", ["pe32", "pe64"])
def test_real_exports_give_the_shapes_and_calls_of_the_program_itself(target):
    # Without jump tables, which lancelot does not always follow.
    path = compiled.build(SOURCE, target, "-O0", "-fno-jump-tables", strip=False)
    names, itself = symbols(path), functions(read_program(path.read_bytes()))
    for format, data in exports(path).items():
        program = read_program(data)
        assert program.format == format
        assert all(functions(program)[address] == itself[address] for address in names.values())
        assert {call for call in named_calls(program, names) if "_" not in call[1]} == {
            call for call in source_calls(SOURCE) if "_" not in call[1]
        }
        # The other tools miss some imports that are called through a register.
        assert named_calls(program, names) <= source_calls(SOURCE)
        assert len(program.import_calls) > 10


def test_an_smda_call_of_something_that_is_no_function_is_left_out():
    first = {
        "offset": 4096,
        "outrefs": {"4100": [4200], "4110": [9999]},
        "apirefs": {"4105": "a.dll!F", "4120": "WS2_32.dll!#3"},
    }
    report = {"sha256": "0", "status": "ok", "xcfg": {"4096": first, "4200": {"offset": 4200}}}
    program = read_program(json.dumps(report).encode())
    assert named_calls(program, {"a": 4096, "b": 4200}) == {("a", "b"), ("a", "F"), ("a", "closesocket")}
    with pytest.raises(UnreadableProgram, match=r"incomplete.*timeout"):
        read_program(json.dumps(report | {"status": "timeout"}).encode())
