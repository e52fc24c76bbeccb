import bz2
import gzip
from contextlib import suppress

import numpy as np
import pytest
from input_files import corrupted, workbook, zipped

from kinsift.errors import InputError
from kinsift.inputs.batches import ReadOptions, read_training
from kinsift.inputs.labels.families import is_unlabelled
from kinsift.inputs.labels.label_file import LabelFile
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
    "zipped": zipped({"README.txt": "Terms of use", "full.csv": BAZAAR, "__MACOSX/._full.csv": "\0"}),
    "gzip": gzip.compress(PLAIN.encode()),
    "bzip2": bz2.compress(PLAIN.encode()),
    "zipped workbook": zipped({"l.xlsx": workbook([line.split(",") for line in PLAIN.splitlines()])}),
    "verdicts first": f"md5,label,class\n{ONE.md5},1,Foo\n{TWO.md5},1,Bar\n{THREE.md5},-1,-1\n",
    "another name for families": PLAIN.replace("family", "Malware"),
    "dates, no header": f"{ONE.md5},2024-01-05,Foo\n{TWO.md5},2024-01-06,Bar\n{THREE.md5},2024-01-07,<NA>\n",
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
    assert [note.rpartition(": ")[2] for note in notes[:4]] == [
        "z",
        "r (Bar or Foo)",
        "line 8 has 3 cells, not 2",
        "r, s",
    ]


def families(tmp_path, table, labels=None, **options):
    """By the value of each row's one feature."""
    for name, content in table.items() if isinstance(table, dict) else [("t.csv", table)]:
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_text(content)
    if labels:
        (tmp_path / "labels.csv").write_text(labels)
    batch, _ = read_training([tmp_path / "in"], ReadOptions(1, labels=labels and tmp_path / "labels.csv", **options))
    assert list(batch.samples) == ["x"]
    return {value: origin.family for value, origin in zip(batch.samples.x, batch.origins, strict=True)}


@pytest.mark.parametrize(
    ("table", "labels"),
    [
        ("filename,x\np.exe,1\nq.exe,2\n", "filename,family\nq.exe,Q\np.exe,P\n"),
        ("x,APK\n1,p\n2,q\n", "family,apk\nQ,q\nP,p\n"),
        ("id,name,x\n1,p,1\n2,q,2\n", f"sha256,name,family\n{ONE.sha256},q,Q\n{TWO.sha256},p,P\n"),
        ("id,file,x\n0,p,1\n1,q,2\n2,r,3\n", "Name,Ann,\nid,file,family\n0,q,Q\n1,p,P\n2,s,S\n"),
        ("run,x\n7.0,1\n8.0,2\n", "run,family\n8,Q\n7,P\n"),
        (",x\n5,1\n3,2\n", ",family\n3,Q\n5,P\n"),
        ("x,\n1,\n2,\n", "id,family\nt.csv#2,Q\nt.csv#1,P\n"),
    ],
)
def test_labels_join_on_what_the_files_share(tmp_path, table, labels):
    assert families(tmp_path, table, labels) == {1: "P", 2: "Q"}


def test_labels_join_by_order_only_when_asked(tmp_path):
    table, labels = "x,\n1,\n2,\n", "id,family\nq,Q\np,P\n"
    with pytest.raises(InputError, match="--labels-by-order"):
        families(tmp_path, table, labels)
    assert families(tmp_path, table, labels, labels_by_order=True) == {1: "Q", 2: "P"}
    with pytest.raises(InputError, match="3 labels"):
        families(tmp_path, table, labels + "r,R\n", labels_by_order=True)


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("label,avclass,x\n1,P,1\n1,Q,2\n0,,3\n", {1: "P", 2: "Q"}),
        ("Label,Class,x\nmalicious,P,1\nmalicious,Q,2\n", {1: "P", 2: "Q"}),
        ({"P/t.csv": "label,x\n1,1\n", "Q/t.csv": "label,x\n1,2\n"}, {1: "P", 2: "Q"}),
        ({"part/0.csv": "label,x\n0,1\n1,2\n", "part/1.csv": "label,x\n2,3\n"}, {1: "0", 2: "1", 3: "2"}),
        ("label,x\n0,1\n1,2\n-1,3\n", {1: "0", 2: "1"}),
    ],
)
def test_a_column_of_verdicts_gives_way_to_families(tmp_path, table, expected):
    assert families(tmp_path, table) == expected


@pytest.mark.parametrize(
    ("table", "message"), [("label,x\n1,1\n-1,2\n", "a verdict and no family"), ("class,x\n2024-01-05,1\n", "dates")]
)
def test_verdicts_and_dates_are_no_families(tmp_path, table, message):
    with pytest.raises(InputError, match=message):
        families(tmp_path, table)


def test_bodmas_arrays_join_by_order(tmp_path):
    np.savez(tmp_path / "bodmas.npz", X=np.eye(3), y=[1, 1, 0])
    label_file(tmp_path, FILES["BODMAS"])
    batch, notes = read_training([tmp_path / "bodmas.npz"], ReadOptions(labels=tmp_path / "labels.csv"))
    assert [(o.family, o.date) for o in batch.origins] == [("Foo", "2020-01-02T03:04:05"), ("Bar", None)]
    assert batch.samples.tolist() == [[1, 0, 0], [0, 1, 0]]
    assert "by their order" in notes[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no labels"),
        ("a,b,c\n1,2,3\n", "its columns are a, b, c"),
        (b"\x7fELF\2\1\1\0\0\0\0", "not text"),
        (zipped({"a.csv": PLAIN, "b.csv": PLAIN}), "2 tables"),
        ("id,date\na,2024-01-05\n", "its columns are id, date"),
        ("id,seen\na,2024-01-05\nb,5 Feb 2024\n", "labels are dates"),
        ("a,05/01/2024\nb,06/02/2024 10:00\n", "labels are dates"),
        ("id,size\na,10137\nb,20821\n", "its columns are id, size"),
        ("family\nFoo\nBar\n", "--labels-by-order"),
        (f"{ONE.md5}\t52\tfoo|9,worm|4\n", "run AVClass again"),
    ],
    ids=lambda value: value if len(value) < 30 else "",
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
