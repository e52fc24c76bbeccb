"""From no labels at all, or from a team's rules, to a family that a partner can use."""

import hashlib
import itertools
import shutil

import pytest
from compiled import FAMILIES, program
from input_files import zipped
from running import kinsift, records, serving
from wrapped_files import mail

import kinsift as library
from kinsift.inputs.labels.rule_names import family_of_rule


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def sizes(model):
    return records("info", model)[0]["families"]


@pytest.fixture
def empty(tmp_path):
    kinsift("new", tmp_path / "empty")
    return tmp_path / "empty"


def test_from_an_empty_model_and_a_watched_folder_to_a_partner_who_names_the_next_release(empty, tmp_path):
    (folder := tmp_path / "secret-case").mkdir()
    for family, release in itertools.product(("elm", "fir"), range(3)):
        shutil.copy(program(family, release), folder / f"victim-{family}-{release}")
    lines = records("watch", empty, folder, "--once", "--settle", "0")
    assert {(line["verdict"], line["nearest"]) for line in lines} == {("unknown", None)}
    assert [len(list(run)) for _, run in itertools.groupby(line["cluster"] for line in lines)] == [3, 3]
    kinsift("enroll", empty, "--cluster", lines[0]["cluster"], "--family", "elm")
    kinsift("enroll", empty, "--cluster", lines[3]["cluster"], "--family", "fir")

    kinsift("export", empty, "--family", "elm", "-o", shared := tmp_path / "shared")
    assert not any(word in shared.read_bytes() for word in (b"secret", b"victim", b'"fir"'))
    kinsift("new", partners := tmp_path / "partners")
    kinsift("enroll", partners, "--from", shared)
    assert [line["family"] for line in records("classify", partners, program("elm", 3), program("fir", 3))] == [
        "elm",
        None,
    ]


def test_every_command_takes_an_empty_model(world, empty, tmp_path):
    elm = world / "unseen" / "elm"
    kinsift("enroll", empty, "--goodware", world / "new")
    for command in ("classify", "explain", "discover", "similar"):
        assert len(records(command, empty, elm)) >= 4
    kinsift("report", empty, elm, "-o", tmp_path / "report.html")
    for command in ("info", "audit", "status", "rescan", "upgrade"):
        kinsift(command, empty)
    kinsift("enroll", empty, elm, "--family", "elm")
    with pytest.raises(library.SettingError, match="a model already"):
        kinsift("new", empty)
    kinsift("remove", empty, "elm")
    assert sizes(empty) == {}


def test_the_service_takes_an_empty_model(empty):
    with serving(empty) as client:
        assert client.get("/health").status_code == 200
        reply = client.post("/explain", params={"name": "a"}, content=program("elm").read_bytes())
    assert (reply.status_code, '"unknown"' in reply.text) == (200, True)


def test_python_starts_from_nothing_too(world, tmp_path):
    model, files = library.new(), sorted((world / "unseen" / "elm").iterdir())
    assert (model.predict(files[:1]).tolist(), model.predict_nearest(files[:1]).tolist()) == (["unknown"], ["unknown"])
    assert model.predict_proba(files[:1]).shape == (1, 0)
    model.discover(files[:2])
    assert [each.verdict.sha256 for each in model.remembered()] == list(map(sha256, files[:2]))
    model.enroll(sha256(files[0]), "elm").enroll([sha256(files[1])[:12], files[2]], "elm")
    assert len(model.model_.references) == 3
    assert library.new().enroll_from(model.export("elm")).predict(files[3:]).tolist() == ["elm"]


def test_enrolling_a_hash_is_as_enrolling_its_file(world, model, tmp_path):
    first, second = sorted((world / "unseen" / "elm").iterdir())[:2]
    (holder := tmp_path / "mail").write_bytes(mail({"a": first.read_bytes()}))
    kinsift("discover", model, holder)
    kinsift("enroll", model, first, second, "--family", "elm", "-o", tmp_path / "from-files")
    for text, message in ((sha256(holder), "one of its members"), ("f" * 64, "no one sample")):
        with pytest.raises(library.InputError, match=message):
            kinsift("enroll", model, text, "--family", "elm")
    kinsift("enroll", model, hashlib.md5(first.read_bytes()).hexdigest().upper(), second, "--family", "elm")
    assert records("classify", model, world / "unseen") == records(
        "classify", tmp_path / "from-files", world / "unseen"
    )
    kinsift("enroll", model, sha256(world / "train" / "alder" / "alder-0.pe32"), "--family", "elm", "--move")
    assert (sizes(model)["alder"], sizes(model)["elm"]) == (3, 3)


def test_families_that_are_exported_and_imported_in_any_order_give_the_same_scores(world, model, tmp_path):
    kinsift("enroll", model, "--goodware", world / "unseen" / "fir")
    whole = library.load(model)
    parts = [whole.export(family) for family in whole.classes_]
    files = sorted([*world.glob("new/*/*"), *world.glob("unseen/*/*0.elf64")])
    for order in (parts, parts[::-1]):
        joined = library.new()
        for part in order:
            joined.enroll_from(part)
        assert joined.novelty_score(files).tolist() == whole.novelty_score(files).tolist()
    kinsift("export", model, "--family", "alder", "BIRCH", "-o", tmp_path / "two")
    assert sizes(tmp_path / "two") == {"alder": 4, "birch": 4}
    assert "Nothing changes" in kinsift("enroll", model, "--from", tmp_path / "two").stderr


def test_an_import_that_does_not_fit_is_refused(model, tmp_path):
    kinsift("new", tmp_path / "code", "--views", "code")
    with pytest.raises(library.ModelError, match="--views"):
        kinsift("enroll", tmp_path / "code", "--from", model)
    kinsift("rename", model, "alder", "ash", "-o", tmp_path / "other")
    with pytest.raises(library.ModelError, match="--move"):
        kinsift("enroll", model, "--from", tmp_path / "other")
    kinsift("enroll", model, "--from", tmp_path / "other", "--move")
    assert set(sizes(model)) == {"ash", *FAMILIES[1:4]}


def test_the_collection_is_exported_as_classify_printed_it(world, model):
    lines = records("discover", model, world / "new", world / "unseen" / "elm")
    exported = records("export", model)
    fields = [name for name in lines[0] if name in exported[0]]
    assert {"sha256", "score", "cluster"} <= set(fields)
    assert [[line[name] for name in fields] for line in exported] == [[line[name] for name in fields] for line in lines]


def rule(name, *paths, meta=""):
    condition = " or ".join(f'hash.sha256(0, filesize) == "{sha256(path)}"' for path in paths)
    return f"rule {name} {{ {meta and f'meta: {meta}'} condition: {condition} }}\n"


def test_a_few_matches_of_rules_teach_the_relatives_that_they_miss(world, tmp_path):
    elm, fir, ginkgo = (sorted((world / "unseen" / name).iterdir()) for name in ("elm", "fir", "ginkgo"))
    (feed := tmp_path / "feed.zip").write_bytes(
        zipped({p.name: p.read_bytes() for p in elm + fir + ginkgo}, "infected")
    )
    (rules := tmp_path / "rules.yar").write_text(
        'import "hash"\n'
        + rule("win_elm_auto", elm[0])
        + rule("ELASTIC_Linux_Trojan_Elm_1A2B3C4D", elm[0], elm[1], meta='logic_hash = "0"')
        + rule("ours", fir[0], fir[1], ginkgo[0], meta='family = "Fir"')
        + rule("ginkgo_v2", ginkgo[0])
        + rule("SUSP_Small_ELF", *elm, *ginkgo)
        + "rule broken { condition: undefined_name }\n"
    )
    said = kinsift("train", feed, "--labels", rules, "-o", model := tmp_path / "model").stderr
    assert sizes(model) == {"Fir": 2, "win.elm": 2}
    for part in (f"{ginkgo[0].name} (Fir or ginkgo)", "undefined_name", "SUSP_Small_ELF", "8 unlabelled"):
        assert part in said
    assert [line["family"] for line in records("classify", model, feed)] == [
        *["win.elm"] * 4,
        *["Fir"] * 4,
        *[None] * 4,
    ]
    with pytest.warns(library.KinsiftWarning):
        programs, families = library.labels_by_rules(feed, rules)
    assert library.OpenSetClassifier().fit(programs, families).predict(fir[3:]).tolist() == ["Fir"]


FORGE = {"logic_hash": "0"}


@pytest.mark.parametrize(
    ("name", "meta", "family"),
    [
        ("win_agent_tesla_w0", {}, "win.agent_tesla"),
        ("x", {"malpedia_reference": "https://malpedia.caad.fkie.fraunhofer.de/details/elf.kobalos"}, "elf.kobalos"),
        ("MALPEDIA_Win_Njrat_Auto", FORGE, "win.njrat"),
        ("Windows_Trojan_Emotet_18379a8d", {"threat_name": "Windows.Trojan.Emotet"}, "Emotet"),
        ("Windows_Trojan_Generic_ae824b13", {"threat_name": "Windows.Trojan.Generic"}, None),
        ("ELASTIC_Windows_Trojan_Generic_Eb47E754", FORGE, None),
        ("REVERSINGLABS_Win32_Ransomware_Conti", FORGE, "Conti"),
        ("SIGNATURE_BASE_MAL_Emotet_Jan20_1", FORGE, "Emotet"),
        ("SIGNATURE_BASE_APT_Lazarus_Aug18_Downloader_Tool", FORGE, None),
        ("DITEKSHEN_INDICATOR_EXE_Packed_Themida", FORGE, None),
        ("cobalt_strike_2", {}, "cobalt_strike"),
        ("x", {"malware_family": "Caf\xe9".encode()}, "Caf\xe9"),
        ("kinsift_c_ddd0fcd2", {}, None),
    ],
)
def test_the_family_that_a_rule_stands_for(name, meta, family):
    assert family_of_rule(name, meta) == family
