"""What `train` and `enroll` learn of a sample that is several programs, and what they say of the rest."""

import base64
import json
import random
import struct
from pathlib import Path

import pytest
from compiled import build, family_source, program
from document_files import pyc
from input_files import zipped
from running import kinsift, records
from wrapped_files import holding, inno, mail, named

import kinsift as library


def code(family):
    return program(family, 0, "pe32").read_bytes()


def executable(family):
    data = bytearray(code(family))
    data[int.from_bytes(data[0x3C:0x40], "little") + 23] &= ~0x20
    return bytes(data)


def signed(data):
    with_room = bytearray(data + bytes(64))
    struct.pack_into("<II", with_room, int.from_bytes(data[0x3C:0x40], "little") + 152, len(data), 64)
    return bytes(with_room)


def learned(tmp_path, files, *options):
    """The ids of what `train` learns, and what it says."""
    for name, data in (files | {"other/a": code("ginkgo")}).items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_bytes(data)
    said = kinsift("train", tmp_path / "in", "-o", tmp_path / "m", "--jobs", "1", "--replace", *options).stderr
    ids = library.load(tmp_path / "m").model_.references.ids
    return {id.removeprefix(f"{tmp_path}/in/") for id in ids} - {"other/a"}, " ".join(said.split())


def test_a_member_is_a_companion_by_what_it_is_and_not_by_its_name(tmp_path):
    runtime, impostor = named("fir", "vcruntime140.dll"), named("birch", "vcruntime140.dll", functions=8)
    files = {
        "alder/renamed": mail({"a.exe": executable("alder"), "vcruntime140.dll": code("cedar"), "fil01": runtime}),
        "birch/impostor": mail({"vcruntime140.dll": impostor}),
        "elm/side-loaded": zipped({"viewer.exe": signed(executable("dogwood")), "version.dll": code("elm")}),
        "fir/itself": named("fir", "msvcp140.dll"),
    }
    ids, said = learned(tmp_path, files)
    assert ids == {
        "alder/renamed!a.exe",
        "alder/renamed!vcruntime140.dll",
        "birch/impostor!vcruntime140.dll",
        "elm/side-loaded!version.dll",
        "fir/itself",
    }
    assert "): a stock library" in said and "): a signed program beside an unsigned one" in said


def test_a_known_library_is_a_companion_under_any_name_and_a_sample_by_itself(tmp_path):
    found = sorted(Path("/usr/lib").glob("*/libz.so.1"))
    if not found:
        pytest.skip("Debian's zlib is the known library")
    zlib = found[0].read_bytes()
    files = {"alder/a": zipped({"a": code("alder"), "b": zlib + b"\0"}), "zlib/a": zipped({"only": zlib})}
    ids, said = learned(tmp_path, files)
    assert ids == {"alder/a!a", "zlib/a!only"}
    assert "): a stock library" in said and "1 samples are nearly all a stock host or library" in said


def test_the_modules_that_a_freezer_lays_beside_an_app_are_not_its_own(tmp_path):
    modules = {"app/lib/json/decoder.pyc": json.decoder, "app/lib/tool/core.pyc": random}
    frozen = zipped({name: pyc(Path(module.__file__).read_bytes()) for name, module in modules.items()})
    assert learned(tmp_path, {"alder/a": frozen})[0] == {"alder/a!app/lib/tool/core.pyc"}


def test_an_archive_of_many_samples_keeps_them_all(tmp_path):
    samples = {"elm/a": signed(executable("elm")), "elm/b": code("elm"), "fir/c": named("fir", "vcruntime140.dll")}
    (tmp_path / "set.zip").write_bytes(zipped(samples))
    assert "from 3 samples" in kinsift("train", tmp_path / "set.zip", "-o", tmp_path / "m").stderr


def test_a_dropper_gives_its_payloads_name_to_no_other_dropper(tmp_path):
    script = Path(random.__file__).read_bytes()
    noise = random.Random(0).randbytes(20 * len(code("fir")))
    helper = build(family_source("dogwood", functions=3), "pe32", "-O2").read_bytes()
    files = {
        "alder/plain": code("birch") + code("alder"),
        "cedar/script": script + b"\npayload = '" + base64.b64encode(code("cedar")) + b"'\n",
        "elm/with-helper": holding(helper, "elm", functions=80),
        "fir/loader": code("fir") + noise,
    }
    ids, said = learned(tmp_path, files)
    assert {"alder/plain!overlay", "cedar/script!payload-1", "elm/with-helper"} <= ids
    assert not {"alder/plain", "fir/loader"} & ids
    assert "a dropper, whose payload stands for the family" in said and "could not be decoded" in said
    (tmp_path / "stranger").write_bytes(code("birch") + code("fir"))
    assert [line["family"] for line in records("classify", tmp_path / "m", tmp_path / "stranger")] == [None, None]

    ids, said = learned(tmp_path, files, "--learn-droppers")
    assert {"alder/plain", "fir/loader"} <= ids and "largely data that was not read" in said


def test_enroll_and_fit_leave_out_the_same(model, tmp_path):
    bundle = tmp_path / "bundle"
    bundle.write_bytes(inno({"viewer.exe": signed(executable("fir")), "version.dll": code("elm")}))
    assert "viewer.exe" in kinsift("enroll", model, bundle, "--family", "elm").stderr.replace("\n", "")
    assert library.load(model).predict([program("elm", 0, "pe32"), program("fir", 0, "pe32")]).tolist() == [
        "elm",
        "unknown",
    ]
    (tmp_path / "dropper").write_bytes(code("birch") + code("alder"))
    fitted = library.OpenSetClassifier().fit([bundle, tmp_path / "dropper"], ["elm", "alder"])
    assert sorted(id.rpartition("!")[2] for id in fitted.model_.references.ids) == ["overlay", "{app}/version.dll"]
