from contextlib import suppress

import numpy as np
import pytest
from input_files import corrupted

from kinsift.errors import InputError
from kinsift.inputs.labels.families import is_unlabelled
from kinsift.inputs.labels.label_file import LabelFile
from kinsift.inputs.read import ReadOptions, read_training
from kinsift.samples import Origin

ONE, TWO, THREE = SAMPLES = [
    Origin(f"in/set.zip!sub/{name}.exe", digit * 64, digit * 40, digit * 32, "folder")
    for name, digit in (("one", "a"), ("two", "b"), ("three", "c"))
]
PLAIN = f"sha256,family\n{ONE.sha256},Foo\n{TWO.sha256},Bar\n{THREE.sha256},\n"
BAZAAR = f"""################################
# MalwareBazaar full data dump #
#
# "first_seen_utc","sha256_hash","md5_hash","sha1_hash","reporter","file_name","signature","tlsh"
"2024-01-02 03:04:05", "{ONE.sha256}", "{ONE.md5}", "{ONE.sha1}", "r", "a, b.exe", "Foo", "T1"
"2024-01-03 03:04:05", "{TWO.sha256}", "{TWO.md5}", "{TWO.sha1}", "r", "one.exe", "Bar", "T1"
"2024-01-04 03:04:05", "{THREE.sha256}", "{THREE.md5}", "{THREE.sha1}", "r", "c.exe", "n/a", "T1"
# Number of entries: 3
"""
FILES = {
    "plain": PLAIN,
    "byte-order mark": PLAIN.encode("utf-8-sig"),
    "utf-16 with tabs": PLAIN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "title and empty rows": "My labels;\n\n" + PLAIN.replace(",", ";").replace("\n", "\n;\n"),
    "letter case": PLAIN.replace("a" * 64, "A" * 64).replace("sha256,family", "SHA-256, Family"),
    "no header": PLAIN.partition("\n")[2],
    "spaces": f"{ONE.sha1} Foo\n{TWO.sha1}  Bar\n{THREE.sha1} -\n",
    "family first": f"Foo,{ONE.md5}\nBar,{TWO.md5}\nn/a,{THREE.md5}\n",
    "names": "file,label\none,Foo\nsub\\two.exe,Bar\nthree.exe,unknown\n",
    "names, no header": "one.exe,Foo\ntwo.exe,Bar\nthree.exe,-\n",
    "MalwareBazaar": BAZAAR,
    "AVClass": f"{THREE.md5}\tSINGLETON:{THREE.md5}\n{ONE.md5}\tFoo\n{TWO.md5}\tBar\n",
    "AVClass, no labels": f"{ONE.md5}\tFoo\n{THREE.md5}\t-\t[]\n{TWO.md5}\tBar\n",
    "AVClass tags": f"{ONE.md5}\t30\tCLASS:worm|9,FAM:Foo|4,FAM:x|2\n{TWO.md5}\t9\tUNK:Bar|3\n{THREE.md5}\t2\t\n",
    "BODMAS": f"sha,timestamp,family\n{ONE.sha256},2020-01-02 03:04:05+00:00,Foo\n"
    f"{TWO.sha256},,Bar\n{THREE.sha256},,\n",
}


def label_file(tmp_path, content):
    (tmp_path / "labels.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return LabelFile.read(tmp_path / "labels.csv")


@pytest.mark.parametrize("name", FILES)
def test_every_kind_of_label_file_gives_the_same_families(tmp_path, name):
    labels = label_file(tmp_path, FILES[name])
    families = [None if is_unlabelled(origin.family) else origin.family for origin in labels.apply(SAMPLES)]
    assert (families, labels.unmatched(), labels.broken, labels.conflicts) == (["Foo", "Bar", None], [], [], [])


def test_dates_come_along(tmp_path):
    assert label_file(tmp_path, BAZAAR).apply(SAMPLES)[0].date == "2024-01-02 03:04:05"


def test_big_2015_classes_get_their_names(tmp_path):
    labels = label_file(tmp_path, '"Id","Class"\n"0aB1cD2eF3gH4iJ5kL6m",2\n')
    assert labels.apply([Origin("train/0aB1cD2eF3gH4iJ5kL6m.asm")])[0].family == "Lollipop"


def test_what_does_not_join_is_counted_and_shown(tmp_path):
    (tmp_path / "t.csv").write_text("id,family,a\n" + "".join(f"{id},ignored,1\n" for id in "pqrst"))
    label_file(tmp_path, "id,family\np,Foo\nq,Foo\nq,FOO\nr,Foo\nr,Bar\nz,Bar\ns,a,b\nt,foo\n")
    batch, notes = read_training([tmp_path], ReadOptions(labels=tmp_path / "labels.csv"))
    assert ([(o.id, o.family) for o in batch.origins], batch.failures) == ([(id, "Foo") for id in "pqt"], [])
    assert [note.rpartition(": ")[2] for note in notes] == ["z", "r (Bar or Foo)", "line 8 has 3 cells, not 2", "r, s"]


def test_bodmas_arrays_join_by_order(tmp_path):
    np.savez(tmp_path / "bodmas.npz", X=np.eye(3), y=[1, 1, 0])
    label_file(tmp_path, FILES["BODMAS"])
    batch, notes = read_training([tmp_path / "bodmas.npz"], ReadOptions(labels=tmp_path / "labels.csv"))
    assert [(o.family, o.date) for o in batch.origins] == [("Foo", "2020-01-02T03:04:05"), ("Bar", None)]
    assert batch.samples.tolist() == [[1, 0, 0], [0, 1, 0]]
    assert "by their order" in notes[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [("", "no labels"), ("a,b,c\n1,2,3\n", "its columns are a, b, c"), (b"PK\3\4\0\0\0\0", "not text")],
)
def test_an_unusable_label_file_names_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        label_file(tmp_path, content)


def test_damaged_label_files_never_raise_anything_else(tmp_path):
    read = 0
    for name, content in FILES.items():
        for seed in range(20):
            with suppress(InputError):
                data = corrupted(content if isinstance(content, bytes) else content.encode(), f"{name}{seed}")
                read += len(label_file(tmp_path, data).apply(SAMPLES)) == 3
    assert read > 100
