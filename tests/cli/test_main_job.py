import csv
import hashlib
import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from compiled import FAMILIES, build, program
from running import COMMAND, kinsift, process, records

import kinsift as library

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX file names and devices")


def family_of(line):
    return Path(line["id"]).parent.name


@pytest.mark.parametrize("views", ["code,imports,strings", "Code, Imports", "strings"])
def test_later_releases_are_named_and_other_families_are_not(world, tmp_path, views):
    said = kinsift("train", world / "train", "-o", tmp_path / "m", "--views", views).stderr
    assert "Learned 4 families from 16 samples" in said
    assert "Expect it to reject" in said
    lines = records("classify", tmp_path / "m", world / "new", world / "unseen")
    assert [line["family"] for line in lines] == [*FAMILIES[:4], *[None] * 12]
    assert {line["verdict"] for line in lines[4:]} == {"unknown"}


def test_past_the_most_programs_each_family_keeps_its_share(world, tmp_path):
    folder = shutil.copytree(world / "train", tmp_path / "train")
    shutil.copytree(world / "unseen", folder / "many")
    said = kinsift("train", folder, "-o", tmp_path / "m", "--option", "max_rows=22").stderr
    assert "6 samples of the largest families were left out" in said
    assert "Learned 5 families from 22 samples" in said
    assert [line["family"] for line in records("classify", tmp_path / "m", world / "new")] == list(FAMILIES[:4])


def test_a_line_has_the_promised_fields_alone_or_in_a_batch(world):
    first = records("classify", world / "model", world / "new")[0]
    judged = ["id", "sha256", "verdict", "family", "nearest", "score", "p_value", "reason", "confidence"]
    of_file = ["type", "size", "md5", "sha1", "parent", "submitted_sha256", "contains", "packer"]
    assert list(first) == [*judged, *of_file, "shares_code_with"]
    assert first["sha256"] == hashlib.sha256(Path(first["id"]).read_bytes()).hexdigest()
    assert records("classify", world / "model", first["id"]) == [first]


def test_python_gives_the_same_verdicts(world):
    lines, model = records("classify", world / "model", world / "new"), library.load(world / "model")
    assert [verdict.record() for verdict in model.classify(world / "new")] == lines
    with pytest.warns(UserWarning, match="absent"):
        found = model.classify([world / "absent", lines[1]["id"]])
    assert [verdict.verdict for verdict in found] == ["error", "known"]


def test_the_papers_pipeline_trains_on_the_call_graph_vector(world, tmp_path):
    kinsift("train", world / "train", "-o", tmp_path / "m", "--method", "ii+mmf", "--option", "steps=100")
    assert library.load(tmp_path / "m").model_.references.x.shape == (16, 32 + 32 * 32)
    lines = records("classify", tmp_path / "m", world / "train")
    assert all(line["nearest"] == family_of(line) for line in lines)


def test_bad_files_get_a_line_each_and_the_batch_goes_on(world, tmp_path):
    whole = program("alder", 2).read_bytes()
    stub = build("EXPORT int start(void) { return 1; }", "pe64", "-O2").read_bytes()
    for name, data in {"cut": whole[:700], "empty": b"", "good": whole, "stub": stub, "text": b"hello " * 99}.items():
        (tmp_path / name).write_bytes(data)
    lines = {Path(line["id"]).name: line for line in records("classify", world / "model", tmp_path, tmp_path / "gone")}
    verdicts = {name: line["verdict"] for name, line in lines.items()}
    sound = {"good": "known", "stub": "opaque", "text": "unsupported"}
    assert verdicts == dict.fromkeys(("cut", "empty", "gone"), "error") | sound
    assert all(line["reason"] and line["nearest"] is None for name, line in lines.items() if name != "good")


def test_goodware_counts_for_no_family(world, tmp_path):
    kinsift("train", world / "train", "-o", tmp_path / "m", "--goodware", world / "train" / "alder")
    assert [line["family"] for line in records("classify", tmp_path / "m", world / "new")] == [None, *FAMILIES[1:4]]


def test_families_of_one_sample_work(world, tmp_path):
    kinsift("train", world / "new", "-o", tmp_path / "m")
    lines = records("classify", tmp_path / "m", world / "train", world / "unseen")
    assert [line["family"] for line in lines] == [
        family_of(line) if family_of(line) in FAMILIES[:4] else None for line in lines
    ]


def test_one_bad_cell_costs_one_row(tmp_path):
    table = ["id,a,b,family", *(f"r{n},{n % 2 * 10 + n / 99},{n % 7},{'xy'[n % 2]}" for n in range(80))]
    (tmp_path / "t.csv").write_text("\n".join(table))
    kinsift("train", tmp_path / "t.csv", "-o", tmp_path / "m")
    table[31] = "r30,oops,1,x"
    (tmp_path / "t.csv").write_text("\n".join(table))
    lines = records("classify", tmp_path / "m", tmp_path / "t.csv")
    assert [line["id"] for line in lines] == [f"r{n}" for n in range(80)]
    assert [line["id"] for line in lines if line["verdict"] == "error"] == ["r30"]


def test_extract_lists_functions_calls_imports_and_strings(world):
    (line,) = records("extract", program("alder"))
    addresses = {function["address"] for function in line["functions"]}
    assert line["format"] == "elf64"
    assert len(addresses) == 25  # the source has 24 and `start`, which calls them all
    assert max(len(function["calls"]) for function in line["functions"]) == 24
    assert {name for function in line["functions"] for name in function["import_calls"]} == set(line["imports"])
    ((origin, found),) = library.extract(program("alder"))
    assert (origin.sha256, list(found.strings)) == (line["sha256"], line["strings"])


def test_info_and_methods(world):
    (facts,) = records("info", world / "model")
    assert facts["families"] == dict.fromkeys(FAMILIES[:4], 4)
    assert "dogwood" in kinsift("info", world / "model").stdout
    methods = {line["name"]: line for line in records("methods")}
    assert methods["ii+mmf"]["needs"] is None
    assert "program" in methods["default"]["inputs"]


@posix_only
def test_names_cannot_reach_the_terminal_or_a_spreadsheet(world, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["=cmd()", "a;@SUM(1)", "\x1b[2J\u202eevil\n"]
    for name in names:
        shutil.copy(program("alder"), name)
    for command in ("classify", "explain", "extract"):
        text = kinsift(command, *[world / "model"] * (command != "extract"), *names).stdout
        assert "\\x1b[2J\\u202eevil\\n" in text
        assert "\x1b" not in text
    table = list(csv.reader(io.StringIO(kinsift("classify", world / "model", *names, "--format", "csv").stdout)))
    assert [row[0] for row in table[1:3]] == ["'=cmd()", "a;'@SUM(1)"]


def test_usage_and_model_errors_are_one_line_with_status_2(world, tmp_path):
    sample = Path(shutil.copy(program("alder"), tmp_path))
    for arguments in [
        ("classify", sample, sample),
        ("train", world / "train", "-o", sample),
        ("train", world / "train", "-o", tmp_path / "m", "--method", "ii+mff"),
    ]:
        done = process(*arguments)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert sample.read_bytes() == program("alder").read_bytes()


@posix_only
def test_a_closed_pipe_and_a_full_disk_end_cleanly(world):
    with subprocess.Popen(
        [*COMMAND, "extract", world / "train", "--format", "jsonl"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as running:
        running.stdout.close()
        assert running.stderr.read() == b""
    if Path("/dev/full").exists():
        with Path("/dev/full").open("w") as full:
            done = process("classify", world / "model", world / "new", stdout=full)
        assert (done.returncode, done.stderr) == (2, "error: No space left on device\n")


def test_the_main_job_loads_no_heavy_library(world):
    script = "import sys, atexit; from kinsift.cli.main import run; atexit.register(lambda: print(*sys.modules)); run()"
    for arguments, banned in [
        (["--help"], {"numpy", "rich"}),
        (["classify", world / "model", world / "new"], {"torch", "sklearn", "pandas", "numba"}),
    ]:
        done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True)
        assert not banned & set(done.stdout.split())


def test_extra_data_that_the_method_ignores_is_not_passed_over_in_silence():
    x = [[0.0, 1], [0, 2], [5, 1], [5, 2]]
    with pytest.warns(UserWarning, match="no use of background"):
        library.OpenSetClassifier().fit(x, [0, 0, 1, 1], background=x)
