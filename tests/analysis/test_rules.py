"""Draft rules for families and clusters: what they rest on, what they match, and why there is none."""

import re
import shutil

import pytest
import yara_x
from compiled import build, family_source, program
from input_files import zipped
from program_samples import SOURCES, jar
from running import kinsift, records

import kinsift as library

STOLL = ("invalid stoll argument", "stoll argument out of range", "invalid map<K, T> key", "Resource deadlock avoided")


def matches(rule, data):
    return bool(yara_x.compile(rule).scan(data if isinstance(data, bytes) else data.read_bytes()).matching_rules)


def saying(*texts):
    """Source of a function for each text."""
    return "".join(
        f'\nEXPORT const char *say{number}(void) {{ return "{text}"; }}' for number, text in enumerate(texts)
    )


def wordless(family):
    """Its calls pass addresses in a table where they passed text, and its numbers are too small for patterns."""
    source = re.sub(r'"([a-z ]+)"', lambda text: f"table + {ord(text[1][0])}", family_source(family))
    return "static char table[4096];\n" + re.sub(r"(\d+)u;", lambda number: f"{int(number[1]) % 65521}u;", source)


def trained(folder, **families):
    for family, files in families.items():
        (folder / "train" / family).mkdir(parents=True)
        for number, file in enumerate(files):
            (folder / "train" / family / str(number)).write_bytes(
                file if isinstance(file, bytes) else file.read_bytes()
            )
    kinsift("train", folder / "train", "-o", folder / "model")
    return folder / "model"


def drafted(model, family, *options):
    (line,) = records("family", model, family, "--rules", model.with_name("rules.yar"), *options)
    return line["rule"] or line["no_rule"]


def test_each_family_s_rule_matches_its_later_release_and_nothing_else(world, tmp_path):
    kinsift("family", world / "model", "--rules", file := tmp_path / "rules.yar")
    rules = yara_x.compile(file.read_text())
    for path in [*world.glob("*/*/*"), file]:
        found = [dict(rule.metadata)["family"] for rule in rules.scan(path.read_bytes()).matching_rules]
        assert found == [path.parent.name] * (path.parts[-3] in ("train", "new")), path
    assert file.read_text().count("// matches 4 of 4 members, and matches 0 of 12 known samples\n") == 4


def test_a_rule_is_guarded_by_header_and_size(world):
    rule, data = library.load(world / "model").family("alder", rule=True).rule.text, program("alder").read_bytes()
    assert [matches(rule, each) for each in (data, b"text" + data, data + bytes(1 << 20))] == [True, False, False]


def test_a_rule_prefers_what_lasts_across_versions(tmp_path):
    def release(number):
        words = re.findall(r"[a-z]{6}(?= )", family_source("fir"))[:40]
        passing = [f"{word}{number} was {word[::-1]}{number}" for word in words]
        return build(family_source("elm") + saying(*passing), "elf64", "-O2")

    rule = drafted(trained(tmp_path, elm=map(release, range(3))), "elm")["text"]
    assert ("was" in rule, matches(rule, program("elm"))) == (False, True)


def test_a_rule_rests_on_no_message_of_a_library_that_kinsift_knows_or_not(tmp_path):
    """The unknown library's messages are many, and better phrases than the family's own."""
    words = re.findall(r"\w{6}", " ".join(re.findall(r'"(.*?)"', family_source("ginkgo"))))
    calls = [
        f'x += open_elm("the {a} of {b} is {c}", x);' for a, b, c in zip(words, words[1:], words[2:], strict=False)
    ]
    unknown = f"\nLOCAL unsigned library(unsigned x) {{ {' '.join(calls[::3])} return x; }}\nEXPORT unsigned start"

    def linked(family):
        source = family_source(family, functions=60).replace("\nEXPORT unsigned start", unknown)
        source = "IMPORT int open_elm(const char *, int);\nunsigned library(unsigned);\n" + source
        return build(source.replace("x) { x = (", "x) { x = library(x) + (") + saying(*STOLL), "elf64", "-O2")

    rule = drafted(trained(tmp_path, elm=[linked("elm")]), "elm")["text"]
    assert not any(text in rule for text in STOLL)
    assert (matches(rule, linked("elm")), matches(rule, linked("fir"))) == (True, False)


def test_awkward_text_and_names_stay_text(tmp_path):
    texts = r"say \"hello\" } to them\n", r"back\\slash in a path", "a // comment /* here", "quite $ordinary wording"
    model = trained(tmp_path, a=[sample := build(wordless("elm") + saying(*texts), "elf64", "-O2")], b=[program("fir")])
    kinsift("rename", model, "a", name := 'é"} rule x {')
    rule = drafted(model, name)["text"]
    (match,) = yara_x.compile(rule).scan(sample.read_bytes()).matching_rules
    assert dict(match.metadata)["family"] == name.encode()
    assert sum(bool(pattern.matches) for pattern in match.patterns if pattern.identifier[1] == "s") == 4


@pytest.mark.parametrize("target", ["elf64", "elf32", "pe32", "elf-arm64", "elf-thumb", "elf-mips", "macho-arm64"])
def test_without_strings_a_rule_holds_code_that_is_found_wherever_it_is_linked(target, tmp_path):
    filler = "".join(
        f"EXPORT int pad{n}(int x) {{ return x * {n + 3} + lock_hazel(more + {n}, x); }}\n" for n in range(99)
    )
    filler = f"IMPORT int lock_hazel(const char *, int);\nstatic char more[70001] = {{1}};\n{filler}"
    sample, moved = (build(before + wordless("elm"), target, "-O2") for before in ("", filler))
    rule = drafted(trained(tmp_path, elm=[sample]), "elm")["text"]
    every_piece = re.sub(r"(?s)condition:.*", "condition: all of ($c*) or all of them }", rule)
    assert len(re.findall(r"\$c\d+ = ", rule)) >= 8
    assert (matches(every_piece, moved), matches(rule, program("fir", 0, target))) == (True, False)


SCRIPT = "#!/bin/sh\n" + "\n".join(
    f'check_{word}() {{\n  if [ ! -d "$1" ]; then\n    echo "{word} {word[::-1]} lacks {word.upper()}x"\n'
    f"    mkdir -p /tmp/{word} && chmod 700 /tmp/{word}\n  fi\n}}"
    for word in ("quince", "medlar", "damson", "loquat", "sapote", "feijoa", "jujube", "pawpaw", "longan")
)


def test_a_script_s_rule_has_no_header_to_test_and_still_does_not_match_its_own_file(tmp_path):
    rule = drafted(trained(tmp_path, orchard=[SCRIPT.encode()]), "orchard")["text"]
    assert (matches(rule, SCRIPT.encode()), matches(rule, tmp_path / "rules.yar")) == (True, False)


def test_a_rule_is_made_of_whatever_is_left_of_the_members_and_says_what_is_missing(tmp_path):
    model = trained(tmp_path, elm=[program("elm", 0), program("elm", 1)], fir=[program("fir")])
    kinsift("export", model, "-o", exported := tmp_path / "exported")
    moved = shutil.move(tmp_path / "train", tmp_path / "moved")
    from_store = drafted(model, "elm")
    assert (from_store["members_scanned"], matches(from_store["text"], program("elm", 2))) == (0, True)
    assert from_store["notes"] == ["it has no guard on size, since no member's file is at hand"]
    assert "--samples" in drafted(exported, "elm", "--no-cache")
    for given, scanned in ((moved, 2), (program("elm", 3), 1)):
        rule = drafted(exported, "elm", "--no-cache", "--samples", given)
        assert (rule["members_matched"], rule["notes"], matches(rule["text"], program("elm", 2))) == (scanned, [], True)


def test_a_named_cluster_whose_files_are_gone_gets_a_rule_from_the_collection(model, tmp_path):
    (pile := tmp_path / "pile.zip").write_bytes(zipped({str(n): program("elm", n).read_bytes() for n in range(2)}))
    kinsift("enroll", model, "--cluster", records("discover", model, pile)[0]["cluster"], "--family", "elm")
    pile.unlink()
    rule = drafted(model, "elm", "--no-cache")
    assert [matches(rule["text"], each) for each in (program("elm", 3), model.with_name("rules.yar"))] == [True, False]


def test_a_cluster_whose_sibling_has_a_name_is_told_why_it_has_no_rule(world, model):
    """The sibling also holds all of a known family's code, for which it is named."""
    both = family_source("alder") + re.sub(r"\b(f\d+|start|state)\b", r"\1b", "\n" + family_source("elm", 3))
    sibling = build(both, "elf64", "-O2")
    said = kinsift("discover", model, *(program("elm", release) for release in (2, 3)), sibling).stdout
    assert re.search(f"no rule: .* patterns are also in {re.escape(str(sibling))}, which is named alder", said)


def test_a_family_whose_relative_has_another_label_is_told_why_it_has_no_rule(tmp_path):
    twin = trained(tmp_path, elm=[program("elm")], ulmus=[program("elm").read_bytes() + b"1"])
    assert "most of its code is also in ulmus" in drafted(twin, "elm")
    assert not twin.with_name("rules.yar").exists()


def test_a_compressed_program_is_told_why_it_has_no_rule(tmp_path):
    classes = {f"a/{name}/Ledger.class": (SOURCES / "Ledger.class").read_bytes() for name in "bcd"}
    assert "compressed" in drafted(trained(tmp_path, ledger=[jar(classes, "Main-Class: a.Ledger")]), "ledger")
