import os
import pickle
import signal
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from kinsift.inputs.options import Limits
from kinsift.inputs.workers import launch
from kinsift.inputs.workers.ordered import flat_map_in_order
from kinsift.inputs.workers.pool import TaskFailed, Workers


@pytest.fixture(
    autouse=True, params=sorted({False, launch.CAN_FORK}), ids=lambda forks: "forked" if forks else "spawned"
)
def forks(request, monkeypatch):
    monkeypatch.setattr(launch, "CAN_FORK", request.param)
    return request.param


def ends_soon(pid):
    with suppress(psutil.NoSuchProcess):
        for _ in range(600):
            if psutil.Process(pid).status() == psutil.STATUS_ZOMBIE:
                return True
            time.sleep(0.05)
        return False
    return True


@pytest.mark.parametrize(
    ("task", "limits", "reason"),
    [
        ("crash", Limits(), r"the reader crashed \((Segmentation|exit)"),
        ("hang", Limits(seconds=0.5), "past the time limit of 0.5 seconds"),
        ("sleep", Limits(seconds=0.5), "past the time limit of 0.5 seconds"),
        ("swell", Limits(memory_bytes=100 << 20), "past the memory limit of 100 MiB"),
        ("fail", Limits(), "KeyError"),
    ],
)
def test_a_bad_task_costs_only_itself(task, limits, reason):
    with closing(Workers(limits)) as workers:
        with pytest.raises(TaskFailed, match=reason):
            list(workers.run(f"worker_tasks:{task}"))
        (pid,) = workers.run("worker_tasks:own_id")
        assert pid != os.getpid()
        assert list(workers.run("worker_tasks:own_id")) == [pid]
    assert ends_soon(pid)


def test_a_worker_that_died_while_idle_is_not_blamed_on_the_next_file():
    with closing(Workers(Limits())) as workers:
        (pid,) = workers.run("worker_tasks:own_id")
        psutil.Process(pid).kill()
        assert list(workers.run("worker_tasks:own_id")) != [pid]


@pytest.mark.skipif(os.name == "nt", reason="POSIX signals")
@pytest.mark.parametrize(("stop", "task"), [("SIGINT", "sleep"), ("SIGKILL", "sleep"), ("SIGKILL", "hang")])
def test_no_worker_outlives_a_script_that_has_no_main_guard(stop, task, tmp_path, forks):
    script = tmp_path / "script.py"
    script.write_text(
        f"import sys; sys.path.append({str(Path(__file__).parents[1])!r})\n"
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"from kinsift.inputs.workers import launch; launch.CAN_FORK = {forks}\n"
        "from contextlib import closing\n"
        "from kinsift.inputs.workers.pool import Limits, Workers\n"
        "with closing(Workers(Limits(seconds=1.5))) as workers:\n"
        f"    for pid in workers.run('worker_tasks:{task}'): print(pid, flush=True)\n"
    )
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        pid = int(parent.stdout.readline())
        parent.send_signal(getattr(signal, stop))
    assert ends_soon(pid)


def test_workers_are_started_again_after_their_server_was_killed(forks):
    with closing(Workers(Limits())) as workers:
        (pid,) = workers.run("worker_tasks:own_id")
        for process in [psutil.Process(pid).parent()] * forks + [psutil.Process(pid)]:
            process.kill()
            assert ends_soon(process.pid)
        assert list(workers.run("worker_tasks:own_id")) != [pid]


@pytest.mark.skipif(os.name == "nt", reason="asks a POSIX pipe what it holds")
def test_a_worker_leaves_its_pipe_alone_during_a_task():
    """On Windows a pending read would hang the loading of NumPy."""
    import fcntl
    import termios

    with closing(Workers(Limits())) as workers:
        task = workers.run("worker_tasks:sleep")
        next(task)
        (process,) = workers._busy
        os.write(process.child.stdin.fileno(), b"\x80")
        time.sleep(0.2)
        assert int.from_bytes(fcntl.ioctl(process.child.stdin, termios.FIONREAD, bytes(4)), sys.byteorder) == 1


def test_modules_in_the_working_folder_are_not_imported(tmp_path, monkeypatch):
    (tmp_path / "queue.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", ["", *sys.path])
    with closing(Workers(Limits())) as workers:
        assert len(list(workers.run("worker_tasks:own_id"))) == 1


def test_results_keep_their_order_and_little_is_read_ahead():
    taken = []

    def items():
        for item in range(60):
            taken.append(item)
            yield item

    def expand(item):
        time.sleep(0.003 * (item % 3))
        return [item] * (item % 7)

    results = flat_map_in_order(expand, items(), threads=3, ahead=2)
    assert next(results) == 1
    assert len(taken) <= 8
    assert [1, *results] == [item for item in range(60) for _ in range(item % 7)]


def test_an_error_in_a_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(flat_map_in_order(lambda item: [1 / item], [1, 0], threads=2, ahead=1))


def test_a_server_that_started_early_serves_the_first_workers_or_else_is_ended(forks):
    if not forks:
        pytest.skip("spawned workers have no server")
    with launch.starting_early(5, ["json"]):
        (server,) = launch._early
        launcher = launch.Launcher(5)
        child = launcher.start([])
        with child.stdin, child.stdout:
            assert psutil.Process(pickle.load(child.stdout)).ppid() == server.process.pid
        child.wait()
        launcher.close()
    with launch.starting_early(5, ["json"]):
        (unused,) = launch._early
    assert unused.process.poll() is not None
