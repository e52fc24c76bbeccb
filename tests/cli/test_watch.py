"""A watched folder: each file is judged once, and only when it is whole."""

import itertools
import json
import math
import shutil
import subprocess
import sys
import threading
from contextlib import closing, suppress
from pathlib import Path

import pytest
from compiled import program
from running import COMMAND, kinsift, records

import kinsift as library
from kinsift.analysis.collection.database import Database
from kinsift.analysis.service import Service
from kinsift.analysis.watching import Watcher, watch
from kinsift.inputs.options import ReadOptions

UNITS = Path(__file__).parents[2] / "systemd"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "incoming").mkdir()
    return tmp_path / "incoming"


def names(lines):
    return [Path(line["id"]).name for line in lines]


def once(model, folder):
    return records("watch", model, folder, "--once", "--settle", "0")


def test_a_restart_judges_only_what_is_new_or_changed(model, folder):
    shutil.copy(program("alder", 3), folder / "a")
    (folder / "b").write_text("no program")
    assert (names(once(model, folder)), once(model, folder)) == (["a", "b"], [])
    (folder / "day 2").mkdir()
    shutil.copy(program("elm"), folder / "day 2" / "c")
    shutil.copy(program("birch", 3), folder / "a")
    assert [line["family"] for line in once(model, folder)] == ["birch", None]


def test_the_model_and_its_collection_are_no_arrivals(model, tmp_path):
    shutil.copy(program("alder", 3), tmp_path / "a")
    assert (names(once(model, tmp_path)), once(model, tmp_path)) == (["a"], [])


def test_a_file_waits_until_it_is_whole_and_meets_the_model_of_that_moment(world, model, folder):
    whole, lines = program("elm", 3).read_bytes(), []
    with closing(Service(model, ReadOptions(jobs=1), Database(folder.with_name("c.db")))) as service:
        watcher = Watcher(service, folder, 0)

        def scan():
            watcher.step(lines.extend, lambda: False)
            return len(lines)

        with watcher.started(lines.extend):
            with pytest.raises(library.SettingError, match="another"), Watcher(service, folder, 0).started(print):
                pass
            for size in (1000, 2000):
                (folder / "a").write_bytes(whole[:size])
                assert scan() == 0
            with (folder / "a").open("ab") as stalled:
                assert sys.platform != "linux" or (scan(), scan()) == (0, 0)
                stalled.write(whole[2000:])
            kinsift("enroll", model, world / "unseen" / "elm" / "elm-0.elf64", "--family", "elm")
            assert (scan(), scan(), scan()) == (0, 1, 1)
    assert lines[0]["family"] == "elm"


def test_lines_that_could_not_be_delivered_come_with_the_next_run(model, folder):
    def fail(_):
        raise BrokenPipeError

    shutil.copy(program("alder", 3), folder / "a")
    with pytest.raises(BrokenPipeError):
        library.watch(model, folder, fail, settle=0, once=True)
    (folder / "a").unlink()
    assert (names(once(model, folder)), once(model, folder)) == (["a"], [])


class Killed(BaseException):
    pass


def test_a_kill_before_any_statement_loses_and_doubles_nothing(model, folder, monkeypatch):
    """Each run gets one statement further than the last. benchmarks/watch_kills.py sends real signals."""
    monkeypatch.setattr("kinsift.analysis.watching.FILES_AT_ONCE", 1)
    lines, left = [], [0]

    def mortal(method):
        def run(*arguments):
            left[0] -= 1
            if left[0] < 0:
                raise Killed
            return method(*arguments)

        return run

    with closing(Service(model, ReadOptions(jobs=1), Database(folder.with_name("c.db")))) as service:
        for name in ("query", "change"):
            monkeypatch.setattr(Database, name, mortal(getattr(Database, name)))
        data = program("alder", 3).read_bytes()
        for allowed in itertools.count():
            (folder / str(allowed)).write_bytes(data + bytes(allowed))
            left[0] = allowed
            with suppress(Killed):
                watch(Watcher(service, folder, 0), lines.extend, Hurried(), once=True)
                break
            left[0] = math.inf
            watch(Watcher(service, folder, 0), lines.extend, Hurried(), once=True)
    left[0] = math.inf
    assert allowed > 10
    assert names(lines) == list(map(str, range(allowed + 1)))
    assert len(records("export", model, "--collection", folder.with_name("c.db"))) == allowed + 1


class Hurried(threading.Event):
    def wait(self, timeout=None):
        return False


def test_a_signal_ends_it_in_good_order(model, folder):
    command = [*COMMAND, "watch", model, folder, "--settle", "0.1", "--format", "jsonl"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as watcher:
        shutil.copy(program("alder", 3), folder / "a")
        line = json.loads(watcher.stdout.readline())
        watcher.terminate()
    assert (line["family"], watcher.returncode, once(model, folder)) == ("alder", 0, [])


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd-analyze checks the units")
@pytest.mark.parametrize("unit", sorted(UNITS.iterdir()), ids=lambda unit: unit.name)
def test_systemd_finds_no_fault_in_the_unit(unit, tmp_path):
    (here := tmp_path / unit.name).write_text(unit.read_text().replace("/opt/kinsift/bin/kinsift", sys.executable))
    checked = subprocess.run(["systemd-analyze", "verify", here], capture_output=True, text=True)
    assert (checked.returncode, [line for line in checked.stderr.splitlines() if unit.name in line]) == (0, [])
