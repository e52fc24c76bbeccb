"""A large model of programs takes edits at the end of its file. Here every model counts as large."""

import os
import random
import shutil
from contextlib import suppress
from weakref import WeakKeyDictionary

import numpy as np
import pytest
from running import kinsift, records

from kinsift import ModelError, load
from kinsift._util import checked_arrays
from kinsift._util.layered_rows import LayeredRows, layers_of
from kinsift.inputs.batches import ReadOptions, read_batches
from kinsift.kinship.matching import neighbours
from kinsift.model import enroll as edits
from kinsift.model.file import container
from kinsift.model.model import Model
from kinsift.model.verdicts import classify


@pytest.fixture
def large(model, monkeypatch):
    monkeypatch.setattr(container, "_LARGE_BYTES", 0)
    monkeypatch.setattr(container, "_MOST_GROWTH", 10)
    monkeypatch.setattr(container, "_in_use", WeakKeyDictionary())
    monkeypatch.setattr(neighbours, "MOST_UNMEASURED", 10)
    kinsift("upgrade", model)
    return model


def elm(world):
    return world / "unseen" / "elm" / "elm-0.elf64"


def families(path):
    return Model.load(path).families.tolist()


def test_edits_only_add_to_the_file_and_give_the_model_that_writing_it_whole_gives(world, large, monkeypatch):
    commands = [
        ("enroll", elm(world), "--family", "elm"),
        ("enroll", world / "new" / "birch", "--family", "birch"),
        ("rename", "cedar", "ash"),
        ("enroll", world / "train" / "alder" / "alder-0.pe32", "--family", "elm", "--move"),
        ("remove", "dogwood"),
        ("enroll", world / "unseen" / "fir", "--family", "fir"),
        ("remove", "--sample", elm(world)),
    ]
    whole, before = shutil.copy(large, large.with_name("whole")), large.read_bytes()
    for name, *arguments in commands:
        kinsift(name, whole, *arguments, "-o", whole.with_name("next"), "--replace")
        whole.with_name("next").replace(whole)
    samples = world / "new", world / "unseen"
    expected = records("classify", whole, *samples), records("explain", whole, world / "new")

    with monkeypatch.context() as patch:
        gathered = LayeredRows._whole.func
        patch.setattr(LayeredRows, "_whole", property(lambda x: gathered(x) if x.shape[0] < 10 else pytest.fail()))
        for name, *arguments in commands:
            kinsift(name, large, *arguments)
        assert (records("classify", large, *samples), records("explain", large, world / "new")) == expected
    assert large.read_bytes()[512 : len(before)] == before[512:]
    files = sorted((world / "unseen").glob("*/*"))
    np.testing.assert_array_equal(load(large).novelty_score(files), load(whole).novelty_score(files))

    kinsift("upgrade", large, "-o", large.with_name("next"))
    assert large.with_name("next").read_bytes() == whole.read_bytes()


def test_the_other_commands_take_an_amended_model(world, large):
    kinsift("enroll", large, elm(world), "--family", "elm")
    kinsift("report", large, world / "unseen", "-o", large.with_name("report.html"))
    *_, member = records("discover", large, world / "unseen")
    kinsift("enroll", large, "--cluster", member["cluster"], "--family", "named")
    for command in (("rescan",), ("status",), ("audit",), ("similar", elm(world)), ("merge", "elm", "--into", "alder")):
        kinsift(command[0], large, *command[1:])
    kinsift("train", world / "train", "-o", large)
    assert families(large) == ["alder", "birch", "cedar", "dogwood", "named"]


def test_a_kill_at_any_byte_leaves_the_model_as_it_was_and_the_next_edit_goes_on(world, large):
    kinsift("remove", large, "alder")
    before = large.read_bytes()
    kinsift("enroll", large, elm(world), "--family", "elm")
    amendment = large.read_bytes()[len(before) :]
    for written in (1, len(amendment) // 2, len(amendment)):
        large.write_bytes(before + amendment[:written])
        assert families(large) == ["birch", "cedar", "dogwood"]
    kinsift("remove", large, "birch")
    assert families(large) == ["cedar", "dogwood"]


def test_the_header_changes_only_once_the_amendment_is_on_the_disk(world, large, monkeypatch):
    seen = []
    monkeypatch.setattr(os, "fsync", lambda _: seen.append((large.stat().st_size, "alder" in families(large))))
    kinsift("remove", large, "alder")
    assert seen == [(large.stat().st_size, True), (large.stat().st_size, False)]


def test_a_reader_goes_on_with_the_model_that_it_opened_and_cannot_save_over_later_work(world, large):
    batches = list(read_batches([world / "new"], ReadOptions()))
    reader, other = Model.load(large, in_place=True), load(large)
    expected = list(classify(Model.load(large), batches))
    kinsift("remove", large, "alder")
    assert list(classify(reader, batches)) == expected
    with pytest.raises(ModelError, match="has changed"):
        other.rename("birch", "beech").save(large)
    shutil.copyfile(world / "model", large)
    with pytest.raises(ModelError, match="written over"):
        next(classify(reader, batches))


def test_a_file_is_written_whole_if_it_has_another_name_has_grown_or_is_upgraded(world, large, monkeypatch):
    def is_whole():
        return Model.load(large).recognizer.index.changed is None

    os.link(large, backup := large.with_name("backup"))
    kinsift("remove", large, "alder")
    assert (is_whole(), "alder" in families(backup)) == (True, True)
    kinsift("remove", large, "birch")
    assert not is_whole()
    kinsift("upgrade", large)
    assert is_whole()
    assert b"birch-" not in large.read_bytes()
    monkeypatch.setattr(container, "_MOST_GROWTH", 0.001)
    kinsift("enroll", large, elm(world), "--family", "elm")
    assert is_whole()


def test_damage_is_refused_by_whoever_reads_it(world, large, monkeypatch):
    monkeypatch.setattr(checked_arrays, "BLOCK_BYTES", 64)
    Model.load(world / "model").save(large)
    edits.remove(Model.load(large, in_place=True), ["alder"]).after.save(large)
    batches = list(read_batches([world / "new" / "birch"], ReadOptions()))
    expected = list(classify(Model.load(large), batches))
    whole, chance, unread = large.read_bytes(), random.Random(0), 0
    for trial in range(60):
        at = chance.randrange(*[(len(whole),), (len(whole),), (400,), (len(whole) - 300, len(whole))][trial % 4])
        large.unlink()
        large.write_bytes(whole[:at] if trial % 7 == 0 else whole[:at] + bytes([whole[at] ^ 0x51]) + whole[at + 1 :])
        with pytest.raises(ModelError):
            Model.load(large)
        with suppress(ModelError):
            assert list(classify(Model.load(large, in_place=True), batches)) == expected
            unread += 1
    assert unread > 0


def test_layered_rows_are_an_ordinary_matrix(large):
    copied, mapped = Model.load(large).references, Model.load(large, in_place=True).references
    joined = (each[np.array([5, 6, 7, 2])] + copied[np.array([0, 9])] for each in (copied, mapped))
    x, layered = (each[np.array([4, 0, 1, 5, 3])].x for each in joined)
    assert layers_of(layered)
    for view in (lambda x: x, lambda x: x[1:4], lambda x: x[:0], lambda x: x[[4, -2]], lambda x: x.copy()[[1]]):
        ours, theirs = view(layered), view(x)
        np.testing.assert_equal((ours.data, ours.indices, ours.indptr), (theirs.data, theirs.indices, theirs.indptr))
