import json
import zipfile
from pathlib import Path

import pytest
import yara_x
from running import kinsift, records
from sklearn.metrics import adjusted_rand_score
from toy_samples import toy

import kinsift as library
from kinsift.analysis.discover.ledger import name_clusters
from kinsift.analysis.discover.rules import draft_rules
from kinsift.analysis.discover.traits import Trait


def clusters(model, *inputs):
    return {line["id"]: line["cluster"] for line in records("discover", model, *inputs)}


def test_unseen_families_become_clusters_and_known_samples_stay_out(world, model):
    found = clusters(model, world / "new", world / "unseen")
    truth = [Path(id).parent.name for id in found]
    assert list(found.values())[:4] == [None] * 4
    assert adjusted_rand_score(truth[4:], list(found.values())[4:]) == 1


def test_ids_do_not_depend_on_order_and_survive_more_files(world, model, tmp_path):
    files = sorted(world.glob("unseen/*/*"))
    forwards, backwards = (
        clusters(model, *order, "--ledger", tmp_path / str(n)) for n, order in enumerate([files, files[::-1]])
    )
    assert forwards == backwards
    for half in (files[::2], files[1::2]):
        ledger = tmp_path / half[0].name
        first, later = (clusters(model, *inputs, "--ledger", ledger) for inputs in (half, files))
        assert first.items() <= later.items()
        assert len(set(later.values())) == 3


def test_an_id_goes_to_the_larger_part_of_a_split_and_is_never_reused():
    ledger = {}
    (whole,) = name_clusters([list("abcde")], ledger)
    small, large = name_clusters([list("ab"), list("cde")], ledger)
    assert large == whole != small


def test_rules_match_their_cluster_only_even_from_an_archive(world, model, tmp_path):
    with zipfile.ZipFile(tmp_path / "pile.zip", "w") as archive:
        for path in world.glob("unseen/*/*"):
            archive.write(path, path.name)
    lines = records("discover", model, tmp_path / "pile.zip", "--rules", tmp_path / "r.yar", "--known", world / "new")
    checks = [
        {key: value for key, value in line["rule"].items() if key != "text"} for line in lines if line["representative"]
    ]
    assert checks == [{"members_matched": 4, "members_scanned": 4, "known_matched": 0, "known_scanned": 20}] * 3
    rules = yara_x.compile((tmp_path / "r.yar").read_text())
    hits = {
        (p.parent.name, r.identifier) for p in world.glob("*/*/*") for r in rules.scan(p.read_bytes()).matching_rules
    }
    assert sorted(family for family, _ in hits) == ["elm", "fir", "ginkgo"]


def test_a_rule_holds_awkward_strings_as_text_and_drops_what_known_samples_have():
    texts = ['say "hi" }\n', "back\\slash", "in a known file"]
    traits = [*(Trait("string", text, 1) for text in texts), Trait("constant", "0x67452301", 1)]
    member = " ".join(texts).encode("utf-16-le") + b"\x01\x23\x45\x67"
    (rule,) = draft_rules({"c-1": traits}, lambda: [("c-1", member), (None, b"in a known file")]).values()
    assert (rule.members_matched, rule.known_matched, rule.text.count("$p")) == (1, 0, 3)
    assert "known file" not in rule.text


@pytest.mark.parametrize("kind", ["table", "sequence"])
def test_other_inputs_are_grouped_too(kind):
    data = toy(kind)
    found = library.OpenSetClassifier().fit(data.x, data.y).discover(data.test)
    unseen = [str(cluster) for cluster, new in zip(found.membership, data.is_unseen, strict=True) if new]
    assert adjusted_rand_score(data.test_y[data.is_unseen], unseen) == 1
    assert all(cluster.representative in cluster.members for cluster in found.clusters)
    assert kind != "table" or {"x12 is high", "x15 is high"} < {t.text for c in found.clusters for t in c.evidence}


def export(world, model, format):
    inputs = world / "new", world / "unseen", world / "new", world / "absent"
    return kinsift("discover", model, *inputs, "--format", format).stdout


def test_misp_accepts_the_event(world, model):
    pymisp = pytest.importorskip("pymisp", reason="PyMISP validates the export")
    event = pymisp.MISPEvent(strict_validation=True)
    event.load(text := export(world, model, "misp"))
    schema = json.loads((Path(pymisp.__file__).parent / "data" / "schema-lax.json").read_bytes())
    pytest.importorskip("jsonschema").validate(json.loads(text), schema)
    assert sorted(each.type for each in event.attributes) == ["sha256"] * 16 + ["text"] + ["yara"] * 3
    assert 'kinsift:family="alder"' in [tag.name for tag in event.attributes[0].tags]
    assert json.loads(export(world, model, "misp"))["Event"]["uuid"] == event.uuid


def test_stix_accepts_the_bundle(world, model):
    stix2 = pytest.importorskip("stix2", reason="python-stix2 validates the export")
    objects = stix2.parse(export(world, model, "stix"), allow_custom=False).objects
    analyses = [each for each in objects if each.type == "malware-analysis"]
    assert [each.get("result_name") for each in analyses[:5]] == ["alder", "birch", "cedar", "dogwood", None]
    assert {each.result for each in analyses} == {"unknown"}
    assert objects[0].id == stix2.File(hashes=objects[0].hashes).id == analyses[0].sample_ref
    assert [len(each.object_refs) for each in objects if each.type == "grouping"] == [4, 4, 4]
    assert stix2.parse(json.dumps(library.stix_bundle(library.load(model).classify(world / "new")))).objects


def test_an_ocn_pcn_model_can_group_by_its_pairwise_network(world):
    data = toy("table")
    model = library.OpenSetClassifier("ocn-pcn", options={"steps": 150}).fit(data.x, data.y, unlabelled=data.unlabelled)
    found = model.discover(data.test[data.is_unseen], clustering="pcn")
    assert found.clusters
    assert len(set(found.membership[:10]) - {None}) <= 2
    with pytest.raises(ValueError, match="ocn-pcn"):
        library.load(world / "model").discover(world / "new", clustering="pcn")
