import runpy
import struct
from pathlib import Path

import numpy as np
import pytest
from program_samples import SOURCES, android_manifest, apk

from kinsift.programs.bytecode import archive, dalvik, il
from kinsift.programs.bytecode.java.names import method_name
from kinsift.programs.bytecode.manifest import declared_package
from kinsift.programs.bytecode.metadata import Metadata
from kinsift.programs.bytecode.names import function_name
from kinsift.programs.program import Provenance, UnreadableProgram
from kinsift.programs.read import read_program

PEERS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "reader_peers.py"))


def imports_called(program):
    return [program.imports[index] for index in program.import_calls[:, 1]]


def test_an_apk_is_one_program_across_its_dex_files():
    program = read_program(apk())
    run, twice, go = range(3)
    assert np.diff(program.bounds).tolist() == [13, 2, 3]
    assert program.calls.tolist() == [[run, twice], [run, go], [go, twice]]
    assert imports_called(program) == [
        "Landroid/util/Log;->d(Ljava/lang/String;Ljava/lang/String;)I",
        "Landroid/app/Activity;->finish()V",
    ]
    assert program.strings == ("hello from dalvik",)
    assert program.constants.tolist() == [[run, 0x12345678], [run, 0x56789ABC], [twice, 1000], [go, -3]]


def test_alone_a_dex_file_imports_what_the_others_define():
    assert "Lorg/example/Second;->go()V" in read_program((SOURCES / "main.dex").read_bytes()).imports


@pytest.mark.parametrize(("offset", "value"), [(8, 1), (10, 0x4242)], ids=["encrypted", "unknown method"])
def test_an_apk_that_lies_to_zip_readers_is_read_as_android_reads_it(offset, value):
    data = bytearray(apk())
    for position in range(len(data)):
        if data[position : position + 4] == b"PK\1\2":
            struct.pack_into("<H", data, position + offset, value)
    assert np.array_equal(read_program(bytes(data)).shapes, read_program(apk()).shapes)


def test_an_apk_past_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(archive, "MAX_BYTES", 1000)
    with pytest.raises(UnreadableProgram, match="limit of 1,000 bytes"):
        read_program(apk())


def test_the_call_graph_is_androguards(tmp_path):
    pytest.importorskip("androguard", reason="androguard is the oracle")
    (tmp_path / "app.apk").write_bytes(apk())
    ours, theirs = PEERS["our_graph"](read_program(apk())), PEERS["androguard_graph"](tmp_path / "app.apk")
    assert (ours.functions, ours.calls, ours.import_calls) == (theirs.functions, theirs.calls, theirs.import_calls)


def test_every_dalvik_length_is_androguards():
    dex = pytest.importorskip("androguard.core.dex", reason="androguard is the oracle")
    expected = {code: form.length // 2 for code, (form, _) in dex.DALVIK_OPCODES_FORMAT.items() if form.length}
    ours = dalvik.sizes(np.arange(256, dtype=np.uint16))
    assert len(expected) > 220
    assert {code: ours[code] for code in expected} == expected


def test_dotnet_is_read_from_its_il():
    program = read_program((SOURCES / "Sample.dll").read_bytes())
    _, put, same, pick, run = range(5)
    assert (program.format, len(program.addresses)) == ("dotnet", 5)
    assert program.calls.tolist() == [[run, put], [run, pick], [run, same]]
    assert imports_called(program) == [
        "System.Object::.ctor",
        "System.Console::WriteLine",
        "System.Collections.Generic.List`1::.ctor",
        "System.Collections.Generic.List`1::Add",
        "Beep",
    ]
    assert program.strings == ("hello from the runtime",)
    assert program.constants[program.constants[:, 0] == pick, 1].tolist() == [-7, 3, 40, 305419896]


def test_dotnet_functions_and_plain_calls_are_dncils():
    pytest.importorskip("dnfile", reason="dnfile is the oracle")
    pytest.importorskip("dncil", reason="dncil is the oracle")
    ours = PEERS["our_graph"](read_program((SOURCES / "Sample.dll").read_bytes()))
    theirs = PEERS["dncil_graph"](SOURCES / "Sample.dll")
    assert ours.functions == theirs.functions
    assert set() < theirs.calls <= ours.calls
    assert set() < theirs.import_calls <= ours.import_calls


def test_every_il_length_is_dncils():
    reader = pytest.importorskip("dncil.cil.body.reader", reason="dncil is the oracle")
    checked = 0
    for opcode in [bytes([code]) for code in range(0xE1)] + [bytes([0xFE, code]) for code in range(0x1F)]:
        code = opcode + (b"\2\0\0\0" if opcode == b"\x45" else b"\1\0\0\x70") + bytes(12)
        instruction = reader.CilMethodBodyReaderBytes(code).read_instruction()
        if not instruction.opcode.name.startswith("UNKNOWN"):
            assert il.sizes(code)[0] == instruction.size, instruction
            checked += 1
    assert checked > 210


def test_encrypted_method_bodies_make_an_assembly_opaque():
    data = bytearray((SOURCES / "Sample.dll").read_bytes())
    for address in read_program(bytes(data)).addresses.tolist():
        data[address - 0x402000 + 0x200] = 0x5C
    assert read_program(bytes(data)).opaque == "packed: its method bodies are encrypted"


def test_an_apk_says_whose_its_functions_are():
    program = read_program(apk())
    assert program.names == ("Main::run", "Main::twice", "")
    assert program.packages == ("org.example",) * 3
    assert program.provenance.tolist() == [Provenance.OWN] * 3
    assert program.string_uses.tolist() == [[0, 0]]
    assert read_program((SOURCES / "main.dex").read_bytes()).provenance.tolist() == [Provenance.UNTOLD] * 2


def test_the_platforms_packages_are_runtime():
    moved = (SOURCES / "main.dex").read_bytes().replace(b"Lorg/example/", b"Landroidx/ab/")
    assert read_program(moved).provenance.tolist() == [Provenance.RUNTIME] * 2


@pytest.mark.parametrize("utf8", [False, True])
def test_the_manifests_package_is_androguards(utf8):
    axml = pytest.importorskip("androguard.core.axml", reason="androguard is the oracle")
    manifest = android_manifest("org.example.app", utf8)
    assert declared_package(manifest) == axml.AXMLPrinter(manifest).get_xml_obj().get("package") == "org.example.app"
    assert declared_package(manifest[:60]) is None


def test_dotnet_names_leave_out_the_assemblys():
    program = read_program((SOURCES / "Sample.dll").read_bytes())
    assert program.names == ("Box::.ctor", "Box::Put", "::Same", "::Pick", "::Run")
    assert program.string_uses.tolist() == [[4, 0]]


@pytest.mark.parametrize(
    ("types", "method", "name"),
    [
        (["Loader", "<>c__DisplayClass12_0"], "<Start>b__3_1", "Loader.<>c__DisplayClass::<Start>b__"),
        (["Loader", "<>c"], "<Start>g__Retry|4_0", "Loader::<Start>g__Retry"),
        (["Loader", "<Acme.IJob.Run>d__7"], "MoveNext", "Loader.<Run>d__::MoveNext"),
        (["Cache`2"], "System.Collections.Generic.IEnumerable<Acme.Item>.GetEnumerator", "Cache::GetEnumerator"),
        (["Base64"], "get_UTF8", "Base64::get_UTF8"),
        (["a"], "Start", ""),
        (["Loader"], "b", ""),
        (["\u200b\u202e\u206a"], "Start", ""),
        (["xK3jD9sQw2Lp"], "Start", ""),
        (["#=qAbCdEf="], "Start", ""),
    ],
)
def test_names_lose_counters_and_namespaces_and_garbled_ones_are_dropped(types, method, name):
    assert function_name(types, method) == name


def test_java_names_lose_counters_and_modules():
    assert method_name("org/acme/Loader$12", "lambda$start$3") == "Loader::lambda$start$"
    assert method_name("org/acme/Loader$Job", "retry$app_release") == "Loader.Job::retry"


@pytest.mark.parametrize(("extra", "expected"), [(b"#Schema", "first"), (b"#Other", "last")])
def test_of_doubled_heaps_the_one_that_the_runtime_takes_is_read(extra, expected):
    streams = [(b"#~", bytes(24)), (b"#Strings", b"\0first\0"), (b"#Strings", b"\0last\0"), (extra, b"")]
    root = struct.pack("<4s8xI2xH", b"BSJB", 0, len(streams))
    for number, (name, content) in enumerate(streams):
        root += struct.pack("<II", 128 + 32 * number, len(content)) + name + bytes(4 - len(name) % 4)
    root = root.ljust(128, b"\0") + b"".join(content.ljust(32, b"\0") for _, content in streams)
    assert Metadata(memoryview(root)).name(1) == expected
