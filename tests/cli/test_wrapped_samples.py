"""Wrappers and carriers, through the commands and the estimator."""

import hashlib
import random
from contextlib import closing
from pathlib import Path

import pytest
from compiled import program
from input_files import zipped
from program_samples import mapped
from running import kinsift, records
from wrapped_files import holding, inno, mail, named, pyinstaller, stub, with_resource

import kinsift as library
from kinsift.analysis.service import Service
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.walk import File


def code(family, release=0):
    return program(family, release, "pe32").read_bytes()


def written(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def by_id(command, model, folder, *options):
    return {line["id"].removeprefix(f"{folder}/"): line for line in records(command, model, folder, *options)}


@pytest.mark.parametrize("command", ["classify", "explain"])
def test_a_nested_payload_is_named_on_its_holder_line_and_listed_by_all_that_hold_it(world, tmp_path, command):
    setup = inno({"a.exe": code("alder"), "b.exe": code("birch"), "c.pdf": b"%PDF-1.4"})
    message = mail({"a.zip": zipped({"setup.exe": setup}, "infected"), "c.exe": code("cedar")})
    lines = by_id(command, world / "model", written(tmp_path, {"m": message, "z": code("dogwood")}))
    inner = "m!a.zip!setup.exe"
    assert [(id, line["verdict"], line["type"], line["contains"]) for id, line in lines.items()] == [
        ("m", "container", "eml", ["alder", "birch", "cedar"]),
        (inner, "container", "inno", ["alder", "birch"]),
        (f"{inner}!{{app}}/a.exe", "known", "pe", None),
        (f"{inner}!{{app}}/b.exe", "known", "pe", None),
        (f"{inner}!{{app}}/c.pdf", "unsupported", "pdf", None),
        ("m!c.exe", "known", "pe", None),
        ("z", "known", "pe", None),
    ]
    member = lines[f"{inner}!{{app}}/a.exe"]
    assert (member["parent"], member["submitted_sha256"]) == (
        f"{tmp_path}/{inner}",
        hashlib.sha256(message).hexdigest(),
    )
    assert [lines[inner][name] for name in ("size", "md5", "sha1")] == [
        len(setup),
        hashlib.md5(setup).hexdigest(),
        hashlib.sha1(setup).hexdigest(),
    ]
    assert (lines["z"]["parent"], lines["z"]["submitted_sha256"]) == (None, None)


def test_a_carrier_is_judged_on_its_own_code_alone(world, tmp_path):
    files = {"bare": code("birch"), "overlay": code("birch") + code("alder"), "section": holding(code("alder"), "elm")}
    for _ in range(2):  # the second time from the store
        lines = by_id("classify", world / "model", written(tmp_path, files))
        assert (lines["overlay"]["family"], lines["overlay"]["score"]) == ("birch", lines["bare"]["score"])
        assert (lines["section"]["verdict"], lines["section"]["contains"]) == ("unknown", ["alder"])
    (_, carrier), (_, carried) = library.extract(tmp_path / "section")
    assert carried.strings and not {text for text in carried.strings if len(text) > 12} & set(carrier.strings)


def test_the_reason_says_how_much_was_not_read(world, tmp_path):
    noise = random.Random(0).randbytes(3 * len(code("alder")))
    files = {"a": code("alder") + noise, "b": code("alder"), "c": with_resource(code("alder"), noise)}
    lines = by_id("classify", world / "model", written(tmp_path, files))
    assert lines["c"]["reason"].startswith("about 7")
    assert lines["a"]["reason"].startswith(("about 74%", "about 75%")) and lines["b"]["reason"] is None


def test_documents_with_nothing_inside_are_one_unsupported_line_with_their_type(world, tmp_path):
    files = {
        "docx": zipped({"[Content_Types].xml": b"<a/>", "word/document.xml": b"<a/>"}),
        "lnk": bytes.fromhex("4c0000000114020000000000c000000000000046") + bytes(56),
        "pdf": b"%PDF-1.7\n",
        "script": b"#!/usr/bin/ruby\nputs 1\n",
        "rtf": b"{\\rtf1 A letter}",
        "data": random.Random(0).randbytes(999),
    }
    lines = by_id("classify", world / "model", written(tmp_path, files))
    assert {id: (line["verdict"], line["type"]) for id, line in lines.items()} == {
        type: ("unsupported", type) for type in files
    }


@pytest.mark.parametrize("labelled_by", ["folder", "md5", "name"])
def test_in_training_a_wrapper_stands_for_its_payload(tmp_path, labelled_by):
    wrapped = {
        f"{family}/{family}{release}": inno(
            {"tool.exe": code(family, release), "a.dll": named("fir", "python311.dll"), "a.csv": b"a,b\n1,2\n"}
        )
        for family in ("alder", "birch")
        for release in range(3)
    }
    folder = written(tmp_path / "train", wrapped | {"alder/empty": stub(b"NSIS_Error")})
    key = {"md5": lambda name: hashlib.md5(wrapped[name]).hexdigest(), "name": lambda name: Path(name).name}
    options = []
    if labelled_by in key:
        rows = "".join(f"{key[labelled_by](name)},{Path(name).parent}\n" for name in wrapped)
        options = ["--labels", written(tmp_path, {"labels.csv": f"id,family\n{rows}".encode()}) / "labels.csv"]
    said = kinsift("train", folder, "-o", tmp_path / "m", *options).stderr
    assert "alder/empty" in said.replace("\n", "") and "a.csv" not in said
    references = library.load(tmp_path / "m").model_.references
    assert sorted(references.ids) == sorted(f"{folder}/{name}!{{app}}/tool.exe" for name in wrapped)
    new = {"bare": code("alder", 1), "other": inno({"a.exe": code("elm"), "a.dll": named("fir", "python311.dll")})}
    lines = by_id("classify", tmp_path / "m", written(tmp_path / "new", new))
    assert (lines["bare"]["family"], lines["other"]["contains"]) == ("alder", [])


def test_a_self_extractor_of_an_unknown_maker_is_not_learned(model, tmp_path):
    files = {f"{release}": code("fir") + zipped({"a.exe": code("elm", release)}) for release in range(3)}
    kinsift("enroll", model, written(tmp_path / "elm", files), "--family", "elm")
    new = {"relative": files["1"], "stranger": code("fir") + zipped({"a.exe": code("ginkgo")})}
    lines = by_id("classify", model, written(tmp_path / "new", new))
    assert [(lines[id]["verdict"], lines[id]["contains"]) for id in new] == [("unknown", ["elm"]), ("unknown", [])]


def test_enrolment_takes_the_payload(model, tmp_path):
    setups = {
        f"{release}": inno({"a.exe": code("elm", release), "lib-dynload/x.pyd": code("fir")}) for release in range(3)
    }
    kinsift("enroll", model, written(tmp_path / "elm", setups), "--family", "elm")
    lines = by_id("classify", model, written(tmp_path / "new", {"elm": code("elm", 1), "fir": code("fir")}))
    assert (lines["elm"]["family"], lines["fir"]["family"]) == ("elm", None)


def test_the_estimator_gives_one_answer_for_each_path(world, tmp_path):
    files = {
        "carrier": code("birch") + code("alder"),
        "setup": inno({"a.txt": b"text", "a.exe": code("cedar")}),
        "stub": stub(b"NSIS_Error"),
        "zip": zipped({"a.txt": b"text", "setup": inno({"a.exe": code("alder")})}),
        "two": zipped({"a": code("alder"), "b": code("birch")}),
    }
    paths = [written(tmp_path, files) / name for name in files]
    with pytest.warns(library.UnreadableInputWarning, match="several files"):
        assert library.load(world / "model").predict(paths).tolist() == [
            "birch",
            "cedar",
            "unknown",
            "alder",
            "unknown",
        ]


def test_the_service_gives_the_commands_lines(world, tmp_path):
    data = mail({"setup.exe": inno({"a.exe": code("birch") + code("alder")})})
    path = written(tmp_path, {"m": data}) / "m"
    with closing(Service(world / "model", ReadOptions(jobs=1))) as service:
        lines = [verdict.record() for verdict in service.classify(File(str(path), data, len(data), given=True))]
    assert lines == records("classify", world / "model", path)
    assert [line["contains"] for line in lines] == [["alder", "birch"], ["alder", "birch"], ["alder"], None]


def test_a_python_app_is_one_program(tmp_path):
    source = Path(random.__file__).read_bytes()
    wrapper, app = records("extract", written(tmp_path, {"x": pyinstaller({}, modules={"tool": source})}))
    assert (wrapper["functions"], app["format"]) == ([], "python")
    assert len(app["functions"]) > 30


def test_a_dumps_base_address_is_taken_from_its_own_name(tmp_path):
    dump = bytes(4096) + mapped(code("alder"))[4096:]
    written(tmp_path, {"a_dump7_0x002d0000": dump, "b_dump_0x10000000": dump})
    low, high = (found.addresses[0] for _, found in library.extract(tmp_path))
    assert (low >> 16, high >> 16) == (0x2D, 0x1000)


@pytest.mark.parametrize(
    ("option", "reason"),
    [
        ("--max-file-size=1", "file size limit of 1 MiB"),
        ("--max-unpacked-size=1", "unpacked size limit of 1 MiB"),
        ("--max-members=1", "limit of 1 members"),
        ("--max-nesting=1", "nesting limit of 1"),
        ("--max-expansion=2 --max-file-size=2", "expansion limit of 2"),
    ],
)
def test_each_limit_has_an_option(tmp_path, option, reason):
    written(tmp_path, {"x": zipped({"a": zipped({"a": bytes(2 << 20)})})})
    assert reason in records("extract", tmp_path, *option.split())[-1]["error"]
