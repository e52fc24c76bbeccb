import random
import subprocess

import pytest
from input_files import zipped
from opened_files import contents

from kinsift.inputs.batches import read_pieces
from kinsift.inputs.options import ReadOptions

MAKERS = {
    "a.7z.001": ["7z", "a", "-v64k", "parts/a.7z", "a.bin"],
    "a.zip.001": ["7z", "a", "-v64k", "parts/a.zip", "a.bin"],
    "a.zip": ["zip", "-s", "64k", "parts/a.zip", "a.bin"],
}
NOISE = random.Random(0).randbytes(150_000)


def outcome(*paths):
    pieces = read_pieces(paths, ReadOptions(jobs=1, cache=False), "program")
    return [
        (piece.origin.id.rpartition("/")[2], piece.origin.size or piece.batch.failures[0].reason) for piece in pieces
    ]


@pytest.mark.parametrize("main", MAKERS)
def test_the_parts_are_put_together_on_disk_and_in_an_archive(main, tmp_path):
    (tmp_path / "a.bin").write_bytes(NOISE)
    (tmp_path / "parts").mkdir()
    subprocess.run(MAKERS[main], cwd=tmp_path, check=True, capture_output=True)
    parts = sorted((tmp_path / "parts").iterdir())
    assert len(parts) == 3
    assert outcome(*parts) == outcome(parts[1]) == [(f"{main}!a.bin", len(NOISE))]
    assert contents(zipped({part.name: part.read_bytes() for part in parts[::-1]})) == {f"x!{main}!a.bin": NOISE}
    parts[1].unlink()
    ((name, reason),) = outcome(tmp_path / "parts")
    assert name == main and "part" in reason and "missing" in reason


def test_samples_that_are_only_numbered_stay_apart(alder):
    assert list(contents(zipped({"a.exe.001": alder, "a.exe.002": alder}))) == ["x!a.exe.001", "x!a.exe.002"]
