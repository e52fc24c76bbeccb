import json
from pathlib import Path

import pytest
from running import kinsift

import kinsift as library


def export(world, model, format):
    inputs = world / "new", world / "unseen", world / "new", world / "absent"
    return kinsift("discover", model, *inputs, "--format", format).stdout


def nested():
    """A zip holds an installer and a program. The installer holds another zip, with the same program and a second."""

    def line(id, digit, verdict="unknown", parent=None):
        return library.Verdict(id, digit * 64, verdict, parent=parent, submitted_sha256="0" * 64)

    return [
        line("a.zip!setup.exe", "1", "container", "a.zip"),
        line("a.zip!setup.exe!data.zip!x.exe", "2", parent="a.zip!setup.exe!data.zip"),
        line("a.zip!setup.exe!data.zip!y.exe", "3", parent="a.zip!setup.exe!data.zip"),
        line("a.zip!x.exe", "2", parent="a.zip"),
    ]


HOLDINGS = {"0": ["1", "2"], "1": ["2", "3"]}


def accepted_by_misp(text):
    pymisp = pytest.importorskip("pymisp", reason="PyMISP validates the export")
    event = pymisp.MISPEvent(strict_validation=True)
    event.load(text)
    schema = json.loads((Path(pymisp.__file__).parent / "data" / "schema-lax.json").read_bytes())
    pytest.importorskip("jsonschema").validate(json.loads(text), schema)
    return event


def test_misp_accepts_the_event(world, model):
    event = accepted_by_misp(export(world, model, "misp"))
    assert sorted(each.type for each in event.attributes) == ["sha256"] * 16 + ["text"] + ["yara"] * 3
    assert 'kinsift:family="alder"' in [tag.name for tag in event.attributes[0].tags]
    assert json.loads(export(world, model, "misp"))["Event"]["uuid"] == event.uuid


def test_misp_keeps_the_submitted_file_and_what_holds_what():
    event = accepted_by_misp(json.dumps(library.misp_event(nested())))
    digits = {each.uuid: each.value[0] for each in event.attributes}
    held = {
        holder.attributes[0].value[0]: [digits[each.referenced_uuid] for each in holder.references]
        for holder in event.objects
    }
    assert held == HOLDINGS


def test_stix_accepts_the_bundle(world, model):
    stix2 = pytest.importorskip("stix2", reason="python-stix2 validates the export")
    objects = stix2.parse(export(world, model, "stix"), allow_custom=False).objects
    analyses = [each for each in objects if each.type == "malware-analysis"]
    assert [each.result_name.split()[0] for each in analyses[:5]] == ["alder", "birch", "cedar", "dogwood", "unknown"]
    assert analyses[0].labels == ["known", "alder"]
    assert len({each.result_name for each in analyses}) == len(analyses) == 17
    assert {each.result for each in analyses} == {"unknown"}
    assert objects[0].id == stix2.File(hashes=objects[0].hashes).id == analyses[0].sample_ref
    assert [len(each.object_refs) for each in objects if each.type == "grouping"] == [4, 4, 4]


def test_stix_keeps_the_submitted_file_and_what_holds_what():
    stix2 = pytest.importorskip("stix2", reason="python-stix2 validates the export")
    objects = stix2.parse(json.dumps(library.stix_bundle(nested())), allow_custom=False).objects
    digits = {each.id: each.hashes["SHA-256"][0] for each in objects if each.type == "file"}
    held = {digits[each.id]: [digits[id] for id in each.contains_refs] for each in objects if "contains_refs" in each}
    assert held == HOLDINGS
