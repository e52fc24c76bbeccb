"""No command destroys a file: an output replaces only an earlier output of its kind."""

import os
import shutil
import subprocess
import sys

import pytest
from running import kinsift

from kinsift import SettingError
from kinsift._util.atomic import replacing


def commands(world, model, samples):
    return {
        "rules": lambda path: ("discover", model, samples, "--rules", path),
        "report": lambda path: ("report", model, samples, "-o", path),
        "train": lambda path: ("train", world / "train", "-o", path),
        "enroll": lambda path: ("enroll", model, samples / "elm", "--family", "elm", "-o", path),
        "rename": lambda path: ("rename", model, "alder", "ash", "-o", path),
    }


@pytest.mark.parametrize("name", ["rules", "report", "train", "enroll", "rename"])
def test_an_output_replaces_its_own_kind_and_nothing_else(name, world, model, tmp_path):
    samples = shutil.copytree(world / "unseen", tmp_path / "samples")
    command = commands(world, model, samples)[name]
    (page := tmp_path / "notes.html").write_text("<!doctype html>\n<title>My notes</title>")
    (rule := tmp_path / "mine.yar").write_text("// mine\nrule mine { condition: true }")
    os.mkfifo(fifo := tmp_path / "fifo")
    victims = [next((samples / "elm").iterdir()), page, rule, *([model] if name in ("rules", "report") else [])]
    before = [path.read_bytes() for path in victims]
    for path in (*victims, fifo, samples, tmp_path / "absent" / "output"):
        with pytest.raises(SettingError, match=path.name):
            kinsift(*command(path))
    assert [path.read_bytes() for path in victims] == before
    assert fifo.is_fifo()
    for _ in range(2):
        kinsift(*command(tmp_path / "output"))
    assert (tmp_path / "output").stat().st_size


def test_an_earlier_output_that_is_also_an_input_is_kept(world, model, tmp_path):
    kinsift("report", model, world / "new", "-o", page := tmp_path / "page.html")
    with pytest.raises(SettingError, match="is an input"):
        kinsift("report", model, page, "-o", page)


def test_the_scratch_of_a_killed_run_is_cleared_and_that_of_a_live_one_is_not(tmp_path):
    script = (
        "import os, pathlib, sys; from kinsift._util.atomic import replacing\n"
        "with replacing(pathlib.Path(sys.argv[1])) as partial: partial.write_text('half'); os._exit(9)"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "killed"], check=False)
    (users := tmp_path / ".download.part").touch()
    assert len(list(tmp_path.iterdir())) == 2
    with replacing(tmp_path / "slow") as slow, replacing(tmp_path / "quick"):
        assert slow.exists()
    assert sorted(tmp_path.iterdir()) == [users, tmp_path / "quick", tmp_path / "slow"]


def test_a_failed_write_names_the_users_file(tmp_path):
    with pytest.raises(OSError, match=r"absent/model") as raised, replacing(tmp_path / "absent" / "model"):
        pass
    assert ".part" not in str(raised.value)
