"""The commands on remembered samples, and the same from Python."""

import copy
import hashlib
import pickle
import shutil
import sqlite3
import zipfile
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from running import kinsift, records
from toy_samples import take, toy

import kinsift as library
from kinsift.analysis.collection.collection import Collection
from kinsift.analysis.collection.database import Database
from kinsift.analysis.discover.discovery import remember_judged
from kinsift.kinship.token_sets import with_entries
from kinsift.model.verdicts import judge
from kinsift.samples import Batch, Failure, Origin


def digest(path, name="sha256"):
    return hashlib.new(name, path.read_bytes()).hexdigest()


@pytest.fixture(scope="module")
def filled(world, tmp_path_factory):
    """A model with a collection of samples whose files are gone, and each unseen family's cluster."""
    folder = tmp_path_factory.mktemp("filled")
    shutil.copy(world / "model", folder)
    gone = shutil.copytree(world / "unseen", folder / "gone")
    lines = records("discover", folder / "model", world / "new", gone)
    shutil.rmtree(gone)
    return folder, {Path(line["id"]).parent.name: line["cluster"] for line in lines}


@pytest.fixture
def model(filled, tmp_path):
    for name in ("model", "model.collection.db"):
        shutil.copy(filled[0] / name, tmp_path)
    return tmp_path / "model"


@pytest.fixture
def elm(world):
    return world / "unseen" / "elm" / "elm-1.elf64"


def test_classify_writes_only_when_asked_and_never_the_bytes(world, tmp_path, elm):
    model = Path(shutil.copy(world / "model", tmp_path))
    plain = records("classify", model, world / "unseen")
    assert list(tmp_path.glob("*.db")) == []
    assert records("classify", model, world / "unseen", "--collection", tmp_path / "c.db") == plain
    (found,) = records("status", model, "--collection", tmp_path / "c.db")
    assert (found["samples"], [each["size"] for each in found["growing"]]) == (12, [4, 4, 4])
    held, content = (tmp_path / "c.db").read_bytes(), elm.read_bytes()
    pieces = [content[at : at + 64] for at in range(0, len(content) - 64, 16)]
    assert not any(piece in held for piece in pieces if len(set(piece)) > 32)


def test_similar_finds_kin_in_the_collection_and_in_the_model(world, model, elm, filled):
    lines = records("similar", model, elm, "--top", "4")
    assert {(line["source"], line["cluster"]) for line in lines} == {("collection", filled[1]["elm"])}
    assert lines[0]["sha256"] == digest(elm)
    assert [line["distance"] for line in lines] == sorted(line["distance"] for line in lines)
    for query in (digest(elm), digest(elm).upper()[:12], digest(elm, "md5"), digest(elm, "sha1"), lines[0]["id"]):
        others = records("similar", model, query, "--top", "3")
        assert [(each["id"], each["distance"]) for each in others] == [
            (each["id"], each["distance"]) for each in lines[1:]
        ]
    birch = world / "new" / "birch" / "birch-3.pe64"
    (explained,) = records("explain", model, birch)
    known = [line for line in records("similar", model, birch) if line["source"] == "model"]
    assert (known[0]["id"], known[0]["family"]) == (explained["neighbours"][0]["id"], "birch")
    assert known[0]["distance"] == pytest.approx(explained["neighbours"][0]["distance"])
    assert records("similar", model, known[0]["sha256"])[0]["family"] == "birch"
    assert "elm-0" in kinsift("similar", model, elm).stdout


def test_similar_says_why_a_query_has_no_answer_and_goes_on(model, elm, tmp_path):
    (tmp_path / "empty").touch()
    absent, empty, fine = records("similar", model, "0" * 64, tmp_path / "empty", elm, "--top", "1")
    assert "no sample" in absent["reason"]
    assert (empty["rank"], bool(empty["reason"]), fine["rank"]) == (None, True, 1)


def test_enrolling_a_cluster_is_as_enrolling_its_files_and_rescan_then_names_them(world, model, filled, tmp_path):
    assert records("rescan", model) == []
    kinsift("enroll", model, world / "unseen" / "elm", "--family", "elm", "-o", tmp_path / "from-files")
    kinsift("enroll", model, "--cluster", filled[1]["elm"], "--family", "elm")
    ours, theirs = (library.load(path).model_ for path in (model, tmp_path / "from-files"))
    assert ours.references.sha256 == theirs.references.sha256
    assert ours.calibration.threshold == theirs.calibration.threshold
    assert np.array_equal(ours.references.landmarks.data, theirs.references.landmarks.data)
    assert "rescan" in kinsift("status", model).stderr

    changed = records("rescan", model, "--dry-run")
    assert records("rescan", model) == changed
    assert {(line["was"], line["was_cluster"], line["family"]) for line in changed} == {
        ("unknown", filled[1]["elm"], "elm")
    }
    fresh = {line["sha256"]: line["score"] for line in records("classify", model, world / "unseen" / "elm")}
    assert {line["sha256"]: line["score"] for line in changed} == fresh
    assert records("rescan", model) == []
    assert {each["cluster"] for each in records("status", model)[0]["growing"]} == {
        filled[1]["fir"],
        filled[1]["ginkgo"],
    }

    kinsift("remove", model, "elm")
    assert {line["verdict"] for line in records("rescan", model)} == {"unknown"}
    assert filled[1]["elm"] in {each["cluster"] for each in records("status", model)[0]["growing"]}


def test_a_retrained_model_takes_the_collection_over_or_says_that_it_cannot(world, model, filled, tmp_path):
    folder = shutil.copytree(world / "train", tmp_path / "train")
    shutil.copytree(world / "unseen" / "fir", folder / "fir")
    kinsift("train", folder, "-o", model)
    assert {line["family"] for line in records("rescan", model)} == {"fir"}

    kinsift("train", world / "train", "-o", model, "--views", "code")
    result = kinsift("rescan", model, "--format", "jsonl")
    assert (result.stdout, "16 remembered samples were read for a model with other" in result.stderr) == ("", True)
    with pytest.raises(library.InputError, match="other features"):
        kinsift("enroll", model, "--cluster", filled[1]["elm"], "--family", "elm")
    assert {line["cluster"] for line in records("discover", model, world / "unseen" / "elm")} == {filled[1]["elm"]}
    assert "12 remembered samples were read" in kinsift("rescan", model).stderr


def test_rows_from_before_the_built_in_knowledge_grew_are_sifted_and_not_stranded(model, monkeypatch):
    collection = Collection(library.load(model).model_, Database(model.with_name("model.collection.db")))
    before = collection.with_vectors([7, 6, 5])[1]
    collection.database.query("UPDATE features SET knowledge = 'earlier' WHERE sample = 6")
    assert collection.featurizer == Collection(replace(collection.model, featurizer=older(collection)), None).featurizer
    monkeypatch.setattr(type(collection.model.featurizer), "sifted", lambda _, x: with_entries(x, x.indices % 2 == 0))
    after = collection.with_vectors([7, 6, 5])[1]
    assert [set(after[[row]].indices) == set(before[[row]].indices) for row in range(3)] == [True, False, True]
    assert set(after[[1]].indices) == {token for token in before[[1]].indices if token % 2 == 0}


def older(collection):
    featurizer = copy.copy(collection.model.featurizer)
    featurizer.knowledge = "earlier"
    return featurizer


def test_forget_leaves_no_trace(world, model, elm, filled):
    file = model.with_name("model.collection.db")
    others = [path for path in elm.parent.iterdir() if path != elm]
    with pytest.raises(library.InputError, match="no sample"):
        kinsift("forget", model, digest(elm), "f" * 64)
    kinsift("forget", model, digest(elm), "--dry-run")
    assert digest(elm).encode() in file.read_bytes()
    kinsift("forget", model, digest(elm))
    assert not any(trace.encode() in file.read_bytes() for trace in (digest(elm), digest(elm, "md5"), elm.name))
    assert digest(elm) not in {line["sha256"] for line in records("similar", model, elm)}
    kinsift("forget", model, *map(digest, others[:2]))
    with pytest.raises(library.InputError, match="no cluster"):
        kinsift("enroll", model, "--cluster", filled[1]["elm"], "--family", "elm")
    kinsift("forget", model, "--older-than", "0")
    with closing(sqlite3.connect(file)) as database:
        for table in ("samples", "features", "tokens", "sightings", "former_clusters"):
            assert database.execute(f"SELECT count(*) FROM {table}").fetchone() == (0,)


def test_remove_takes_one_sample_out_of_a_model(world, model):
    stray = world / "train" / "alder" / "alder-0.pe32"
    kinsift("remove", model, "--sample", digest(stray))
    known = library.load(model).model_.references
    assert (len(known), digest(stray) in known.sha256) == (15, False)


@pytest.mark.parametrize(
    "arguments",
    [
        ["enroll"],
        ["enroll", "--cluster", "c-1"],
        ["enroll", "x", "--cluster", "c-1", "--family", "f"],
        ["remove"],
        ["forget"],
    ],
)
def test_a_command_that_is_given_too_little_or_too_much_says_what_it_takes(model, arguments):
    with pytest.raises(library.SettingError, match="give"):
        kinsift(arguments[0], model, *arguments[1:])


def test_no_other_file_is_taken_for_a_collection(world, model, elm, tmp_path):
    with closing(sqlite3.connect(tmp_path / "mine.db")) as database:
        database.execute("CREATE TABLE mine (x)")
    (tmp_path / "notes").write_text("x")
    for path in (model, Path(shutil.copy(elm, tmp_path)), tmp_path / "mine.db", tmp_path / "notes"):
        before = path.read_bytes()
        with pytest.raises(library.SettingError, match="not a kinsift collection"):
            kinsift("discover", model, elm, "--collection", path)
        assert path.read_bytes() == before
    with pytest.raises(library.SettingError, match="no collection"):
        kinsift("status", model, "--collection", tmp_path / "absent")


def test_a_newer_or_damaged_collection_is_refused_in_words(model):
    file = model.with_name("model.collection.db")
    whole = file.read_bytes()
    file.write_bytes(whole[:8192])
    with pytest.raises(library.InputError, match="cannot use the collection"):
        kinsift("status", model)
    file.write_bytes(whole[:60] + (99).to_bytes(4) + whole[64:])
    with pytest.raises(library.SettingError, match="format 99"):
        kinsift("status", model)


def test_an_sqlite_that_is_too_old_is_refused_in_words(model, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 30, 1))
    with pytest.raises(library.SettingError, match=r"needs SQLite 3\.31"):
        kinsift("status", model)


def test_members_and_files_without_a_score_are_remembered_with_their_facts(world, model, elm, tmp_path):
    with zipfile.ZipFile(tmp_path / "mail.zip", "w") as archive:
        archive.writestr("a.bin", elm.read_bytes() + b"\0")
        archive.writestr("b.pdf", b"%PDF-1.4\n%%EOF\n")
    lines = records("classify", model, tmp_path / "mail.zip", "--collection", tmp_path / "c.db")
    collection = Collection(library.load(model).model_, Database(tmp_path / "c.db"))
    assert [each.verdict.record() for each in collection.samples([1, 2])] == lines


def test_a_holder_contains_what_its_members_are_named_today(world, elm):
    model = library.load(world / "model")
    ((origin, program),) = library.extract(elm)
    holder = Origin("setup.exe", "1" * 64, has_members=True)
    member = replace(origin, id="setup.exe!a", holder=holder)
    collection = Collection(model.model_, model._database(None, None, True))
    wrapper = Batch("program", [], [], [Failure(holder, "an installer", "container")])
    for judged in judge(model.model_, [wrapper, Batch("program", [member], [program])]):
        remember_judged(collection, judged)
    assert collection.samples([1])[0].verdict.contains == ()
    (changed,) = model.enroll(world / "unseen" / "elm", "elm").rescan().changed
    assert (changed.verdict.parent, collection.samples([1])[0].verdict.contains) == ("setup.exe", ("elm",))


@pytest.mark.parametrize("kind", ["table", "sparse", "sequence", "graph"])
def test_python_does_the_same_for_other_inputs(kind, tmp_path):
    data, file = toy(kind), tmp_path / "c.db"
    model = library.OpenSetClassifier().fit(data.x, data.y)
    model.classify(take(data.test, [*range(45), *range(47, 60)]), collection=file)
    (cluster,) = model.discover(take(data.test, [45]), collection=file).clusters
    (found,) = model.similar(take(data.test, [46]), top=3, collection=file)
    assert {match.cluster for match in found.matches} == {cluster.id}
    assert model.similar(take(data.test, [0]), collection=file)[0].matches[0].distance == pytest.approx(0, abs=0.01)
    model.enroll_cluster(cluster.id, "newcomer", collection=file)
    named = [each for each in model.rescan(collection=file).changed if each.verdict.family == "newcomer"]
    assert len(named) >= cluster.size >= 7
    before = model.status(collection=file).samples
    assert model.forget(found.matches[0].key, collection=file) == 1
    assert model.status(collection=file).samples == before - 1


def test_without_a_file_the_object_remembers_and_can_still_be_copied(world):
    model = library.load(world / "model")
    first, second, third = sorted(world.glob("unseen/elm/*"))[:3]
    assert model.discover([first]).clusters == []
    (cluster,) = model.discover([second]).clusters
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert [(each.id, each.size) for each in twin.discover([third]).clusters] == [(cluster.id, 3)]
    assert model.similar(digest(first))[0].matches[0].id == str(second)


@pytest.fixture(scope="module")
def table_model():
    data = toy("table")
    return library.OpenSetClassifier().fit(data.x, data.y)


def fed(model, days):
    """An object that has seen these rows, on one day each up to today."""
    model = copy.copy(model)
    collection = Collection(model.model_, model._database(None, None, True))
    for age, rows in enumerate(days, 1 - len(days)):
        (judged,) = judge(model.model_, [Batch.of("table", rows)])
        remember_judged(collection, judged, datetime.now(UTC) + timedelta(age))
    return model


def rows_of(labels, rng, spread=0.25):
    return rng.normal(0, spread, (len(labels), 24)) + 2 * (np.arange(24) // 3 == np.array(labels)[:, None])


def test_status_warns_of_a_drifting_family_and_of_a_surge_and_else_not(table_model):
    rng = np.random.default_rng(0)
    calm = [rows_of(rng.choice(5, 60, p=[0.23] * 4 + [0.08]), rng) for _ in range(4)]
    quiet = fed(table_model, calm).status()
    assert (quiet.warnings, [sum(each.counts.values()) for each in quiet.periods]) == ([], [60] * 4)
    drifted = rows_of([1] * 60, rng) - 0.4 * (np.arange(24) // 3 == 1)
    drifts = fed(table_model, [*calm, drifted]).status().warnings
    assert [each.family for each in drifts if each.warning == "drift" and each.family] == ["class1"]
    (aged,) = fed(table_model, [drifted]).status().warnings
    assert (aged.warning, aged.family, "recent samples of class1" in aged.message) == ("drift", None, True)
    (surge,) = fed(table_model, [*calm, rows_of([0, 1, 2, 5, 5, 5] * 10, rng)]).status().warnings
    assert "Unknown samples surge" in surge.message


def test_forgetting_by_age_goes_by_the_last_sighting_and_a_long_history_is_listed_by_month(table_model):
    rng = np.random.default_rng(0)
    days = [rows_of([0], rng) for _ in range(40)]
    model = fed(table_model, [*days, days[0]])
    assert {len(each.period) for each in model.status().periods} == {len("2024-01")}
    assert model.forget(older_than=30.5) == 9
