"""Promise: a ledger or a collection that a release wrote opens, whole, in every later one."""

import json
import shutil
from collections import Counter

import pytest
from released_collection import MODELS, released_model, unseen
from released_models import FOLDER, unpacked
from running import records

import kinsift

pytestmark = pytest.mark.filterwarnings("ignore::kinsift.errors.OutdatedModelWarning")
LEDGERS = FOLDER / "ledger-1"


def test_a_ledger_beside_the_model_gives_its_ids_to_the_collection(tmp_path):
    model = unpacked(FOLDER / "format-1", "program", tmp_path)
    ledger = shutil.copy(LEDGERS / "program.json", tmp_path / "program.clusters.json")
    ids = json.loads(ledger.read_text())["clusters"]
    # Without the samples that gave the ids their names, so that the same ids cannot come about by themselves.
    namesakes = {min(key for key in ids if ids[key] == id) for id in ids.values()}
    files = [line["id"] for line in records("classify", model, *unseen("program")) if line["sha256"] not in namesakes]
    lines = records("discover", model, *files)
    assert [line["cluster"] for line in lines] == [ids[line["sha256"]] for line in lines]
    assert len(lines) == 4
    assert ledger.read_bytes() == (LEDGERS / "program.json").read_bytes()


def test_a_ledger_of_rows_is_taken_over_from_python(tmp_path):
    ledger = shutil.copy(LEDGERS / "table.json", tmp_path)
    ids = set(json.loads((LEDGERS / "table.json").read_text())["clusters"].values())
    (tmp_path / "table.json").write_text((LEDGERS / "table.json").read_text().replace("c-", "c-old"))
    found = released_model("table", tmp_path).discover(unseen("table"), ledger=ledger)
    assert {cluster.id for cluster in found.clusters} == {id.replace("c-", "c-old") for id in ids}


def test_a_file_that_is_no_ledger_is_refused(tmp_path):
    (tmp_path / "mine.json").write_text('{"format": 1, "clusters": {"a": 1}}')
    with pytest.raises(kinsift.SettingError, match="not a ledger"):
        released_model("table", tmp_path).discover(unseen("table"), ledger=tmp_path / "mine.json")


@pytest.mark.parametrize("folder", sorted(FOLDER.glob("collection-*")), ids=lambda folder: folder.name)
@pytest.mark.parametrize("name", MODELS)
def test_a_released_collection_is_searched_grown_enrolled_and_rescanned(folder, name, tmp_path):
    (scratch := tmp_path / "collection").mkdir()
    model, file = released_model(name, tmp_path), unpacked(folder, name, scratch)
    held, last = json.loads((folder / "expected.json").read_text())[name], unseen(name)[-1:]
    status = model.status(collection=file, days=36_500)
    assert {each.cluster: each.size for each in status.growing} == Counter(filter(None, held))
    assert len(status.growing) == 2
    assert model.similar(last, top=1, collection=file)[0].matches[0].cluster == held[-1]
    assert model.discover(last, collection=file).membership == [held[-1]]
    rescan = model.enroll_cluster(held[0], "newcomer", collection=file).rescan(collection=file)
    assert (rescan.judged, rescan.unsuited) == (len(held) + 1, 0)
    assert [each.before.cluster for each in rescan.changed].count(held[0]) == held.count(held[0])
