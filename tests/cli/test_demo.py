import hashlib
import re
import zipfile
from dataclasses import replace

import pytest
from compiled import program
from running import kinsift

from kinsift.demo import fetch
from kinsift.demo.marking import marked
from kinsift.model.verdicts import Verdict


@pytest.fixture
def index(tmp_path, monkeypatch):
    """A folder of wheels as the only package index."""
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    return tmp_path


def publish(index, role, family, release):
    data, name = program(family, release).read_bytes(), f"{family}-{release}"
    with zipfile.ZipFile(index / f"{name}-py3-none-any.whl", "w") as wheel:
        wheel.writestr("module.so", data)
        wheel.writestr(f"{name}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {family}\nVersion: {release}\n")
        wheel.writestr(f"{name}.dist-info/WHEEL", "Wheel-Version: 1.0\n")
    digest = hashlib.sha256(data).hexdigest()
    return fetch.Pin(
        role, family, family, str(release), "3.11", "none", "any", "elf64", "module.so", str(len(data)), digest, "C"
    )


def test_the_demo_fetches_trains_classifies_and_reports(index, monkeypatch):
    rows = [
        ("train", "alder", 0),
        ("train", "birch", 0),
        ("new", "alder", 1),
        ("unseen", "elm", 0),
        ("carried", "birch", 1),
    ]
    monkeypatch.setattr(fetch, "pins", lambda: [publish(index, *row) for row in rows])
    printed = kinsift("demo", "--folder", index / "demo")
    assert "4 of 4 are right" in printed.stderr
    assert re.search(r"^dropper.bin +.* unknown .*\ndropper.bin!\S+ +.* known +birch ", printed.stdout, re.MULTILINE)
    assert (index / "demo" / "report.html").exists()


def test_an_index_without_the_files_gets_a_clear_message(index):
    with pytest.raises(fetch.FetchError, match="package index is unreachable or lacks it"):
        fetch.fetch_all(fetch.pins()[:1], index, lambda *_: None)


def test_a_file_that_differs_from_its_pin_is_not_kept(index):
    pin = fetch.Pin(**vars(publish(index, "new", "alder", 0)) | {"sha256": "0" * 64})
    with pytest.raises(fetch.FetchError, match="pinned hash"):
        fetch.fetch_all([pin], index, lambda *_: None)
    assert not pin.path(index).exists()


@pytest.mark.parametrize(
    ("role", "verdict", "family", "right"),
    [
        ("new", "known", "alder", "yes"),
        ("new", "known", "birch", "NO"),
        ("new", "unknown", None, "NO"),
        ("unseen", "unknown", None, "yes"),
        ("unseen", "known", "birch", "NO"),
    ],
)
def test_a_wrong_verdict_is_marked(role, verdict, family, right):
    pin = replace(fetch.pins()[0], role=role, family="alder")
    assert marked(Verdict("file", pin.sha256, verdict, family), [pin])["right"] == right
