"""A family is its authors' own code: real runtimes, linked by the compilers at hand, must count for nothing."""

import json
import random
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from compiled import IMPORTS, family_source
from running import kinsift, records

from kinsift import OpenSetClassifier, load
from kinsift.kinship import program_tokens
from kinsift.kinship.channels.table import CHANNELS
from kinsift.kinship.channels.tokenizer import Tokenizer
from kinsift.kinship.common.knowledge import FOLDER, PARTS, POPULAR, Knowledge, Part, built_in
from kinsift.kinship.common.settings import AttributionSettings
from kinsift.kinship.program_tokens import ProgramTokens
from kinsift.programs.native.skimming import decoding_everything
from kinsift.programs.program import Provenance
from kinsift.programs.read import read_program

DEFINES = "#define IMPORT\n#define EXPORT\n#define LOCAL __attribute__((noinline))\n"
HOST = "#include <stdio.h>\n" + "".join(
    f'int {name}(const char *s, int x) {{ return printf("%s %f", s, x * .5); }}\n' for name in IMPORTS
)
MAIN = "\nint main(int count, char **words) { return start((struct state *)words, count); }\n"


def run(folder, *command):
    if sys.platform != "linux" or not shutil.which(command[0]):
        pytest.skip(f"{command[0]} builds this test's programs")
    environment = {"GOCACHE": str(folder / "cache"), "GOFLAGS": "-buildvcs=false", "CGO_ENABLED": "0"}
    subprocess.run(["env", *map("=".join, environment.items()), *command], cwd=folder, check=True, capture_output=True)


def c_program(folder, family, release, *options, more=""):
    (folder / "p.c").write_text(DEFINES + family_source(family, release) + MAIN + more)
    (folder / "host.c").write_text(HOST)
    run(folder, "gcc", "-O1", "-w", "p.c", "host.c", *options, "-o", name := f"{family}-{release}")
    return folder / name


def as_library(family, functions=24):
    """A family's source under other names, so that it can be linked beside another's."""
    return DEFINES + re.sub(r"\b(f\d+|start)\(", r"library_\1(", family_source(family, functions=functions))


def words(family, count):
    chance = random.Random(family)
    return ["".join(chance.choices("aeioubdgklmnprst", k=9)) for _ in range(count)]


def number(name):
    return random.Random(name).randrange(1 << 24)


def go_program(folder, family, release, *target):
    names = words(family, 24 + release)
    functions = "".join(
        f"//go:noinline\nfunc {name}(x int) int {{ "
        f'fmt.Println("{name} says {name[::-1]}", x); return x*{number(name)} }}\n'
        for name in names
    )
    calls = "".join(f"x = {name}(x)\n" for name in names)
    (folder / "go.mod").write_text(f"module example.org/{family}\ngo 1.16\n")
    (folder / "main.go").write_text(f'package main\nimport "fmt"\n{functions}func main() {{ x := 1\n{calls}}}\n')
    if not shutil.which("go"):
        pytest.skip("go builds this test's programs")
    run(folder, "env", *target, "go", "build", "-ldflags=-s -w", "-o", name := f"{family}-{release}", ".")
    return folder / name


def rust_program(folder, family, release):
    names = words(family, 24 + release)
    functions = "".join(
        f"#[inline(never)] fn {name}(x: &[u64]) -> u64 {{ "
        f'println!("{name} says {name[::-1]} {{}}", x[{number(name)}]); x[0] }}\n'
        for name in names
    )
    calls = "".join(f"{name}(&x);" for name in names)
    main = f"fn main() {{ let x: Vec<u64> = std::env::args().map(|a| a.len() as u64).collect(); {calls} }}"
    (folder / "src").mkdir(exist_ok=True)
    (folder / "src" / "main.rs").write_text(functions + main)
    run(folder, "rustc", "-O", "-Cstrip=symbols", "src/main.rs", "-o", name := f"{family}-{release}")
    return folder / name


def static_c_program(folder, family, release):
    return c_program(folder, family, release, "-static", "-s")


@pytest.mark.parametrize(("build", "runtime"), [(static_c_program, "C"), (go_program, "Go"), (rust_program, "Rust")])
def test_the_only_family_on_a_runtime_lends_its_name_to_no_stranger(build, runtime, tmp_path):
    known, later, stranger = (build(tmp_path, *each) for each in (("alder", 0), ("alder", 2), ("birch", 0)))
    model = OpenSetClassifier().fit([known], ["alder"])
    assert model.predict([later, stranger]).tolist() == ["alder", "unknown"]
    assert model.novelty_score([known]).tolist() == [0]
    (explanation,) = model.explain([later])
    assert explanation.composition[f"{runtime} runtime"] > 0.8
    assert 0 < explanation.composition["own code"] < 0.1
    shown = [item.text for item in explanation.evidence if item.kind == "string"]
    assert shown and all(re.fullmatch(r"[aeioubdgklmnprst y]+", text) for text in shown)


def test_own_functions_are_those_that_the_symbols_say(tmp_path):
    path = c_program(tmp_path, "cedar", 0, "-static")
    listed = subprocess.run(["nm", path], capture_output=True, text=True, check=True).stdout
    own = {int(address, 16) for address in re.findall(r"(\w+) T (?:f\d+|start|main)\n", listed)}
    program = read_program(path.read_bytes())
    said = set(program.addresses[ProgramTokens().attribute(program).own_functions].tolist())
    assert len(own & said) >= 0.9 * len(own)
    assert len(said - own) <= len(IMPORTS) + 0.02 * len(program.addresses)


def test_go_names_its_own_functions_and_a_garbled_table_only_loses_that(tmp_path):
    data = go_program(tmp_path, "alder", 0).read_bytes()
    program = read_program(data)
    own = {name for name, whose in zip(program.names, program.provenance, strict=True) if whose == Provenance.OWN}
    assert own == {*words("alder", 24), "main"}
    assert not any("example.org/alder" in text for text in (*program.strings, *program.names))
    garbled = read_program(re.sub(rb"[\xf0\xf1\xfa]\xff\xff\xff(?=\0\0[\1\4]\x08)", b"junk", data))
    assert not garbled.names
    assert OpenSetClassifier().fit([program], ["alder"]).predict([garbled]).tolist() == ["alder"]


@pytest.mark.parametrize("target", ["linux/amd64", "windows/386", "linux/arm64"])
def test_gos_libraries_are_not_decoded_and_its_own_tokens_stay_the_same(target, tmp_path):
    system, processor = target.split("/")
    data = go_program(tmp_path, "alder", 0, f"GOOS={system}", f"GOARCH={processor}").read_bytes()
    skimmed = read_program(data)
    with decoding_everything():
        whole = read_program(data)
    assert len(skimmed.opcodes) < 0.1 * len(whole.opcodes)
    assert skimmed.full_sizes.sum() == pytest.approx(len(whole.opcodes), rel=0.3)
    assert set(skimmed.addresses[skimmed.provenance > 0]) == set(whole.addresses[whole.provenance > 0])
    # The encoder counts a callee's stack slots, and on ARM64 which those are can hang on the function before.
    featurizer = ProgramTokens()
    if processor == "arm64":
        del featurizer.channels["function codes"]
    found, expected = (set(featurizer.transform([each]).indices[:-1]) for each in (skimmed, whole))
    assert len(expected) > 100
    assert found == expected


def test_a_runtime_that_nobody_has_seen_earns_no_name(tmp_path):
    (tmp_path / "layer.c").write_text(as_library("runtime", functions=150))
    run(tmp_path, "gcc", "-O1", "-w", "-c", "layer.c")
    known, later, stranger = (
        c_program(tmp_path, *each, "layer.o", "-s") for each in (("alder", 0), ("alder", 1, "-O2"), ("birch", 0))
    )
    assert OpenSetClassifier().fit([known], ["alder"]).predict([later, stranger]).tolist() == ["alder", "unknown"]


def nuitka_app(folder, family, release):
    """All apps have the same machine code and library. The constants are laid out as by Nuitka's data composer."""

    def section(name, texts):
        values = b"\1\0" + b"".join(b"u%b\0" % text.encode() for text in texts) + b"."
        return name + b"\0" + len(values).to_bytes(4, "little") + values

    own, library = ([f"{word} is here" for word in words(*each)] for each in ((family, 30 + release), ("library", 300)))
    table = section(b".bytecode", []) + section(b"", ["open"])
    table += section(b"requests", library) + section(b"__main__", own)
    more = f'const char loader[] = "nuitka_module_loader"; const unsigned char table[] = {{{str(list(table))[1:-1]}}};'
    return read_program(c_program(folder, "runtime", 0, "-s", more=more).read_bytes())


def test_an_app_that_nuitka_compiled_is_known_by_its_main_module(tmp_path):
    known, later, stranger = (nuitka_app(tmp_path, *each) for each in (("alder", 0), ("alder", 5), ("birch", 0)))
    assert known.strings == tuple(f"{word} is here" for word in words("alder", 30))
    assert OpenSetClassifier().fit([known], ["alder"]).predict([later, stranger]).tolist() == ["alder", "unknown"]


def know(monkeypatch, claims, runtimes=(), libraries=()):
    """Knowledge that holds these (tokens, component) claims alone. The first claim to a token holds."""
    tokens, first = np.unique(np.concatenate([tokens for tokens, _ in claims]), return_index=True)
    components = np.concatenate([np.full(len(tokens), number, np.uint16) for tokens, number in claims])[first]
    knowledge = Knowledge(dict.fromkeys(PARTS, Part.build(tokens, components, runtimes, libraries)))
    monkeypatch.setattr(program_tokens, "built_in", lambda: knowledge)


def test_a_small_generated_module_keeps_its_code_among_the_generators_messages(tmp_path, monkeypatch):
    program = read_program(c_program(tmp_path, "alder", 0, "-shared", "-fPIC", "-s").read_bytes())
    program = replace(program, strings=tuple(f"{text} says the generator" for text in program.strings))
    tokenizer = Tokenizer(program)
    claims = [(tokenizer.tokens("strings")[0], POPULAR + 1)]
    claims += [(tokenizer.tokens("function prints")[0], POPULAR), (tokenizer.tokens("functions")[0][::2], POPULAR)]
    know(monkeypatch, claims, runtimes=["Cython runtime"])
    assert ProgramTokens().attribute(program).composition()["own code"] > 0.3  # every second function is a helper
    outvoted = ProgramTokens(attribution=AttributionSettings(least_generated=0))
    assert outvoted.attribute(program).composition()["own code"] < 0.1


@pytest.fixture
def elm_is_a_library(tmp_path, monkeypatch):
    """Knowledge that holds one release of a shared library."""
    library = c_program(tmp_path, "elm", 0, "-shared", "-fPIC", "-Dmain=unused")
    tokenizer = Tokenizer(read_program(library.read_bytes()))
    know(monkeypatch, [(tokenizer.tokens(name)[0], POPULAR + 1) for name in CHANNELS], libraries=["elm"])
    return library


def test_a_library_is_named_but_not_a_program_that_links_it(elm_is_a_library, tmp_path):
    later = c_program(tmp_path, "elm", 1, "-shared", "-fPIC", "-Dmain=unused")
    (tmp_path / "elm.c").write_text(as_library("elm"))
    user = c_program(tmp_path, "fir", 0, "-fPIC", "elm.c")
    model = OpenSetClassifier().fit([elm_is_a_library], ["elm"])
    assert model.predict([later, user]).tolist() == ["elm", "unknown"]
    assert model.explain([user])[0].composition["libraries"] > 0.3


def test_an_interpreter_is_named_as_the_library_that_it_exports(tmp_path, monkeypatch):
    def interpreter(family, *options):
        (tmp_path / "core.c").write_text(
            as_library("core", functions=120).replace("LOCAL __attribute__((noinline))", "LOCAL")
        )
        (tmp_path / "main.c").write_text(f'{HOST}int main() {{ return puts("{family}"); }}')
        run(tmp_path, "gcc", "-O1", "-w", "-fPIC", "core.c", "main.c", *options, "-s", "-o", family)
        return read_program((tmp_path / family).read_bytes())

    library = Tokenizer(interpreter("library", "-shared"))
    know(monkeypatch, [(library.tokens(name)[0], POPULAR + 1) for name in CHANNELS], libraries=["core"])
    known, later, user = interpreter("known", "-rdynamic"), interpreter("later", "-rdynamic"), interpreter("user")
    assert OpenSetClassifier().fit([known], ["core"]).predict([later, user]).tolist() == ["core", "unknown"]


@pytest.mark.parametrize(("known", "name"), [(["functions"], "libraries"), (["functions", "strings"], "Rust runtime")])
def test_a_runtime_is_named_by_its_messages_and_not_by_helpers_that_languages_share(known, name, tmp_path, monkeypatch):
    program = read_program(c_program(tmp_path, "alder", 0, "-s").read_bytes())
    program = replace(program, strings=tuple(f"{text} says the runtime" for text in program.strings))
    claims = [(Tokenizer(program).tokens(channel)[0], POPULAR + 1) for channel in known]
    know(monkeypatch, claims, runtimes=["Rust runtime"])
    shares = ProgramTokens().attribute(program).composition()
    assert {part for part, share in shares.items() if share > 0.2} - {"own code"} == {name}


def test_train_and_enroll_say_when_a_family_has_no_code_of_its_own(world, model, tmp_path):
    for name in ("hollow", "other"):
        (tmp_path / "p.c").write_text(f'#include <stdio.h>\nint main() {{ return printf("%d", {len(name)}); }}')
        (tmp_path / "train" / name).mkdir(parents=True)
        run(tmp_path, "gcc", "-O2", "-static", "-s", "p.c", "-o", f"train/{name}/sample")
    hollow, other = (tmp_path / "train" / name for name in ("hollow", "other"))
    assert re.search("no code of their own.*: hollow", kinsift("enroll", model, hollow, "--family", "hollow").stderr)
    assert [(line["family"], line["score"]) for line in records("classify", model, hollow, other)] == [
        ("hollow", 0),
        (None, 1),
    ]
    assert re.search(
        "no code of their own.*: hollow, other", kinsift("train", tmp_path / "train", "-o", tmp_path / "m").stderr
    )
    assert records("extract", hollow)[0]["made_of"]["C runtime"] > 0.95
    assert re.search(r"\d+% C runtime, .*own code", kinsift("extract", hollow).stdout)


def test_an_export_without_strings_is_judged_on_its_code(world):
    program = read_program(next((world / "train" / "alder").glob("*.elf64")).read_bytes())
    export = program.without_strings(np.ones(len(program.strings), bool))
    (verdict,) = load(world / "model").classify([export])
    assert (verdict.family, verdict.score < 0.1) == ("alder", True)


def test_goodware_can_be_added_to_a_model(world, model):
    def named():
        return {line["family"] for line in records("classify", model, world / "new")}

    assert "alder" in named()
    kinsift("enroll", model, "--goodware", world / "train" / "alder", "--goodware", world / "new" / "alder")
    assert named() == {None, "birch", "cedar", "dogwood"}


def test_the_knowledge_is_small_and_seldom_mistaken():
    assert sum(file.stat().st_size for file in FOLDER.rglob("*.*")) < 60e6
    others = np.random.default_rng(0).integers(1 << 62, size=200_000)
    for part in built_in().parts.values():
        assert np.mean(part.components_of(others) > 0) < 0.0005


def test_a_licence_is_no_familys_text(tmp_path):
    licence = Path("/usr/share/common-licenses/GPL-2")
    if not licence.exists():
        pytest.skip("Debian's base-files holds the licence")
    lines = ", ".join(json.dumps(line) for line in licence.read_text().replace("\f", "").splitlines())
    more = f"const char *licence[] = {{{lines}}};"
    known, later, stranger = (
        c_program(tmp_path, *each, "-s", more=more) for each in (("alder", 0), ("alder", 2), ("birch", 0))
    )
    assert OpenSetClassifier().fit([known], ["alder"]).predict([later, stranger]).tolist() == ["alder", "unknown"]


def test_a_hidden_runtime_is_taken_for_unknown(tmp_path):
    tokens, _ = Tokenizer(read_program(static_c_program(tmp_path, "alder", 0).read_bytes())).tokens("functions")
    known, blind, empty = built_in(), built_in().without(["C runtime"]), Knowledge.empty()
    shares = [np.mean(each.parts["native"].components_of(tokens) > 0) for each in (known, blind, empty)]
    assert shares[0] > 0.5 and shares[1] < 0.05 and shares[2] == 0
