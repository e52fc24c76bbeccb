"""On a real scheduler and two workers, each a process of its own, on loopback."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import Future
from pathlib import Path

import psutil
import pytest
from compiled import lay_out, program
from input_files import TABLE, zipped
from wrapped_files import mail

from kinsift import OpenSetClassifier
from kinsift.errors import InputError
from kinsift.inputs import cluster
from kinsift.inputs.batches import Limits, ReadOptions, read_all, read_batches, run_on_cluster
from kinsift.model.classify import classify_paths

pytest.importorskip("distributed", reason="the cluster extra")
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, folder):
        self.folder, self.store, self.processes = folder, folder / "store", []
        self._start("dask_scheduler", "--port", "0")
        while not (folder / "scheduler.json").exists() or not (folder / "scheduler.json").read_text().endswith("}"):
            assert self.processes[0].poll() is None
            time.sleep(0.1)
        self.address = json.loads((folder / "scheduler.json").read_text())["address"]

    def _start(self, module, *arguments):
        command = [sys.executable, "-m", f"distributed.cli.{module}", "--scheduler-file", "scheduler.json"]
        path = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
        environment = os.environ | {"KINSIFT_CACHE": str(self.store), "PYTHONPATH": path}
        self.processes.append(
            subprocess.Popen(
                [*command, *LOOPBACK, *arguments], cwd=self.folder, env=environment, stderr=subprocess.DEVNULL
            )
        )

    def two_workers(self):
        for _ in range(2 - sum(worker.poll() is None for worker in self.processes[1:])):
            self._start("dask_worker", "--nthreads", "1", "--no-nanny", "--memory-limit", "0")
        with cluster.connect(self.address) as client:
            client.wait_for_workers(2, timeout=120)
        return self

    def entries(self):
        return {path: path.stat().st_ino for path in self.store.rglob("[0-9a-f]" * 64)}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    started = Cluster(tmp_path_factory.mktemp("cluster"))
    yield started
    for process in started.processes:
        process.kill()
        process.wait()


@pytest.fixture
def dask(running, monkeypatch):
    monkeypatch.setattr(cluster, "_CHUNK_FILES", 3)
    return running.two_workers()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    paths = sorted(lay_out(tmp_path_factory.mktemp("train")).glob("*/*"))
    return OpenSetClassifier().fit(paths, [path.parent.name for path in paths])


def pile(folder, count):
    """Programs that differ from those of any other test, and a few files that are none."""
    for number in range(count):
        data = program(("alder", "birch", "hazel")[number % 3]).read_bytes() + f"{folder}{number}".encode()
        (folder / f"{number:03}").write_bytes(b"junk" if number % 10 == 7 else data)
    return folder


def test_the_cluster_gives_the_local_verdicts_in_the_local_order(dask, model, tmp_path, monkeypatch):
    members = {path.name: path.read_bytes() for path in pile(tmp_path, 20).iterdir()}
    (tmp_path / "large.zip").write_bytes(zipped(members, "infected"))
    (tmp_path / "small.zip").write_bytes(zipped({"x": members["000"]}))
    (tmp_path / "wrapped.eml").write_bytes(mail(members | {"carrier": members["002"] + members["001"]}))
    monkeypatch.setattr(cluster, "_CHUNK_BYTES", 30_000)
    monkeypatch.chdir(tmp_path)
    local = list(classify_paths(model.model_, [Path()], ReadOptions()))
    assert {verdict.verdict for verdict in local} == {"known", "unknown", "unsupported", "container"}
    assert {verdict.contains for verdict in local} == {None, ("alder", "birch"), ("birch",)}
    assert [verdict.id for verdict in local[:20]] == sorted(members)
    assert list(classify_paths(model.model_, [Path()], ReadOptions(scheduler=dask.address))) == local


def test_both_workers_work_and_limits_hold(dask, tmp_path):
    def where(pieces):
        return [(os.getpid(), failure.reason) for piece in pieces for failure in piece.batch.failures]

    options = ReadOptions(scheduler=dask.address, limits=Limits(file_bytes=3))
    pids, reasons = zip(*run_on_cluster(where, [pile(tmp_path, 30)], options, kind="program"), strict=True)
    assert len(set(pids) - {os.getpid()}) == 2
    assert reasons == ("past the file size limit of 3 bytes",) * 30


def test_training_on_the_cluster_gives_the_same_model(dask, model, tmp_path):
    paths = sorted(lay_out(tmp_path).glob("*/*"))
    remote = OpenSetClassifier(scheduler=dask.address).fit(paths, [path.parent.name for path in paths])
    assert remote.threshold_ == model.threshold_
    assert remote.novelty_score([program("hazel")]) == model.novelty_score([program("hazel")])


def test_a_large_table_is_shared_out_by_rows(dask, tmp_path, monkeypatch):
    (tmp_path / "t.csv").write_text(TABLE)
    monkeypatch.setattr(cluster, "_CHUNK_BYTES", 10)
    batch = read_all([tmp_path], ReadOptions(scheduler=dask.address))
    assert batch.samples["size"].tolist() == [12345, 1234567, 880, 45000]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a path that differs from process to process")
def test_files_that_workers_cannot_see_are_sent(dask, tmp_path, monkeypatch):
    monkeypatch.chdir(pile(tmp_path, 10))
    batch = read_all([Path("/proc/self/cwd")], ReadOptions(scheduler=dask.address), kind="program")
    assert (len(batch.origins), [failure.reason for failure in batch.failures]) == (
        9,
        ["not a program: its type is text"],
    )


def test_killing_a_worker_loses_no_file_and_counts_none_twice(dask, model, tmp_path):
    found = classify_paths(model.model_, [pile(tmp_path, 90)], ReadOptions(scheduler=dask.address))
    first = next(found)
    victim = psutil.Process(next(worker for worker in dask.processes[1:] if worker.poll() is None).pid)
    helpers = victim.children(recursive=True)
    victim.kill()
    assert [first, *found] == list(classify_paths(model.model_, [tmp_path], ReadOptions()))
    assert all(not each.is_running() or each.status() == psutil.STATUS_ZOMBIE for each in helpers)


def test_a_killed_command_resumes_from_the_store(dask, tmp_path):
    command = [
        sys.executable,
        "-m",
        "kinsift",
        "extract",
        pile(tmp_path, 250),
        "--scheduler",
        dask.address,
        "--format",
        "jsonl",
    ]
    before = len(dask.entries())
    with subprocess.Popen(command, stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        first.kill()
    kept = dask.entries()
    assert 0 < len(kept) - before < 225
    lines = subprocess.check_output(command).splitlines()
    assert [json.loads(line)["id"] for line in lines] == [str(path) for path in sorted(tmp_path.iterdir())]
    assert len(dask.entries()) - before == 225
    assert kept.items() <= dask.entries().items()


def test_another_version_on_a_worker_is_refused(dask, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_VERSION", "an old one")
    with pytest.raises(InputError, match="install the same everywhere"):
        list(read_batches([pile(tmp_path, 1)], ReadOptions(scheduler=dask.address)))


def test_a_worker_that_could_not_even_unpickle_a_task_is_refused(dask, tmp_path):
    def replace_module(broken):
        import sys

        sys.modules["kinsift.inputs.cluster"] = None
        if not broken:
            del sys.modules["kinsift.inputs.cluster"]

    with cluster.connect(dask.address) as client:
        client.run(replace_module, True)
        try:
            with pytest.raises(InputError, match="a Dask worker has no kinsift"):
                list(read_batches([pile(tmp_path, 1)], ReadOptions(scheduler=dask.address)))
        finally:
            client.run(replace_module, False)


def test_a_worker_that_may_not_read_the_files_is_sent_their_contents(dask, tmp_path):
    def lock_out(folder):
        from kinsift.inputs.walk import File

        def refusing(file):
            if str(file.content).startswith(folder):
                raise PermissionError(13, "Permission denied")
            return plain(file)

        plain, File.open = File.open, refusing

    def sizes(pieces):
        return [piece.size for piece in pieces if piece.batch.origins]

    with cluster.connect(dask.address) as client:
        client.run(lock_out, str(tmp_path))
    found = run_on_cluster(sizes, [pile(tmp_path, 4)], ReadOptions(scheduler=dask.address), kind="program")
    assert list(found) == [path.stat().st_size for path in sorted(tmp_path.iterdir())]


def test_files_on_which_workers_keep_dying_still_get_a_line(dask, tmp_path, monkeypatch):
    from distributed import KilledWorker

    doomed = Future()
    doomed.set_exception(KilledWorker("task", None, 3))
    monkeypatch.setattr(cluster._Dispatcher, "_submit", lambda *_: doomed)
    batch = read_all([pile(tmp_path, 4)], ReadOptions(scheduler=dask.address))
    assert ["kept dying" in failure.reason for failure in batch.failures] == [True] * 4


def test_a_lost_scheduler_is_named(dask, tmp_path, monkeypatch):
    """Last, because it ends the cluster."""
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 2)
    options = ReadOptions(scheduler=dask.address)
    found = run_on_cluster(iter, [pile(tmp_path, 90)], options, kind="program")
    next(found)
    dask.processes[0].kill()
    with pytest.raises(InputError, match="was lost"):
        list(found)
    with pytest.raises(InputError, match="no Dask scheduler answers"):
        list(read_batches([tmp_path], options))
