import zipfile
from pathlib import Path

import numpy as np
import pytest
import yara_x
from running import records
from sklearn.metrics import adjusted_rand_score
from toy_samples import toy

import kinsift as library
from kinsift.analysis.discover import grouping
from kinsift.analysis.discover.ids import succession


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
        clusters(model, *order, "--collection", tmp_path / str(n)) for n, order in enumerate([files, files[::-1]])
    )
    assert forwards == backwards
    for half in (files[::2], files[1::2]):
        collection = tmp_path / half[0].name
        first, later = (clusters(model, *inputs, "--collection", collection) for inputs in (half, files))
        assert first.items() <= later.items()
        assert len(set(later.values())) == 3


def test_one_file_a_day_forms_the_clusters_of_one_run_and_each_family_keeps_its_id(world, model):
    ids = {}
    for day, file in enumerate(sorted(world.glob("unseen/*/*"), key=lambda path: path.name[::-1])):
        (line,) = records("discover", model, file)
        ids.setdefault(file.parent.name, []).append(line["cluster"])
        assert line.get("earlier") == (day // 3 or None)
    assert all(first is None and len(set(later)) == 1 for first, *later in ids.values())
    assert {Path(id).parent.name: cluster for id, cluster in clusters(model, world / "unseen").items()} == {
        family: seen[-1] for family, seen in ids.items()
    }
    assert len({seen[-1] for seen in ids.values()}) == 3
    assert line["rule"]["members_matched"] == 1
    assert line["evidence"][0]["share"] == 1


def test_a_large_cluster_takes_part_with_a_few_members_and_stays_whole(world, model, monkeypatch):
    files = sorted(world.glob("unseen/*/*"))
    first = clusters(model, *(file for file in files if "-3" not in file.name))
    monkeypatch.setattr(grouping, "_budget", lambda model: grouping._Budget(1, 1, 1))
    assert first.items() < (later := clusters(model, *files)).items()
    assert adjusted_rand_score([file.parent.name for file in files], list(later.values())) == 1


@pytest.mark.parametrize(
    ("labels", "previous", "partial", "ids", "mergers"),
    [
        ([0, 0, 1, 1, 1], "aaaaa", {}, {1: "a"}, {}),  # a split: the larger part keeps the id
        ([0, 0, 0, 0, 0], "aabbb", {}, {0: "b"}, {"a": "b"}),
        ([0, 0, 0, 0, 0], "aabbb", {"a": 900}, {0: "a"}, {"b": "a"}),
        ([0, 0, 1, 1, 1], "a-aaa", {"a": 900}, {0: "a", 1: "a"}, {}),  # a part of a large cluster is still that one
        ([0, 0, 0, 1, 1], "bbaaa", {"a": 900}, {0: "b", 1: "a"}, {}),  # and one stray member merges nothing
        ([-1, -1], "aa", {}, {}, {}),
    ],
)
def test_which_ids_last(labels, previous, partial, ids, mergers):
    outcome = succession(labels, [None if id == "-" else id for id in previous], partial)
    assert (outcome.ids, outcome.mergers) == (ids, mergers)


@pytest.mark.parametrize(("count", "spread"), [(300, 0.01), (300, 0.25), (2, 0.1), (7, 0.1)])
def test_one_tight_family_alone_is_one_cluster(count, spread):
    data, rng = toy("table"), np.random.default_rng(0)
    rows = 2 * (np.arange(24) // 3 == 5) + rng.normal(0, spread, (count, 24))
    found = library.OpenSetClassifier().fit(data.x, data.y).discover(rows)
    assert [cluster.size for cluster in found.clusters] == [count]


def test_a_few_unrelated_rows_are_no_cluster():
    data = toy("table")
    rows = 2.0 * (np.arange(24) // 3 == np.arange(4, 8)[:, None])
    found = library.OpenSetClassifier().fit(data.x, data.y).discover(rows)
    assert ({verdict.verdict for verdict in found.verdicts}, found.clusters) == ({"unknown"}, [])


def test_rules_match_their_cluster_only_even_from_an_archive(world, model, tmp_path):
    with zipfile.ZipFile(tmp_path / "pile.zip", "w") as archive:
        for path in world.glob("unseen/*/*"):
            archive.write(path, path.name)
    lines = records("discover", model, tmp_path / "pile.zip", "--rules", tmp_path / "r.yar", "--known", world / "new")
    checks = [
        {key: value for key, value in line["rule"].items() if key not in ("text", "notes")}
        for line in lines
        if line["representative"]
    ]
    assert (
        checks
        == [{"members_matched": 4, "members_scanned": 4, "known_matched": 0, "known_scanned": 20, "cluster_size": 4}]
        * 3
    )
    rules = yara_x.compile((tmp_path / "r.yar").read_text())
    hits = {
        (p.parent.name, r.identifier) for p in world.glob("*/*/*") for r in rules.scan(p.read_bytes()).matching_rules
    }
    assert sorted(family for family, _ in hits) == ["elm", "fir", "ginkgo"]


@pytest.mark.parametrize("kind", ["table", "sequence"])
def test_other_inputs_are_grouped_too(kind):
    data = toy(kind)
    found = library.OpenSetClassifier().fit(data.x, data.y).discover(data.test)
    unseen = [str(cluster) for cluster, new in zip(found.membership, data.is_unseen, strict=True) if new]
    assert adjusted_rand_score(data.test_y[data.is_unseen], unseen) == 1
    assert all(cluster.representative in cluster.members for cluster in found.clusters)
    assert kind != "table" or {"x12 is high", "x15 is high"} < {t.text for c in found.clusters for t in c.evidence}


def test_an_ocn_pcn_model_can_group_by_its_pairwise_network(world):
    data = toy("table")
    model = library.OpenSetClassifier("ocn-pcn", options={"steps": 150}).fit(data.x, data.y, unlabelled=data.unlabelled)
    found = model.discover(data.test[data.is_unseen], clustering="pcn")
    assert found.clusters
    assert len(set(found.membership[:10]) - {None}) <= 2
    with pytest.raises(ValueError, match="ocn-pcn"):
        library.load(world / "model").discover(world / "new", clustering="pcn")
