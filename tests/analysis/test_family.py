"""`kinsift family`: variants and their descent, what a family alone holds, and whom it shares code with."""

import hashlib
import json
import random
import re
import shutil

import lief
import pytest
from compiled import build, program
from lineages import BORROWED, PARENTS, lay_out, seeds_of, source_of, version
from running import kinsift, records
from toy_samples import toy

import kinsift as library


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def parents_in(line, versions):
    """By name, from the versions' bytes."""
    names = {sha256(data): name for name, data in versions.items()}
    first = {variant["number"]: names[variant["sha256"][0]] for variant in line["variants"]}
    return {first[variant["number"]]: first.get(variant["parent"]) for variant in line["variants"]}


def texts_of(seeds):
    return set(re.findall(r'"([a-z ]+)"', source_of(seeds)))


@pytest.mark.parametrize(("seed", "with_text"), [(0, True), (1, True), (2, False)])
def test_both_lines_of_descent_are_found_in_order_whatever_the_files_are_called(seed, with_text, tmp_path):
    versions = {name: version(name, with_text=with_text) for name in PARENTS}
    shuffled = random.Random(seed).sample(list(versions.values()), len(versions))
    lay_out(tmp_path / "train", {f"fork/{number}": data for number, data in enumerate(shuffled)})
    kinsift("train", tmp_path / "train", "-o", tmp_path / "model")
    (line,) = records("family", tmp_path / "model", "fork")
    assert (parents_in(line, versions), line["ordered_by"]) == (PARENTS, "growth")


def test_builds_for_other_processors_are_one_variant(tmp_path):
    files = {f"fork/{name}.{target}": version(name, target) for name in PARENTS for target in ("elf64", "elf-mips")}
    kinsift("train", lay_out(tmp_path / "train", files), "-o", tmp_path / "model")
    variants = library.load(tmp_path / "model").family("fork").variants
    found = [sorted(re.search(r"(\w+)\.elf[^/]*$", id)[1] for id in variant.samples) for variant in variants]
    assert sorted(found) == [[name, name] for name in sorted(PARENTS)]


def test_dates_tell_the_order_of_a_family_that_shrank(tmp_path):
    versions = {name: version(name) for name in ("a2", "a1", "root")}
    rows = [f"{sha256(data)},fork,2024-0{month}-01" for month, data in enumerate(versions.values(), 1)]
    (labels := tmp_path / "labels.csv").write_text("\n".join(["sha256,family,first_seen", *rows]))
    kinsift("train", lay_out(tmp_path / "train", versions), "--labels", labels, "-o", tmp_path / "model")
    (line,) = records("family", tmp_path / "model", "fork")
    assert (parents_in(line, versions), line["ordered_by"]) == ({"a2": None, "a1": "a2", "root": "a1"}, "dates")
    assert line["variants"][2]["first_seen"] == "2024-03-01"


def test_what_changed_and_what_is_the_family_s_alone_is_what_the_sources_say(forked):
    family = library.load(forked).family("FORK")
    everywhere = set.intersection(*(texts_of(seeds_of(name)) for name in PARENTS))
    assert set(family.strings) == everywhere - texts_of(BORROWED)
    for variant in family.variants[1:]:
        new, old = (texts_of(seeds_of(name)) for name in (variant.samples[0][-2:], PARENTS[variant.samples[0][-2:]]))
        assert (variant.strings_added, variant.strings_removed) == (len(new - old), len(old - new))
        assert set(variant.new_strings) <= new - old


def test_the_family_s_own_functions_are_those_that_the_symbols_name(forked):
    family = library.load(forked).family("fork")
    seeds = seeds_of(family.representative.rpartition("/")[2])
    symbols = lief.parse(build(source_of(seeds), "elf64", "-O2", strip=False)).symbols
    names = {symbol.value: symbol.name for symbol in symbols if re.fullmatch(r"f\d+", symbol.name)}
    lasting = set.intersection(*(set(seeds_of(name)) for name in PARENTS)) - set(BORROWED)
    found = {seeds[int(names[each.address][1:])] for each in family.functions if each.address in names}
    assert found == lasting


def test_borrowed_code_links_two_families_and_no_others(forked):
    lines = {line["family"]: line["shares_code_with"] for line in records("family", forked)}
    assert {name: [each["family"] for each in found] for name, found in lines.items()} == {
        "borrower": ["fork"],
        "elm": [],
        "fork": ["borrower"],
    }
    (link,) = records("family", forked, "borrower")[0]["shares_code_with"]
    assert link == lines["borrower"][0]
    assert (link["functions"], link["strings"]) == (len(BORROWED), len(texts_of(BORROWED)))
    assert link["share"] == pytest.approx(5 / 25, abs=0.08)


def test_an_exported_model_has_the_shape_and_gets_the_words_from_any_relative(forked, tmp_path):
    kinsift("export", forked, "-o", exported := tmp_path / "exported")
    (whole,), (bare,) = records("family", forked, "fork"), records("family", exported, "fork", "--no-cache")
    assert [each["parent"] for each in bare["variants"]] == [each["parent"] for each in whole["variants"]]
    assert (bare["strings"], bare["strings_without_text"]) == ([], len(whole["strings"]))
    assert "--samples" in bare["notes"][0]
    (relative := tmp_path / "relative").write_bytes(version("a3", "pe64"))
    (helped,) = records("family", exported, "fork", "--no-cache", "--samples", relative)
    assert (helped["strings"], helped["notes"]) == (whole["strings"], [])


def test_a_file_that_has_taken_a_training_file_s_place_lends_nothing(tmp_path):
    kinsift("train", lay_out(tmp_path / "train", {"fork/1": version("root")}), "-o", tmp_path / "model")
    shutil.copy(program("elm"), tmp_path / "train" / "fork" / "1")
    (line,) = records("family", tmp_path / "model", "--no-cache", "--rules", tmp_path / "rules.yar")
    assert (line["strings"], line["rule"]) == ([], None)


def test_the_table_draws_the_fork_and_python_gives_the_same_record(forked):
    tree = re.findall(r"(?m)^    ([|`\- ]*)\d  \S+/(\w+)", kinsift("family", forked, "fork").stdout)
    first, second = sorted(("a1", "b1"), key=[name for _, name in tree].index)
    margins = {"root": "", first: "|- ", second: "`- "}
    margins |= {name: "|  " if name[0] == first[0] else "   " for name in ("a2", "a3", "b2")}
    assert {name: margin for margin, name in tree} == margins
    assert json.loads(json.dumps(library.load(forked).family("fork").record())) == records("family", forked, "fork")[0]


def test_what_cannot_be_shown_is_refused(forked, tmp_path):
    with pytest.raises(library.ModelError, match="no family oak"):
        kinsift("family", forked, "oak")
    with pytest.raises(library.InputError, match="no such file"):
        kinsift("family", forked, "fork", "--samples", tmp_path / "absent")
    with pytest.raises(library.ModelError, match="model of programs"):
        library.OpenSetClassifier().fit(toy("table").x, toy("table").y).families()
    assert library.new().families(rules=True) == []
