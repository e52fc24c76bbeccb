"""`kinsift functions`, and its scripts against stand-ins for Ghidra and IDA."""

import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import compiled
import pytest
from program_samples import symbols
from running import kinsift, records

import kinsift as library
from kinsift import SettingError


def linked(release, target):
    return symbols(compiled.build(compiled.family_source("alder", release), target, "-O2", strip=False))


def counterparts(lines):
    return {int(line["address"], 16): int(line["counterpart"], 16) for line in lines if line["counterpart"]}


@pytest.fixture
def one_sample(tmp_path):
    """A model whose family `alder` has one sample."""
    compiled.lay_out(tmp_path / "train", ("alder", "birch"), [0])
    kinsift("train", tmp_path / "train", "-o", tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("target", ["elf64", "pe64", "elf-thumb", "macho-arm64"])
def test_addresses_are_the_linkers_in_hex_without_thumbs_bit(target):
    lines = records("functions", compiled.program("alder", 0, target))
    expected = {hex(address): "own" for address in linked(0, target).values()}
    assert {line["address"]: line["whose"] for line in lines if line["size"] > 3} == expected  # without stubs


def test_counterparts_come_from_the_store_the_file_or_else_the_model(one_sample, tmp_path):
    ours, theirs = linked(0, "elf-thumb"), linked(0, "elf64")
    command = "functions", compiled.program("alder", 0, "elf-thumb"), "--model", one_sample
    right = {ours[name]: theirs[name] for name in ours}
    assert counterparts(records(*command, "--no-cache")) == right
    shutil.rmtree(tmp_path / "train")
    assert counterparts(lines := records(*command)) == right
    assert {line["family"] for line in lines} == {"alder"}

    by_model = counterparts(records(*command, "--no-cache"))
    assert by_model.items() <= right.items() and len(by_model) > len(right) / 2
    assert "fewer functions have a counterpart" in kinsift(*command, "--no-cache").stderr


def test_another_file_at_the_known_samples_path_is_not_taken_for_it(one_sample, tmp_path):
    shutil.copy(compiled.program("alder", 0, "pe32"), tmp_path / "train" / "alder" / "alder-0.elf64")
    labels = library.functions(compiled.program("alder", 1), library.load(one_sample), cache=False)
    assert {each.counterpart for each in labels.functions} - {None} <= set(linked(0, "elf64").values())


def test_a_stranger_has_no_counterparts(world):
    labels = library.functions(world / "unseen" / "elm" / "elm-0.elf64", world / "model")
    start = symbols(compiled.build(compiled.family_source("elm"), "elf64", "-O2", strip=False))["start"]
    assert labels.verdict.verdict == "unknown"
    assert {each.address for each in labels.functions if each.counterpart} <= {start}


def test_a_static_program_is_parted_into_its_own_code_and_the_c_library(tmp_path):
    steps = "".join(f'printf("%f tallies on the {shelf} shelf", n / 3.0);' for shelf in ("upper", "middle", "lower"))
    (tmp_path / "a.c").write_text(f"#include <stdio.h>\nint main(int n) {{ {steps} }}")
    if subprocess.run(["gcc", "-O2", "-static", "a.c", "-o", "a"], cwd=tmp_path, check=False).returncode:
        pytest.skip("needs gcc and a static C library")
    whose = {each.address: each.whose for each in library.functions(tmp_path / "a").functions}
    addresses = symbols(tmp_path / "a")
    assert whose[addresses["malloc"]] == "C runtime"
    assert whose[addresses["main"]] == "own"


def test_a_familys_name_cannot_become_a_link_in_a_comment(one_sample):
    kinsift("rename", one_sample, "alder", '{@execute "calc"}')
    comment = records("functions", compiled.program("alder"), "--model", one_sample)[0]["comment"]
    assert comment.startswith("own code, same as 0x") and '(@execute "calc")' in comment


def test_it_takes_a_program_or_a_script():
    with pytest.raises(SettingError, match="either"):
        kinsift("functions")


class Function:
    def __init__(self, address):
        self.start_ea, self.comment, self.tags = address, "the analyst's own words", {"mine"}
        self.getEntryPoint = lambda: SimpleNamespace(getOffset=lambda: address)
        self.getRepeatableComment = lambda: self.comment
        self.setRepeatableComment = lambda text: setattr(self, "comment", text)
        self.getTags = lambda: [SimpleNamespace(getName=lambda tag=tag: tag) for tag in self.tags]
        self.addTag, self.removeTag = self.tags.add, self.tags.remove


def run_in_ghidra(script, path, functions, monkeypatch):
    manager = SimpleNamespace(getFunctions=lambda forward: iter(functions))
    given = {
        "askFile": lambda title, button: SimpleNamespace(getAbsolutePath=lambda: str(path)),
        "currentProgram": SimpleNamespace(getFunctionManager=lambda: manager),
        "println": print,
    }
    exec(script, given)


def run_in_ida(script, path, functions, monkeypatch):
    listed = SimpleNamespace(
        get_all=lambda: iter(functions),
        get_comment=lambda function, repeatable: function.comment,
        set_comment=lambda function, text, repeatable: setattr(function, "comment", text),
    )
    database = SimpleNamespace(open=lambda: SimpleNamespace(functions=listed))
    monkeypatch.setitem(sys.modules, "ida_domain", SimpleNamespace(Database=database))
    monkeypatch.setitem(sys.modules, "ida_kernwin", SimpleNamespace(ask_file=lambda *_: str(path)))
    exec(script, {})


@pytest.mark.parametrize(("name", "run"), [("ghidra", run_in_ghidra), ("ida", run_in_ida)])
@pytest.mark.parametrize(("shift", "encoding"), [(0, "utf-8"), (0x100000, "utf-16"), (-0x1000, "utf-8-sig")])
def test_a_script_labels_a_moved_program_and_refuses_another(name, run, shift, encoding, world, tmp_path, monkeypatch):
    script = kinsift("functions", "--script", name).stdout
    printed = kinsift("functions", compiled.program("alder", 1), "--model", world / "model", "--format", "jsonl").stdout
    (path := tmp_path / "labels.jsonl").write_text(printed, encoding)
    comments = {int(line["address"], 16) + shift: line["comment"] for line in map(json.loads, printed.splitlines())}
    functions = [Function(address + shift) for address in linked(1, "elf64").values()][2:]
    for _ in range(2):
        run(script, path, functions, monkeypatch)
    assert all(each.comment == f"the analyst's own words\nkinsift: {comments[each.start_ea]}" for each in functions)
    assert functions[0].tags == ({"mine", "kinsift: own"} if name == "ghidra" else {"mine"})

    others = [Function(address) for address in linked(0, "pe32").values()]
    with pytest.raises(ValueError, match="do not fit"):
        run(script, path, others, monkeypatch)
    assert {each.comment for each in others} == {"the analyst's own words"}
