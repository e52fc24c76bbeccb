"""Every command that writes meets later work, and keeps it or refuses."""

import copy
import hashlib
import json
import os
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest
import typer
from input_files import zipped
from released_models import FOLDER, unpacked
from running import kinsift, process, records
from toy_samples import toy
from wrapped_files import mail

import kinsift as library
from kinsift import KinsiftError, ModelError, SettingError
from kinsift.cli.main import app
from kinsift.model import enroll as edits
from kinsift.model import train as training

# The service's own tests cover `serve` and `karton`, and `demo` calls `train` and `report`. `reproduce` resumes a
# folder of its own.
ELSEWHERE = {"serve", "karton", "demo", "reproduce"}
ONLY_READ = {"audit", "extract", "functions", "info", "methods", "nodes", "similar", "status"}


def sizes(model):
    return records("info", model)[0]["families"]


def sha256(data):
    return hashlib.sha256(data if isinstance(data, bytes) else data.read_bytes()).hexdigest()


def table_file(path, x, y):
    header = ",".join([*(f"f{at}" for at in range(x.shape[1])), "family"])
    path.write_text("\n".join([header, *(",".join([*map(str, row), name]) for row, name in zip(x, y, strict=True))]))
    return path


@pytest.fixture(scope="module")
def worked_on(world, tmp_path_factory):
    """A folder with a model that was enrolled into, its collection, and draft rules that were edited."""
    folder = tmp_path_factory.mktemp("worked-on")
    model = Path(shutil.copy(world / "model", folder))
    kinsift("enroll", model, world / "unseen" / "elm", "--family", "elm")
    kinsift("discover", model, world / "unseen" / "fir", "--rules", rules := folder / "rules.yar")
    rules.write_text(rules.read_text().replace("filesize <", "filesize > 9 and filesize <"))
    table_file(folder / "table.csv", toy("table").x, toy("table").y)
    return folder


def writers(world, table):
    """Each command with a place for the file that it writes."""
    model, new, ginkgo = world / "model", world / "new" / "alder", world / "unseen" / "ginkgo"
    return {
        "train": [("train", world / "train", "-o", ...), ("train", table, "-o", ...)],
        "new": [("new", ...)],
        "export": [("export", model, "--family", "alder", "-o", ...)],
        "watch": [("watch", model, new, "--once", "--settle", "0", "--collection", ...)],
        "tune": [("tune", table, "-o", world / "unused", "--budget", "0.01", "--state", ...)],
        "enroll": [("enroll", model, ginkgo, "--family", "ginkgo", "-o", ...), ("enroll", ..., new, "--family", "x")],
        "remove": [("remove", model, "alder", "-o", ...), ("remove", ..., "alder")],
        "rename": [("rename", model, "alder", "ash", "-o", ...), ("rename", ..., "alder", "ash")],
        "merge": [("merge", model, "alder", "birch", "--into", "ash", "-o", ...)],
        "upgrade": [("upgrade", model, "-o", ...), ("upgrade", ...)],
        "classify": [("classify", model, new, "--collection", ...)],
        "discover": [("discover", model, new, "--collection", table.with_name("c.db"), "--rules", ...)],
        "report": [("report", model, new, "--collection", table.with_name("c.db"), "-o", ...)],
        "family": [("family", model, "alder", "--rules", ...), ("family", model, "alder", "-o", ...)],
        "diff": [("diff", *[world / "unseen" / "fir" / "fir-0.elf64"] * 2, "--page", ...)],
        "rescan": [("rescan", model, "--collection", ...)],
        "forget": [("forget", model, "--older-than", "1", "--collection", ...)],
        "evaluate": [("evaluate", table, "--scores", ...)],
        "explain": [("explain", model, new, "--pictures", ...)],
    }


def test_every_command_is_tried():
    assert set(typer.main.get_command(app).commands) <= {*writers(Path(), Path("t")), *ONLY_READ, *ELSEWHERE}


@pytest.mark.parametrize("name", writers(Path(), Path("t")))
def test_no_command_loses_later_work(name, world, worked_on, tmp_path):
    folder = shutil.copytree(worked_on, tmp_path / "work")
    model, collection, rules = (folder / each for each in ("model", "model.collection.db", "rules.yar"))
    for command in writers(world, folder / "table.csv")[name]:
        for target in (model, collection, rules):
            with suppress(KinsiftError):
                kinsift(*(target if word is ... else word for word in command))
    assert sizes(model)["elm"] == 4
    assert len(records("similar", model, sha256(world / "unseen" / "fir" / "fir-0.elf64"), "--top", "3")) == 3
    assert rules.read_bytes() == (worked_on / "rules.yar").read_bytes()


def test_training_again_keeps_every_kind_of_edit(world, model):
    train = world / "train"
    kinsift("enroll", model, world / "unseen" / "elm", "--family", "ulmus")
    kinsift("enroll", model, train / "alder" / "alder-0.pe32", "--family", "ulmus", "--move")
    kinsift("enroll", model, "--goodware", world / "unseen" / "fir")
    kinsift("rename", model, "ulmus", "elm")
    kinsift("merge", model, "birch", "--into", "cedar")
    kinsift("rename", model, "cedar", "ash")
    kinsift("remove", model, "dogwood")
    kinsift("remove", model, "--sample", sha256(train / "alder" / "alder-1.pe32"))
    for _ in range(2):
        said = kinsift("train", train, "-o", model).stderr
        assert "5 samples enrolled into elm; the renaming of birch to ash, cedar to ash; the removal of dogwood" in said
        (info,) = records("info", model)
        assert (info["families"], info["background_samples"]) == ({"alder": 2, "ash": 8, "elm": 5}, 4)
    lines = records("classify", model, world / "new" / "cedar", world / "new" / "dogwood", world / "unseen" / "elm")
    assert [line["family"] for line in lines] == ["ash", None, *["elm"] * 4]
    kinsift("train", train, "-o", model, "--replace")
    assert model.read_bytes() == (world / "model").read_bytes()


def test_training_again_follows_the_training_folder(world, model, tmp_path):
    train = shutil.copytree(world / "train", tmp_path / "train")
    kinsift("rename", model, "alder", "ash")
    kinsift("rename", model, "birch", "beech")
    shutil.copy(world / "new" / "birch" / "birch-3.pe64", train / "birch")
    shutil.rmtree(train / "cedar")
    (train / "alder").rename(train / "ash")
    shutil.copytree(world / "unseen" / "fir", train / "alder")
    kinsift("train", train, "-o", model)
    assert sizes(model) == {"alder": 4, "ash": 4, "beech": 5, "dogwood": 4}


def test_what_is_enrolled_during_the_training_is_kept(world, model, monkeypatch):
    def train(*arguments, **options):
        library.load(model).enroll(world / "unseen" / "elm", "elm").save(model)
        return plain(*arguments, **options)

    plain = training.train
    monkeypatch.setattr(training, "train", train)
    kinsift("train", world / "train", "-o", model)
    assert sizes(model)["elm"] == 4


def test_rows_that_other_features_cannot_hold_are_refused_before_the_training(tmp_path, monkeypatch):
    data, model = toy("table"), tmp_path / "model"
    table = table_file(tmp_path / "a.csv", data.x, data.y)
    kinsift("train", table, "-o", model)
    kinsift("enroll", model, table_file(tmp_path / "new.csv", data.test[-10:], data.test_y[-10:]), "--family", "new")
    kinsift("train", table, "-o", model)
    assert sizes(model)["new"] == 10
    monkeypatch.setattr(training, "train", None)
    with pytest.raises(ModelError, match="--replace"):
        kinsift("train", table_file(tmp_path / "b.csv", data.x[::2] * 3, data.y[::2]), "-o", model)


@pytest.mark.filterwarnings("ignore::kinsift.OutdatedModelWarning")
def test_a_model_without_a_record_of_its_edits_is_not_taken_for_unedited(world, tmp_path):
    old = unpacked(FOLDER / "format-2", "program", tmp_path)
    library.load(old).rename(library.load(old).classes_[0], "x").save(old)
    before = old.read_bytes()
    with pytest.raises(ModelError, match="earlier kinsift"):
        kinsift("train", world / "unseen", "-o", old)
    assert old.read_bytes() == before


def test_an_earlier_output_is_replaced_until_it_is_edited(world, model, tmp_path):
    out = tmp_path / "out"
    for family in ("elm", "fir"):
        kinsift("enroll", model, world / "unseen" / family, "--family", family, "-o", out)
    assert "elm" not in sizes(out)
    kinsift("rename", out, "alder", "ash")
    with pytest.raises(ModelError, match="--replace"):
        kinsift("remove", model, "birch", "-o", out)
    kinsift("remove", model, "birch", "-o", out, "--replace")
    assert set(sizes(out)) == {"alder", "cedar", "dogwood"}


def test_a_model_that_is_moved_into_place_during_an_edit_stays(model, worked_on, monkeypatch):
    def rename(*arguments):
        Path(shutil.copy(worked_on / "model", model.with_name("next"))).replace(model)
        return plain(*arguments)

    plain = edits.rename
    monkeypatch.setattr(edits, "rename", rename)
    with pytest.raises(ModelError, match="has changed"):
        kinsift("rename", model, "alder", "ash")
    assert "elm" in sizes(model)


def test_save_refuses_to_drop_what_another_has_enrolled(world, model, tmp_path):
    ours = library.load(model).rename("alder", "ash")
    ours.save(model)
    ours.rename("ash", "aspen").save(model)
    kinsift("enroll", model, world / "unseen" / "elm", "--family", "elm")
    fitted = library.OpenSetClassifier().fit(np.eye(4), list("aabb"))
    for other in (ours, copy.copy(ours), fitted):
        with pytest.raises(ModelError, match=r"has changed|enrolments"):
            other.save(model)
    assert {"aspen", "elm"} <= set(sizes(model))

    with pytest.warns(library.KinsiftWarning, match="model.replaced-1"):
        library.load(world / "model").save(model)
    assert ("elm" in sizes(model), "elm" in sizes(tmp_path / "model.replaced-1")) == (False, True)
    ours.save(model, replace=True)
    library.load(model).remove("aspen").save(model)
    assert set(sizes(model)) == {"birch", "cedar", "dogwood"}


def test_drafts_are_replaced_until_they_are_edited(world, model, tmp_path):
    rules, discover = tmp_path / "rules.yar", ("discover", model, world / "unseen" / "elm", "--rules")
    kinsift("discover", model, world / "unseen" / "fir", "--rules", rules)
    first = rules.read_text()
    kinsift(*discover, rules)
    drafts = rules.read_text()
    assert drafts != first
    for edited in (drafts + "rule mine { condition: true }\n", drafts.replace("ascii wide", "ascii", 1)):
        rules.write_text(edited)
        with pytest.raises(SettingError, match="has been edited"):
            kinsift(*discover, rules)
        assert rules.read_text() == edited


def test_drafts_of_an_earlier_release_are_set_aside(world, model, tmp_path):
    (rules := tmp_path / "rules.yar").write_text(
        old := "// matches 2 of 2 members, and matches 0 of 9 known samples\nrule kinsift_c_1\n{\n    meta:\n"
        '        description = "Draft by kinsift. Test it on goodware before use."\n    strings:\n'
        '        $p0 = "some text" ascii wide\n    condition:\n        1 of them\n}\n'
    )
    kinsift("discover", model, world / "new", "--rules", rules)
    assert (rules.read_text(), (tmp_path / "rules.yar.replaced-1").read_text()) == ("", old)


@pytest.mark.parametrize(("command", "option"), [("report", "-o"), ("discover", "--rules")])
def test_an_output_is_never_the_collection_of_the_same_run(command, option, world, model, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "x")
    for output, others in [
        ("x", ("--collection", tmp_path / "x")),
        ("link", ("--collection", tmp_path / "x")),
        ("model.collection.db", ()),
    ]:
        with pytest.raises(SettingError, match="is an input"):
            kinsift(command, model, world / "new", option, tmp_path / output, *others)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it needs a device that is always full")
def test_changes_that_could_not_be_printed_are_listed_again(world, worked_on, tmp_path):
    model = shutil.copytree(worked_on, tmp_path / "work") / "model"
    kinsift("enroll", model, world / "unseen" / "fir", "--family", "fir")
    with Path("/dev/full").open("w") as full:
        assert process("rescan", model, "--format", "misp", stdout=full).returncode == 2
    assert [line["family"] for line in records("rescan", model)] == ["fir"] * 4
    assert records("rescan", model) == []


def remembered(file):
    with closing(sqlite3.connect(file)) as database:
        found = [json.loads(text) for (text,) in database.execute("SELECT record FROM samples ORDER BY number")]
    return [(each["id"], each.get("parent"), each.get("submitted_sha256")) for each in found]


def test_a_forgotten_holder_leaves_neither_name_nor_hash_in_its_members(world, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    elm, fir = ((world / "unseen" / name / f"{name}-0.elf64").read_bytes() for name in ("elm", "fir"))
    inner = mail({"a.zip": zipped({"elm.bin": elm})})
    outer, archive = mail({"forwarded.bin": inner}), zipped({"fir.bin": fir})
    Path("payroll!.eml").write_bytes(outer)
    Path("layoffs.zip").write_bytes(archive)
    kinsift("discover", model, "payroll!.eml", "layoffs.zip")
    kinsift("forget", model, sha256(outer), "layoffs.zip")
    file = model.with_name("model.collection.db")
    assert not any(
        text.encode() in file.read_bytes() for text in ("payroll", "layoffs", sha256(outer), sha256(archive))
    )
    assert set(remembered(file)) == {
        ("forwarded.bin", None, None),
        ("forwarded.bin!a.zip!elm.bin", "forwarded.bin!a.zip", sha256(inner)),
        ("fir.bin", None, None),
    }

    kinsift("classify", model, "payroll!.eml", "--collection", other := tmp_path / "other.db")
    kinsift("forget", model, sha256(inner), "--collection", other)
    assert b"forwarded" not in other.read_bytes()
    assert remembered(other)[-1] == ("payroll!.eml!a.zip!elm.bin", "payroll!.eml!a.zip", sha256(outer))


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_linked_model_has_the_same_collection(link, world, worked_on, tmp_path):
    model = shutil.copytree(worked_on, tmp_path / "work") / "model"
    link(model, current := (tmp_path if link is os.symlink else model.parent) / "current")
    kinsift("discover", current, world / "new" / "alder")
    assert [records("status", each)[0]["samples"] for each in (model, current)] == [5, 5]


def test_a_renamed_model_does_not_silently_start_an_empty_collection(world, worked_on, tmp_path):
    folder = shutil.copytree(worked_on, tmp_path / "work")
    renamed = (folder / "model").rename(folder / "renamed")
    for command in (("discover", renamed, world / "new"), ("status", renamed)):
        with pytest.raises(SettingError, match=r"model\.collection\.db"):
            kinsift(*command)
    kinsift("rename", renamed, "alder", "ash")
    assert "model.collection.db: rename that too" in kinsift("discover", renamed, world / "new" / "alder").stderr
    moved = renamed.rename(tmp_path / "moved")
    assert "Starting the collection" in kinsift("discover", moved, world / "new" / "alder").stderr


def test_a_report_from_python_replaces_no_other_file(world, model):
    with pytest.raises(SettingError, match="not a kinsift report"):
        library.write_report(library.load(model).review(world / "new" / "alder"), model)
    assert len(sizes(model)) == 4
