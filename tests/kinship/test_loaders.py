import random

import numpy as np
import pytest
from compiled import program
from program_samples import zipped
from running import kinsift, records

from kinsift.programs.unread import unread_marks


def noise(seed, size=200_000):
    return random.Random(seed).randbytes(size)


def test_random_data_has_a_mark_for_about_each_kilobyte_wherever_it_lies():
    code, payload = program("alder", 0).read_bytes(), noise(0)
    assert len(unread_marks(code)) == len(unread_marks(b"\x9e\x01" * 100_000)) == 0
    assert len(unread_marks(code + payload)) == pytest.approx(195, abs=40)
    np.testing.assert_array_equal(unread_marks(code + payload), unread_marks(code + bytes(13) + payload))


def test_of_a_zip_file_only_members_that_are_random_in_themselves_have_marks():
    text = noise(1).hex().encode()
    assert len(unread_marks(zipped({"a.txt": text, "b.png": b"\x89PNG" + noise(2)}))) == 0
    assert len(unread_marks(zipped({"a.txt": text, "b.png": noise(2, 50 << 10)}))) == 50


def verdicts(folder, trained, tested):
    loader = program("alder", 0).read_bytes()
    for name, payloads in {"train/alder": trained, "test": tested}.items():
        (folder / name).mkdir(parents=True)
        for number, payload in enumerate(payloads):
            (folder / name / str(number)).write_bytes(loader + payload)
    kinsift("train", folder / "train", "-o", folder / "model", "--learn-droppers")
    return records("classify", folder / "model", folder / "test")


def test_a_loader_earns_no_name_for_another_payload_but_does_for_another_configuration(tmp_path):
    other, configured, bare = verdicts(
        tmp_path, [noise(0) + noise(1, 2000)], [noise(2), noise(0) + noise(3, 2000), b""]
    )
    assert (other["verdict"], other["family"], other["nearest"]) == ("opaque", None, "alder")
    assert "the loader of alder" in other["reason"]
    assert [configured["family"], bare["family"]] == ["alder", "alder"]


@pytest.mark.parametrize("trained", [[noise(0), noise(1)], [b""]], ids=["varies so", "carries nothing"])
def test_other_data_changes_nothing_for_some_families(trained, tmp_path):
    assert verdicts(tmp_path, trained, [noise(2)])[0]["family"] == "alder"
