"""What comes out of each kind of wrapper and carrier, before any program is read."""

import gzip
import hashlib
import io
import json
import random
import struct
import subprocess
import sys
import zipfile

import pytest
from compiled import program
from input_files import corrupted, zipped
from opened_files import contents, lines, reasons
from program_samples import universal
from wrapped_files import (
    ARCHIVES,
    WRAPPERS,
    dotnet_bundle,
    holding,
    inno,
    launcher,
    made_by,
    mail,
    nsis,
    nuitka,
    pyinstaller,
    rar,
    seven_zip,
    stub,
    with_resource,
)

from kinsift.inputs.containers.search import Needles
from kinsift.inputs.walk import File


@pytest.fixture(scope="module")
def payload():
    return program("alder", 0, "pe32").read_bytes()


@pytest.fixture(scope="module")
def carrier():
    return program("birch", 0, "pe32").read_bytes()


@pytest.mark.parametrize("name", ARCHIVES)
def test_a_plain_archive_gives_only_its_members(name, payload):
    (member,) = lines(ARCHIVES[name]({"a.exe": payload}))
    assert (member.content, member.origin.wrapped) == (payload, False)


@pytest.mark.parametrize("name", WRAPPERS)
def test_a_wrapper_gives_its_holder_line_and_then_its_payload(name, payload):
    data = WRAPPERS[name]({"a.exe": payload})
    own, member = lines(data)
    assert (own.verdict, own.origin.id, own.origin.sha256) == ("container", "x", hashlib.sha256(data).hexdigest())
    assert name.startswith(own.origin.type)
    assert (member.content, member.origin.wrapped, member.origin.companion) == (payload, True, False)


@pytest.mark.parametrize("name", ["nsis-solid", "inno", "sfx", "msi", "iso-udf", "dotnet-bundle"])
def test_several_members_keep_their_names(name, payload, carrier):
    members = {"a.exe": payload, "b.txt": b"text", "c.exe": carrier}
    assert {id[-5:]: data for id, data in contents(WRAPPERS[name](members)).items()} == members


@pytest.mark.parametrize("seed", range(6))
def test_any_nesting_is_opened(seed, payload):
    makers, data = ARCHIVES | WRAPPERS, payload
    del makers["inno"], makers["nuitka"]  # the first is made for small members only, and the second keeps programs only
    for name in random.Random(seed).sample(sorted(makers), 3):
        data = makers[name]({"a.exe": data})
    assert list(contents(data).values()) == [payload]


@pytest.mark.parametrize("target", ["pe64", "elf64", "elf-mips", "macho64"])
@pytest.mark.parametrize("place", ["overlay", "resource", "section"])
def test_a_carried_program_is_cut_out_and_blanked(place, target, carrier):
    payload = program("alder", 0, target).read_bytes()
    hold = {"overlay": carrier.__add__, "resource": lambda data: with_resource(carrier, data), "section": holding}[
        place
    ]
    data = hold(payload)
    own, member = lines(data)
    assert member.content == payload
    assert own.content == data.replace(payload, bytes(len(payload)))
    assert (own.origin.sha256, own.origin.has_members) == (hashlib.sha256(data).hexdigest(), True)


@pytest.mark.parametrize("pack", [zipped, seven_zip, rar, lambda members: gzip.compress(members["a.exe"])])
def test_a_carried_archive_is_opened_and_blanked(pack, payload):
    archive = pack({"a.exe": payload})
    data = holding(archive + b"the carrier's own text", "birch", "elf64")
    own, member = lines(data)
    assert (own.content, member.content) == (data.replace(archive, bytes(len(archive))), payload)


@pytest.mark.parametrize("hold", [bytes.__add__, with_resource])
def test_a_carried_installer_keeps_its_payload_and_does_not_make_its_carrier_a_stub(hold, carrier, payload):
    installer = nsis({"a.exe": payload})
    own, inner, member = lines(hold(carrier, installer))
    assert isinstance(own, File) and member.content == payload
    assert (inner.verdict, inner.origin.sha256) == ("container", hashlib.sha256(installer).hexdigest())


def test_what_only_looks_like_a_payload_leaves_a_program_plain(payload):
    plain = [
        holding(zipped({"zone": b"text"}) + gzip.compress(b"text") + b"MZ PE\0\0 \x7fELF\2\1\1 Rar!\x1a\x07\0 PK\5\6"),
        universal(*(program("alder", 0, target).read_bytes() for target in ("macho64", "macho-arm64"))),
        holding(b"NSIS_Error"),  # a library is no stub
    ]
    for data in plain:
        (own,) = lines(data)
        assert (own.content, own.origin.has_members) == (data, False)


def test_a_stub_whose_payload_cannot_be_opened_says_how_much_that_is():
    (own,) = lines(stub("/AutoIt3ExecuteLine".encode("utf-16le")) + random.Random(0).randbytes(200_000))
    assert (own.verdict, own.origin.type) == ("container", "autoit")
    assert own.origin.remark.startswith(("about 98%", "about 99%"))
    (empty,) = lines(nsis({}))
    assert (empty.verdict, empty.origin.type) == ("container", "nsis")


def test_an_apps_modules_become_one_zip_and_its_interpreter_is_left_out(payload, carrier):
    files = {"python311.dll": carrier, "numpy/core.pyd": carrier, "tool.exe": payload, "notes.txt": b"text"}
    _, app, library, tool = lines(pyinstaller(files, modules={"tool.net": b"x = 1"}))
    assert zipfile.ZipFile(io.BytesIO(app.content)).namelist() == ["tool/net.pyc", "__main__.pyc"]
    assert (library.origin.companion, tool.origin.companion, tool.content) == (True, False, payload)


def test_pyinstallers_own_build_is_opened(tmp_path):
    pytest.importorskip("PyInstaller", reason="PyInstaller makes this file")
    (tmp_path / "run.py").write_text("import helper")
    (tmp_path / "helper.py").write_text("print('a text of its own')")
    subprocess.run([sys.executable, "-m", "PyInstaller", "-F", "run.py"], cwd=tmp_path, check=True, capture_output=True)
    own, app, *others = lines(next((tmp_path / "dist").iterdir()).read_bytes())
    assert own.origin.type == "pyinstaller"
    assert b"a text of its own" in zipfile.ZipFile(io.BytesIO(app.content)).read("helper.pyc")
    assert all(other.origin.companion for other in others)


@pytest.mark.parametrize("mode", ["ctr", "cfb8"])
def test_modules_are_decrypted_with_the_key_in_the_file(mode):
    def encrypt(data, key=b"secret"):
        cipher = [
            "openssl",
            "enc",
            f"-aes-128-{mode}",
            "-K",
            key.zfill(16).hex(),
            "-iv",
            "11" * 16,
            "-in",
            "a",
            "-out",
            "out",
        ]
        return b"\x11" * 16 + made_by(cipher, {"a": data})

    assert contents(pyinstaller({}, encrypt=encrypt)) == contents(pyinstaller({}))
    assert "encrypted with a key" in reasons(pyinstaller({}, encrypt=lambda data: encrypt(data, b"another")))[0]


def test_later_releases_of_inno_setup_keep_their_file_names(payload):
    assert contents(inno({"a.exe": payload, "b.txt": b"text"}, "6.5.0")) == {
        "x!{app}/a.exe": payload,
        "x!{app}/b.txt": b"text",
    }


def test_a_payload_in_a_section_is_found_under_upx(payload):
    data = nuitka({"a.exe": payload})
    start = data.index(b"KAY")
    packed = made_by(
        ["upx-ucl", "--lzma", "--force", "-o", "out", "a"],
        {"a": stub(b"couldn't find attached data header" + bytes(9000) + data[start:])},
    )
    assert data[start : start + 99] not in packed
    assert contents(packed) == {"x!main": payload}


@pytest.mark.parametrize(
    "name", ["nsis", "nsis-solid", "inno", "sfx-zip", "sfx", "nuitka", "dotnet-bundle", "pyinstaller"]
)
def test_an_installer_that_is_cut_short_is_an_error(name, payload):
    data = (WRAPPERS | {"pyinstaller": pyinstaller})[name]({"a.exe": payload})
    for lost in (150, 900):
        assert reasons(data[:-lost]) and not contents(data[:-lost])


def test_no_garbled_payload_comes_out_of_an_nsis_installer(payload):
    data = nsis({"a.exe": payload})
    for place in range(len(data) - 2000, len(data), 200):
        damaged = data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]
        assert [line.reason for line in lines(damaged)] == ["damaged: the installer fails its own checksum"]


def test_a_launcher_gives_its_app():
    own, app = lines(launcher(b"print(1)"))
    assert (own.verdict, own.origin.type, app.origin.type) == ("container", "launcher", "python")


def test_only_the_app_of_a_dotnet_bundle_is_its_payload(payload):
    projects = {
        "libraries": {"A/1": {"type": "project"}},
        "targets": {"v8": {"A/1": {"runtime": {"WindowsHelper.dll": {}}}}},
    }
    files = dict.fromkeys(["System.Mine.dll", "WindowsHelper.dll", "Newtonsoft.Json.dll", "App.dll"], payload)
    files["System.Linq.dll"] = payload + "Microsoft Corporation".encode("utf-16le")
    files["App.deps.json"] = json.dumps(projects).encode()
    found = {item.id: item.origin.companion for item in lines(dotnet_bundle(files))[1:]}
    assert found == {
        "x!System.Mine.dll": True,
        "x!WindowsHelper.dll": False,
        "x!Newtonsoft.Json.dll": True,
        "x!App.dll": False,
    }


def test_an_android_app_keeps_its_line_and_gives_its_native_libraries(payload):
    app = zipped({"AndroidManifest.xml": b"", "classes.dex": b"dex", "lib/x86/a.so": payload, "res/a.png": b""})
    own, library = lines(app)
    assert (own.content, library.id, library.origin.companion) == (app, "x!lib/x86/a.so", True)


def test_mail_gives_forwarded_attachments_under_their_decoded_names():
    assert contents(mail({"fwd.eml": mail({"Rechnung-ä.exe": b"x"})})) == {"x!fwd.eml!Rechnung-ä.exe": b"x"}
    assert [(own.verdict, own.origin.type) for own in lines(mail({}))] == [("unsupported", "eml")]


@pytest.mark.parametrize("name", ARCHIVES | WRAPPERS)
def test_a_bomb_is_refused_by_a_named_limit(name, payload):
    data = (ARCHIVES | WRAPPERS)[name]({"a.exe": payload + bytes(40_000)})
    assert "limit" in reasons(data, unpacked_bytes=20_000)[-1]
    assert "nesting limit" in reasons(data, nesting=0)[0]


def test_a_member_that_states_no_size_is_measured_before_it_is_held(monkeypatch):
    monkeypatch.setattr("kinsift.inputs.containers.seven_zip._UNSTATED_BYTES", 1 << 20)
    data = nsis({"zeros": bytes(8 << 20)})
    assert contents(data) == {"x!zeros": bytes(8 << 20)}
    assert "file size limit of 4 MiB" in reasons(data, file_bytes=4 << 20)[0]


def test_archives_that_branch_at_every_level_end_at_the_expansion_limit():
    data = b"x"
    for _ in range(7):
        data = zipped(dict.fromkeys("abcdefghijklmnop", data)) if len(data) < 50_000 else data
    assert "expansion limit" in reasons(zipped({"a": data}), file_bytes=8 << 20, expansion=10)[-1]


def test_too_many_entries_are_refused_before_they_are_listed(monkeypatch):
    data = bytearray(zipped({str(number): b"" for number in range(100)}))
    data[-14:-10] = struct.pack("<HH", 1, 1)  # the stated count
    monkeypatch.delattr("pyzipper.AESZipFile")
    assert "past the limit of 99 members" in reasons(bytes(data), members=99)[0]


@pytest.mark.parametrize("name", [*ARCHIVES, *WRAPPERS, "pyinstaller", "launcher"])
def test_damage_never_costs_a_line(name, payload):
    makers = ARCHIVES | WRAPPERS | {"pyinstaller": pyinstaller, "launcher": lambda _: launcher(b"print(1)")}
    data = makers[name]({"a.exe": payload})
    for seed in range(24):
        ids = [item.origin.id for item in lines(corrupted(data, seed))]
        assert ids and all(id == "x" or id.startswith("x!") for id in ids)
        assert ids.count("x") <= 1


@pytest.mark.parametrize("seed", range(20))
def test_the_search_finds_what_a_plain_one_does(seed):
    chance = random.Random(seed)
    data = bytes(chance.choices(b"abcdefgh", k=chance.choice([0, 3, 4, 5, 999, 140_001])))
    needles = [data[:4] or b"abcd", data[-5:], data[131_070:131_076], b"aaaa", b"abcde"]
    needles = [needle for needle in needles if len(needle) >= 4]
    expected = {needle: [at for at in range(len(data)) if data.startswith(needle, at)] for needle in needles}
    assert Needles(needles).find(data) == {needle: places for needle, places in expected.items() if places}
