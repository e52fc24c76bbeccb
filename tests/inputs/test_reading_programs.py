import hashlib
import os
import subprocess
import sys
from dataclasses import fields, is_dataclass

import numpy as np
import pytest
from input_files import TABLE, corrupted, data_files, zipped

from kinsift.errors import InputError
from kinsift.inputs import store
from kinsift.inputs.batches import Limits, ReadOptions, join_batches, read_batches, read_training
from kinsift.inputs.walk import walk
from kinsift.inputs.workers.pool import Workers
from kinsift.programs.read import read_program


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KINSIFT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def extractions(monkeypatch):
    calls, run = [], Workers.run

    def noted(self, task, *rest, **named):
        calls.extend([task] * task.endswith("extract_entry"))
        return run(self, task, *rest, **named)

    monkeypatch.setattr(Workers, "run", noted)
    return calls


def lay_out(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def read(folder, kind="program", **options):
    return join_batches(list(read_batches([folder], ReadOptions(**options), kind=kind)))


def same(one, other):
    if not is_dataclass(one):
        return np.array_equal(one, other)
    return all(same(getattr(one, field.name), getattr(other, field.name)) for field in fields(one))


def test_every_file_gets_one_line_in_name_order(tmp_path, alder, birch):
    files = {"b/deep/x": birch, "a/invoice.csv": alder, "a/empty": b"", "top": alder, "a/notes.txt": b"hello"}
    folder = lay_out(tmp_path / "in", files)
    batch = read(folder, None, cache=False, jobs=2)
    assert [(o.id, o.family) for o in batch.origins] == [
        (str(folder / "a/invoice.csv"), "a"),
        (str(folder / "b/deep/x"), "b"),
        (str(folder / "top"), None),
    ]
    assert [f.origin.id for f in batch.failures] == [str(folder / "a/empty"), str(folder / "a/notes.txt")]
    assert (batch.origins[0].md5, batch.origins[0].sha256) == (
        hashlib.md5(alder).hexdigest(),
        hashlib.sha256(alder).hexdigest(),
    )
    assert same(batch.samples[1], read_program(birch))


@pytest.mark.skipif(os.name == "nt", reason="POSIX files")
def test_loops_pipes_and_absent_files_end_cleanly(tmp_path):
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "self").symlink_to(tmp_path / "self")
    (tmp_path / "dangling").symlink_to(tmp_path / "nowhere")
    os.mkfifo(tmp_path / "pipe")
    reasons = [failure.reason for failure in read(tmp_path).failures]
    assert len(reasons) == 4
    for reason, expected in zip(
        reasons, ["no such file", "link loop", "not a regular file", "symbolic links"], strict=True
    ):
        assert expected in reason


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf8_is_spelled_out(tmp_path):
    (tmp_path / os.fsdecode(b"caf\xe9")).write_bytes(b"")
    assert read(tmp_path).failures[0].origin.id.endswith("caf\\xe9")


def test_a_file_that_cannot_be_opened_gets_its_reason(tmp_path, monkeypatch):
    def refuse(self):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("kinsift.inputs.walk.File.open", refuse)
    assert [f.reason for f in read(lay_out(tmp_path, {"x": b"x"})).failures] == ["cannot be read: permission denied"]


def test_nothing_is_extracted_twice(tmp_path, alder, cache, extractions):
    folder = lay_out(tmp_path / "in", {f"{n}": alder for n in range(5)} | {"y": b"\0junk", "z": b"\0junk"})
    assert len(read(folder, cache=False, jobs=2).origins) == 5
    assert (len(extractions), cache.exists()) == (2, False)
    first = read(folder / "0")
    assert len(extractions) == 3
    assert same(read(folder / "1").samples[0], first.samples[0])
    assert len(extractions) == 3


def test_a_warm_reader_remembers_no_refusal(tmp_path, reader, extractions):
    lay_out(tmp_path, {"x": b"\0junk"})
    for _ in range(2):
        list(reader.read_files(walk([tmp_path]), "program"))
    assert len(extractions) == 2


def test_training_keeps_only_what_is_condensed(tmp_path, alder):
    batch, _ = read_training([lay_out(tmp_path, {"a/x": alder})], ReadOptions(), condense=lambda each: each.format)
    assert batch.samples == [read_program(alder).format]


def test_the_store_keys_on_version_and_base_address(cache, alder, monkeypatch):
    store.Store(cache).put("ab", store.encode(read_program(alder)))
    assert same(store.Store(cache).get("ab"), read_program(alder))
    assert store.Store(cache, 0).get("ab") is None
    monkeypatch.setattr(store, "EXTRACTOR_VERSION", 10**6)
    assert store.Store(cache).get("ab") is None


def test_a_damaged_entry_is_never_believed(cache, alder):
    kept, program = store.Store(cache), read_program(alder)
    for seed in range(200):
        kept.put("ab", corrupted(store.encode(program), seed))
        assert (found := kept.get("ab")) is None or same(found, program)


def test_a_damaged_entry_is_replaced(tmp_path, cache, alder):
    entry = store.Store(cache).path_of(hashlib.sha256(alder).hexdigest())
    lay_out(entry.parent, {entry.name: b"damaged"})
    assert same(read(lay_out(tmp_path / "in", {"x": alder})).samples[0], store.decode(entry.read_bytes()))


def test_a_full_disk_loses_nothing_and_leaves_nothing(tmp_path, cache, alder, monkeypatch):
    def full(self, data):
        raise OSError(28, "No space left on device")

    folder = lay_out(tmp_path / "in", {"x": alder})
    monkeypatch.setattr("pathlib.Path.write_bytes", full)
    assert len(read(folder).origins) == 1
    assert not [path for path in cache.rglob("*") if path.is_file()]


def test_the_size_limit_is_named(tmp_path, alder):
    (failure,) = read(lay_out(tmp_path, {"x": alder}), limits=Limits(file_bytes=100)).failures
    assert failure.reason == "past the file size limit of 100 bytes"


def test_reading_programs_imports_nothing_heavy(tmp_path, alder):
    code = (
        "import sys; from kinsift.inputs.batches import *\n"
        "assert next(read_batches([sys.argv[1]], ReadOptions(cache=False))).origins\n"
        "print(sorted({'pandas', 'sklearn', 'scipy', 'torch', 'lief', 'pyarrow'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, lay_out(tmp_path, {"x": alder})], text=True) == "[]\n"


def test_training_accounts_for_all_that_it_leaves_out(tmp_path, alder, birch):
    files = {
        "Alder/1": alder,
        "Alder/2.zip": zipped({"tmp/x": alder + b"2"}),
        "Alder/README": b"read me",
        "Alder/twin": birch + b"twin",
        "birch/1": birch,
        "birch/twin": birch + b"twin",
        "birch/notes.csv": TABLE.encode(),
        "Unknown/1": birch + b"3",
        "loose": birch + b"4",
    }
    other = lay_out(tmp_path / "other", {"ALDER/3": alder + b"3"})
    batch, notes = read_training([lay_out(tmp_path / "in", files), other], ReadOptions(cache=False))
    assert [origin.family for origin in batch.origins] == ["Alder", "Alder", "birch", "Alder"]
    assert (batch.kind, len(batch.samples), len(batch.failures)) == ("program", 4, 2)
    for expected in (
        "README",
        "holds table rows",
        "ALDER as Alder",
        '2 unlabelled samples were left out (1 of them in the family "unknown")',
        "2 copies",
    ):
        assert expected in "\n".join(notes)


def test_training_without_labels_names_the_way_out(tmp_path, alder):
    with pytest.raises(InputError, match="--labels"):
        read_training([lay_out(tmp_path, {"x": alder})], ReadOptions(cache=False))
    with pytest.raises(InputError, match="no such file"):
        read_training([tmp_path / "absent"], ReadOptions())


def test_damaged_files_of_every_format_each_get_a_line(tmp_path, alder, reader):
    from compiled import program

    seeds = data_files(alder) | {"elf": alder, "pe": program("alder", target="pe64").read_bytes()}
    files = {f"{seed}-{name}": corrupted(data, f"{name}{seed}") for name, data in seeds.items() for seed in range(12)}
    batches = [piece.batch for piece in reader.read_files(walk([lay_out(tmp_path, files)]), None)]
    pieces = reader.read_files(walk([tmp_path]), "program")
    assert {piece.file.partition("!")[0] for piece in pieces} == {str(tmp_path / name) for name in files}
    assert all(batch.origins or batch.failures for batch in batches) and len(batches) >= len(files)
    reasons = [failure.reason for batch in batches for failure in batch.failures]
    assert len(reasons) > len(files) / 4
    assert not [reason for reason in reasons if "crashed" in reason or "time limit" in reason]
