import hashlib
import json
import mmap
import pickle
import random
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
import pytest
import safetensors.numpy
from running import kinsift, records

from kinsift.analysis.explain.explainer import Explainer
from kinsift.errors import ExtractorMismatchWarning, ModelError
from kinsift.inputs.batches import ReadOptions, read_batches
from kinsift.model.file import container as model_file
from kinsift.model.file.schema import checksum
from kinsift.model.model import Model
from kinsift.model.verdicts import classify


def forge(path, tree, format=model_file.FORMAT_VERSION):
    arrays = {"tree": np.frombuffer(json.dumps(tree).encode(), np.uint8)}
    header = json.dumps({"format": format, "checksum": checksum(arrays)})
    safetensors.numpy.save_file(arrays, path, {"kinsift": header})
    return path


def test_values_come_back_as_they_were(tmp_path):
    value = {"a": (1, [2.5, None, "é\udc80"]), "class": {"array": True}, "far": float("inf")}
    model_file.write([value, np.arange(6.0).reshape(2, 3).T, np.array(["x", "yy"]), np.array(3)], tmp_path / "m")
    back, array, texts, scalar = model_file.read(tmp_path / "m")
    assert (back, array.tolist(), texts.tolist(), scalar.shape) == (value, [[0, 3], [1, 4], [2, 5]], ["x", "yy"], ())


def test_the_same_input_gives_the_same_bytes_in_any_order(world, tmp_path):
    families = sorted((world / "train").iterdir())
    labels = tmp_path / "labels.csv"
    files = [file for family in families for file in sorted(family.iterdir())]
    rows = [f"{hashlib.sha256(file.read_bytes()).hexdigest()},{file.parent.name}\n" for file in files]
    labels.write_text("sha256,family\n" + "".join(rows))
    kinsift("train", *files, "--labels", labels, "-o", tmp_path / "in order")
    random.Random(0).shuffle(files)
    kinsift("train", *files, "--labels", labels, "-o", tmp_path / "shuffled", "--no-cache", "--jobs", 1)
    assert (tmp_path / "shuffled").read_bytes() == (tmp_path / "in order").read_bytes()


@pytest.fixture
def all_are_large(monkeypatch):
    monkeypatch.setattr(model_file, "_LARGE_BYTES", 0)
    monkeypatch.setattr(model_file, "_in_use", WeakKeyDictionary())


def test_arrays_left_in_the_file_are_those_that_were_written(tmp_path, all_are_large):
    kinds = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]
    arrays = [np.arange(3 * size).reshape(size, 3).astype(kind) for kind in kinds for size in (0, 5)] + [np.array(7)]
    model_file.write(arrays, tmp_path / "m")
    for back, array in zip(model_file.read(tmp_path / "m", in_place=True), arrays, strict=True):
        assert isinstance(back.base, mmap.mmap)
        np.testing.assert_array_equal(back, array, strict=True)


def test_a_model_left_in_its_file_may_be_replaced_but_not_written_over(world, model, all_are_large):
    batches = list(read_batches([world / "new"], ReadOptions()))
    expected, replaced = list(classify(Model.load(model), batches)), Model.load(model, in_place=True)
    kinsift("remove", model, "alder")
    assert list(classify(replaced, batches)) == expected
    overwritten = Model.load(model, in_place=True)
    model.write_bytes(b"")
    with pytest.raises(ModelError, match="written over"):
        next(classify(overwritten, batches))


def test_no_evidence_comes_from_a_model_that_was_written_over_within_a_batch(world, model, all_are_large):
    explanations = Explainer(Model.load(model, in_place=True)).explain(read_batches([world / "new"], ReadOptions()))
    assert next(explanations).evidence
    with model.open("ab") as file:
        file.write(b"\0")
    with pytest.raises(ModelError, match="written over"):
        next(explanations)


@pytest.mark.parametrize("in_place", [False, True])
def test_any_damage_is_refused(model, in_place, all_are_large):
    whole, chance = model.read_bytes(), random.Random(0)
    for trial in range(60):
        at = chance.randrange(len(whole) if trial % 2 else 2000)
        model.write_bytes(whole[:at] if trial % 3 == 0 else whole[:at] + bytes([whole[at] ^ 0x51]) + whole[at + 1 :])
        with pytest.raises(ModelError):
            Model.load(model, in_place=in_place)


def test_foreign_and_newer_files_are_refused(tmp_path):
    (tmp_path / "pickle").write_bytes(pickle.dumps({}))
    safetensors.numpy.save_file({"weight": np.ones(2)}, tmp_path / "weights")
    for path, message in [
        (tmp_path / "pickle", "not a kinsift model"),
        (tmp_path / "weights", "not a kinsift model"),
        (tmp_path / "absent", "no model"),
        (forge(tmp_path / "list", [1]), "not a kinsift model"),
        (forge(tmp_path / "newer", [1], format=99), "upgrade"),
    ]:
        with pytest.raises(ModelError, match=message):
            Model.load(path)


@pytest.mark.parametrize("name", ["pathlib:Path", "kinsift.model.model:Model", "methods:absent"])
def test_a_file_can_name_only_registered_types(tmp_path, name):
    with pytest.raises(ModelError, match="lacks"):
        Model.load(forge(tmp_path / "m", {"type": name, "settings": {}, "state": {}}))
    with pytest.raises(ModelError, match=r"damaged|does not match"):
        Model.load(forge(tmp_path / "m", {"class": name, "fields": {}}, format=1))


def test_a_missing_setting_is_refused_and_never_filled_from_todays_default(tmp_path):
    with pytest.raises(ModelError, match="bits"):
        model_file.read(forge(tmp_path / "m", {"type": "call-graph-vector", "settings": {}, "state": {}}))


def test_the_tree_names_types_and_keeps_settings_apart_from_state(model):
    tree, arrays = model_file.read_tree(model)
    assert (tree["kind"], tree["features"]["type"], tree["method"]["type"]) == (
        "program",
        "program-tokens",
        "token-neighbours",
    )
    assert "max_rows" in tree["method"]["settings"]
    assert tree["method"]["state"]["index"]["totals"] == {"array": "method/index/totals"}
    assert "method/index/totals" in arrays
    assert "kinsift." not in json.dumps(tree)


def test_a_failed_write_leaves_the_old_model(model, monkeypatch):
    before = model.read_bytes()

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        replace(Model.load(model), unknown_label="other").save(model)
    assert model.read_bytes() == before
    assert list(model.parent.iterdir()) == [model]


def test_a_newer_extractors_model_says_so_on_every_verdict_and_takes_no_enrolment(world, model):
    replace(Model.load(model), extractor_version=99).save(model)
    with pytest.warns(ExtractorMismatchWarning):
        assert all("upgrade kinsift" in line["reason"] for line in records("classify", model, world / "new"))
    with pytest.warns(ExtractorMismatchWarning), pytest.raises(ModelError, match="upgrade kinsift"):
        kinsift("enroll", model, world / "unseen" / "elm", "--family", "elm")
