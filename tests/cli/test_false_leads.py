"""What kinsift says beside a verdict points somewhere real, or is left out."""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from compiled import program
from running import kinsift, records
from wrapped_files import mail

import kinsift as library
from kinsift.analysis.collection.collection import Collection
from kinsift.analysis.collection.database import Database
from kinsift.analysis.discover.discovery import remember_judged
from kinsift.analysis.status import status
from kinsift.model.verdicts import judge
from kinsift.samples import Batch


def test_a_program_that_shares_nothing_has_no_nearest_family(world, tmp_path):
    model, unseen = tmp_path / "model", world / "unseen"
    kinsift("train", world / "train", "-o", model, "--views", "imports")
    stranger = tmp_path / "strangers"
    stranger.mkdir()
    for release in range(2):
        (stranger / str(release)).write_bytes(program("hazel", release).read_bytes())
    lines = records("classify", model, stranger, unseen, world / "new")
    assert {line["score"] == 1 for line in lines} == {True, False}
    assert [line["nearest"] is None for line in lines] == [line["score"] == 1 for line in lines]
    assert all(line["confidence"] is None for line in lines if line["nearest"] is None)


def test_no_output_speaks_of_a_missing_nearest_family(world, model, monkeypatch):
    monkeypatch.setattr("kinsift.model.model.Model.shares_nothing", lambda _, novelty: novelty > 0.5)
    elm = world / "unseen" / "elm"
    for command, *options in [("discover",), ("explain",), *(("classify", "--format", f) for f in ("misp", "stix"))]:
        printed = kinsift(command, model, elm, *options).stdout
        assert "None" not in printed
        assert "nearest to" not in printed
    assert [cluster.nearest for cluster in library.load(model).discover(elm).clusters] == [None]


def test_a_mail_is_predicted_by_its_known_program_and_learned_as_its_largest(world, tmp_path):
    known, stranger = program("alder", 3, "pe32").read_bytes(), program("elm", 0).read_bytes() + bytes(20_000)
    (tmp_path / "both").write_bytes(mail({"stranger": stranger, "known.exe": known}))
    (tmp_path / "neither").write_bytes(mail({"stranger": stranger, "other": program("fir", 0).read_bytes()}))
    model, mails = library.load(world / "model"), [tmp_path / "both", tmp_path / "neither"]
    assert model.predict(mails).tolist() == ["alder", "unknown"]
    assert [verdict.id.rpartition("!")[2] for verdict in model.classify(mails)] == ["known.exe", "stranger"]
    assert model.enroll(mails[:1], "elm").predict([program("elm", 1)]).tolist() == ["elm"]


@pytest.mark.parametrize("arrived_known", [1, 2])
def test_a_member_that_arrived_known_holds_the_strings_that_it_holds(arrived_known, world, model, tmp_path):
    elms = sorted((world / "unseen" / "elm").iterdir())[:3]
    (expected,) = library.load(model).discover(elms).clusters
    kinsift("enroll", model, elms[0], "--family", "elm", "-o", tmp_path / "mistaken")
    kinsift("classify", tmp_path / "mistaken", *elms[:arrived_known], "--collection", file := tmp_path / "c.db")
    kinsift("rescan", model, "--collection", file)
    for batch in (elms[arrived_known:], elms):
        (cluster,) = library.load(model).discover(batch, collection=file).clusters
        assert cluster.size == 3
        assert [(each.text, each.share) for each in cluster.evidence[:5]] == [
            (each.text, 1) for each in expected.evidence[:5]
        ]


def test_a_rule_says_how_much_of_its_cluster_it_was_tested_on(world, model):
    *earlier, last = sorted((world / "unseen" / "elm").iterdir())
    assert "matches 3 of 3 members" in kinsift("discover", model, *earlier).stdout
    assert "was tested on 1 of the 4 members and matches 1," in kinsift("discover", model, last).stdout


class Misp:
    """Tags as MISP's source treats them: `captureAttribute` for a new event, `handleAttributeTag` for an update."""

    def __init__(self):
        self.events = {}

    def take(self, *command):
        event = json.loads(kinsift(*command, "--format", "misp").stdout)["Event"]
        is_update, attributes = event["uuid"] in self.events, self.events.setdefault(event["uuid"], {})
        for attribute in event["Attribute"]:
            if attribute["type"] == "sha256":
                tags = attributes.setdefault(attribute["uuid"], set())
                for tag in attribute["Tag"]:
                    (tags.discard if is_update and tag.get("deleted") else tags.add)(tag["name"].replace('"', ""))

    def tags(self):
        return [sorted(tags) for event in self.events.values() for tags in event.values()]


def test_misp_ends_with_one_verdict_for_each_sample(world, model):
    misp, elm, fir = Misp(), world / "unseen" / "elm", world / "unseen" / "fir"
    misp.take("discover", model, elm, fir)
    unknown = misp.tags()[4:]
    kinsift("enroll", model, elm, "--family", "elm")
    misp.take("rescan", model)
    assert misp.tags() == [["kinsift:family=elm", "kinsift:verdict=known"]] * 4 + unknown

    kinsift("rename", model, "elm", "ulmus")
    misp.take("classify", model, elm, fir, "--collection", f"{model}.collection.db")
    misp.take("discover", model, elm)
    named = [["kinsift:family=ulmus", "kinsift:verdict=known"]] * 4
    assert misp.tags() == named + unknown + named


def test_a_folder_that_is_sorted_by_family_is_no_surge(world):
    model = library.load(world / "model")
    known, stranger = (next(library.extract(program(family, 2))) for family in ("alder", "elm"))

    def arrive(collection, days_ago, *programs):
        origins = [replace(origin, id=f"{days_ago} {number}") for number, (origin, _) in enumerate(programs)]
        (judged,) = judge(model.model_, [Batch("program", origins, [each for _, each in programs])])
        remember_judged(collection, judged, datetime.now(UTC) - timedelta(days_ago))

    at_once, in_turn = (Collection(model.model_, Database()) for _ in range(2))
    arrive(at_once, 0, *[known] * 16, *[stranger] * 16)
    arrive(in_turn, 1, *[known] * 16)
    arrive(in_turn, 0, *[stranger] * 16)
    surges = [[each for each in status(held).warnings if each.warning == "surge"] for held in (at_once, in_turn)]
    assert list(map(len, surges)) == [0, 1]
