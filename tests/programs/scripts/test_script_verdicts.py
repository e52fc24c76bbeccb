"""Scripts through the commands, in one model with native programs."""

import base64
import random
import shutil

import pytest
from compiled import lay_out
from running import kinsift, records

SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]


def source(family, release=0):
    """Ten functions with the family's own words, of which each release rewrites one."""
    functions = []
    for number in range(10):
        rng = random.Random(f"{family} {number} {release if number == release else 0}")
        name, member, other, *message = ("".join(rng.choices(SYLLABLES, k=4)) for _ in range(7))
        body = f"  item.{member}('{' '.join(message)}', {rng.randrange(9999)});\n  return item.{other}.length;\n"
        functions.append(f"function {name}(item) {{\n{body}}}\n{name}(this);\n")
    return "var total = 0;\n" + "".join(functions)


def wrapped(text):
    return f"eval(atob('{base64.b64encode(text.encode()).decode()}'));"


def saved(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def verdicts(model, folder):
    return {
        line["id"].rpartition("/")[2]: line["family"] or line["verdict"] for line in records("classify", model, folder)
    }


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scripts")
    lay_out(folder / "train", ("alder", "birch"), range(2))
    saved(folder / "train", {"heron/1": source("heron"), "ibis/1": wrapped(source("ibis")), "ibis/a.txt": "A note.\n"})
    kinsift("train", folder / "train", "-o", folder / "model")
    return folder / "model"


def test_relatives_are_named_and_a_wrapper_names_no_one(model, tmp_path):
    files = {
        "later": source("heron", 1),
        "wrapped": wrapped(source("heron", 2)),
        "unwrapped": source("ibis", 1),
        "stranger": wrapped(source("jay")),
        "notes.js": "These notes are about the heron and how it was found.\n",
    }
    expected = {"later": "heron", "wrapped": "heron", "unwrapped": "ibis", "stranger": "unknown"}
    assert verdicts(model, saved(tmp_path, files)) == expected | {"notes.js": "unsupported"}


def test_a_pasted_library_that_nobody_has_seen_names_no_stranger(tmp_path):
    library = "".join(source(f"library {part}") for part in range(6))
    kinsift("train", saved(tmp_path / "train", {"heron/1": library + source("heron")}), "-o", tmp_path / "model")
    files = {"later": library + source("heron", 1), "stranger": source("jay") + library}
    assert verdicts(tmp_path / "model", saved(tmp_path / "test", files)) == {"later": "heron", "stranger": "unknown"}


def test_a_pasted_library_joins_no_strangers_in_a_cluster(model, tmp_path):
    library = "".join(source(f"library {part}") for part in range(6))
    files = {f"{name}{release}": library + source(name, release) for name in ("kite", "lark") for release in range(2)}
    lines = records("discover", shutil.copy(model, tmp_path), saved(tmp_path / "new", files))
    clusters = {line["id"].rpartition("/")[2]: line["cluster"] for line in lines}
    assert clusters["kite0"] == clusters["kite1"] != clusters["lark0"] == clusters["lark1"]


def test_evidence_has_line_numbers(model, tmp_path):
    folder = saved(tmp_path, {"moved": "\n" * 100 + source("heron", 1)})
    (explained,) = records("explain", model, folder)
    functions = [item for item in explained["evidence"] if item["kind"] == "function"]
    assert functions
    assert {(item["unit"], item["address"] - item["known_address"]) for item in functions} == {("line", 100)}
    assert f"line {functions[0]['address']} = line " in kinsift("explain", model, folder).stdout


def test_new_scripts_are_grouped_get_a_rule_and_are_enrolled(model, tmp_path):
    folder = saved(tmp_path / "new", {f"jay{release}": source("jay", release) for release in range(4)})
    lines = records("discover", model, folder, "--rules", tmp_path / "rules.yar")
    assert len({line["cluster"] for line in lines}) == 1
    assert "ascii wide" in (tmp_path / "rules.yar").read_text()
    kinsift("enroll", model, folder, "--family", "jay", "-o", tmp_path / "model")
    assert verdicts(tmp_path / "model", saved(tmp_path / "later", {"a": source("jay", 5)})) == {"a": "jay"}
