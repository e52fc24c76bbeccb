import copy
import shutil
import subprocess
import time

import numpy as np
import pytest
from compiled import FAMILIES
from running import COMMAND, kinsift, records
from sklearn.datasets import make_blobs
from toy_samples import KINDS, take, toy

import kinsift as library
from kinsift.errors import ModelError


def oldest(world, family):
    return world / "unseen" / family / f"{family}-0.elf64"


def enroll(model, world, family, *options):
    return kinsift("enroll", model, oldest(world, family), "--family", family, *options).stderr


def sizes(model):
    return records("info", model)[0]["families"]


def test_one_sample_teaches_a_family_and_the_old_ones_stay(world, model):
    enroll(model, world, "elm")
    lines = records("classify", model, world / "new", world / "unseen")
    assert [line["family"] for line in lines] == [*FAMILIES[:4], *["elm"] * 4, *[None] * 8]


def test_neither_order_nor_repetition_changes_a_byte(world, model):
    other = shutil.copy(model, model.with_name("other"))
    for path, families in ((model, ["elm", "fir"]), (other, ["fir", "elm", "fir"])):
        said = [enroll(path, world, family) for family in families]
    assert "Nothing changes" in said[-1]
    assert model.read_bytes() == other.read_bytes()


def test_a_dry_run_and_another_output_leave_the_model_alone(world, model):
    before = model.read_bytes()
    assert "elm: 0 -> 1 samples" in enroll(model, world, "elm", "--dry-run")
    enroll(model, world, "elm", "-o", model.with_name("new"))
    assert model.read_bytes() == before
    assert sizes(model.with_name("new"))["elm"] == 1


def test_names_are_matched_in_any_case_and_checked(world, model):
    kinsift("enroll", model, world / "new" / "alder", "--family", "ALDER")
    assert sizes(model)["alder"] == 5
    assert "may be its alias" in kinsift("enroll", model, world / "new" / "birch", "--family", "betula").stderr
    with pytest.raises(ModelError, match="cannot name a family"):
        kinsift("enroll", model, oldest(world, "elm"), "--family", "Unknown")


def test_a_sample_changes_family_only_when_asked(world, model):
    sample = world / "train" / "alder" / "alder-0.pe32"
    with pytest.raises(ModelError, match="already a sample of alder"):
        kinsift("enroll", model, sample, "--family", "birch")
    kinsift("enroll", model, sample, "--family", "birch", "--move")
    assert (sizes(model)["alder"], sizes(model)["birch"]) == (3, 5)


def test_removing_undoes_enrolling(world, model):
    before = model.read_bytes()
    enroll(model, world, "elm")
    kinsift("remove", model, "elm")
    assert model.read_bytes() == before
    with pytest.raises(ModelError, match="at least one family"):
        kinsift("remove", model, *FAMILIES[:4])


def test_renaming_changes_no_score_and_merging_joins(world, model):
    before = records("classify", model, world / "new")
    kinsift("rename", model, "alder", "zelkova")
    kinsift("rename", model, "cedar", "ash")
    after = records("classify", model, world / "new")
    assert [line["score"] for line in after] == [line["score"] for line in before]
    assert [line["family"] for line in after] == ["zelkova", "birch", "ash", "dogwood"]
    with pytest.raises(ModelError, match="merge"):
        kinsift("rename", model, "ash", "birch")
    kinsift("merge", model, "ash", "--into", "birch")
    assert [line["family"] for line in records("classify", model, world / "new")] == [
        "zelkova",
        "birch",
        "birch",
        "dogwood",
    ]


def start(model, world, family):
    return subprocess.Popen(
        [*COMMAND, "enroll", model, oldest(world, family), "--family", family], stderr=subprocess.DEVNULL
    )


def test_writers_at_once_lose_no_enrolment(world, model):
    assert [writer.wait() for writer in [start(model, world, family) for family in FAMILIES[4:7]]] == [0, 0, 0]
    assert list(sizes(model)) == list(FAMILIES[:7])


def test_a_kill_leaves_a_whole_model_and_no_stale_lock(world, model):
    for delay in (0, 0.02, 0.05, 0.1):
        lock = model.with_name(".model.lock")
        lock.unlink(missing_ok=True)
        with start(model, world, "elm") as writer:
            while writer.poll() is None and not lock.exists():
                time.sleep(0.002)
            time.sleep(delay)
            writer.kill()
        assert list(sizes(model)) in (list(FAMILIES[:4]), list(FAMILIES[:5]))
    enroll(model, world, "elm")
    assert sizes(model)["elm"] == 1


@pytest.mark.parametrize("kind", KINDS)
def test_any_kind_of_input_is_enrolled_after_saving(kind, tmp_path):
    data = toy(kind)
    library.OpenSetClassifier(options={"steps": 60} if kind == "image" else None).fit(data.x, data.y).save(
        tmp_path / "m"
    )
    model, rows = library.load(tmp_path / "m"), np.flatnonzero(data.test_y == "class4")
    grown = copy.copy(model).enroll(take(data.test, rows[:5]), "class4")
    assert "class4" not in model.classes_
    assert np.mean(grown.predict_nearest(take(data.test, rows[5:])) == "class4") >= 0.8
    assert copy.copy(grown).enroll(take(data.test, rows[:5]), "class4").model_ is grown.model_


def test_the_audit_finds_a_wrong_label_and_an_alias(world, tmp_path):
    assert records("audit", world / "model") == []
    folder = shutil.copytree(world / "train", tmp_path / "train")
    shutil.copy(world / "new" / "alder" / "alder-3.pe64", folder / "birch")
    (folder / "cornus").mkdir()
    for path in folder.glob("dogwood/*.pe32"):
        path.rename(folder / "cornus" / path.name)
    kinsift("train", folder, "-o", tmp_path / "m")
    found = [(line["finding"], line["family"], line["looks_like"]) for line in records("audit", tmp_path / "m")]
    assert found == [("alias", "cornus", "dogwood"), ("mislabelled", "birch", "alder")]


@pytest.mark.parametrize("families", [2, 5])
def test_the_audit_of_a_table_finds_only_the_planted_alias(families):
    x, y = make_blobs(30 * families, 10, centers=families, cluster_std=4, random_state=2)
    assert _aliases(library.OpenSetClassifier().fit(x, y)) == []
    y[np.flatnonzero(y == 0)[::2]] = 9
    assert _aliases(library.OpenSetClassifier().fit(x, y).rename(0, 7)) == [(7, 9)]


def _aliases(model):
    return [(each.family, each.looks_like) for each in model.audit() if each.finding == "alias"]


def test_an_odn_model_enrols_from_either_start():
    data, scores = toy("table"), []
    model = library.OpenSetClassifier("odn", options={"steps": 100}).fit(data.x, data.y, background=data.background)
    for start in ("odn", "plain"):
        grown = copy.copy(model).enroll(data.test[40:45], "class4", initialisation=start)
        assert set(grown.predict_nearest(data.test[45:50])) == {"class4"}
        scores.append(grown.novelty_score(data.test))
    assert not np.array_equal(*scores)
