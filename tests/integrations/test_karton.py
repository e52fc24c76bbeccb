"""The consumer between a real Redis, a real S3 server and Karton's own router, all on loopback."""

import hashlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import zipfile
from contextlib import ExitStack, contextmanager, suppress

import pytest
from running import COMMAND, process, records

karton = pytest.importorskip("karton.core", reason="the extra `karton` is not installed")
PATIENCE_SECONDS = 180
# With the keys given, boto3 has no cause to ask a cloud's metadata service. This makes sure of it.
ENVIRONMENT = {"AWS_EC2_METADATA_DISABLED": "true", "NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
SETTINGS = """[s3]
address = http://127.0.0.1:{s3}
access_key = test
secret_key = secret
bucket = karton
[redis]
host = 127.0.0.1
port = {redis}
"""


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def started(command, folder):
    with (
        (folder / "log").open("a") as log,
        subprocess.Popen(
            list(map(str, command)), cwd=folder, stdout=log, stderr=log, start_new_session=True
        ) as running,
    ):
        try:
            yield running
        finally:
            os.killpg(running.pid, signal.SIGKILL)


def eventually(attempt, *errors):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(*errors):
            if result := attempt():
                return result
        time.sleep(0.2)
    pytest.fail("the servers did not answer in time; the test's folder has their log")


def s3_server(folder, port):
    keys = [{"accessKey": "test", "secretKey": "secret"}]
    (folder / "s3.json").write_text(
        json.dumps({"identities": [{"name": "test", "credentials": keys, "actions": ["Admin"]}]})
    )
    names = [f"{part}.port{grpc}" for part in ("master", "volume", "filer") for grpc in ("", ".grpc")] + [
        "s3.port.grpc"
    ]
    ports = [f"-{name}={each}" for name, each in zip(names, free_ports(len(names)), strict=True)]
    local = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0"]
    small = ["-master.volumeSizeLimitMB=8", "-master.peers=none", "-volume.minFreeSpace=0"]
    return ["weed", "server", "-dir=.", "-s3", f"-s3.port={port}", "-s3.config=s3.json", *local, *small, *ports]


@pytest.fixture
def pipeline(tmp_path, monkeypatch):
    """Karton's settings, once its servers and its router run."""
    from botocore.exceptions import BotoCoreError, ClientError
    from redis import RedisError

    if missing := [name for name in ("redis-server", "weed") if not shutil.which(name)]:
        pytest.skip(f"{missing[0]} is not on the PATH (conda-forge has redis-server and seaweedfs)")
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    redis, s3 = free_ports(2)
    (file := tmp_path / "settings.ini").write_text(SETTINGS.format(redis=redis, s3=s3))
    with (
        started(["redis-server", "--bind", "127.0.0.1", "--port", redis, "--save", ""], tmp_path),
        started(s3_server(tmp_path, s3), tmp_path),
    ):
        backend = eventually(lambda: karton.Producer(karton.Config(str(file)), "test").backend, RedisError)
        eventually(lambda: backend.s3.create_bucket(Bucket="karton"), BotoCoreError, ClientError)
        with started([sys.executable, "-m", "karton.system", "--config-file", file], tmp_path):
            yield file


def test_samples_come_out_tagged_as_the_mwdb_reporter_takes_them(world, model, pipeline, tmp_path):
    class Reporter(karton.Consumer):
        identity = "karton.mwdb-reporter"
        filters = [{"type": "sample", "stage": "analyzed"}]  # noqa: RUF012

        def process(self, task):
            raise NotImplementedError

    config = karton.Config(str(pipeline))
    reporter, classifier = Reporter(config), karton.Producer(config, "karton.classifier")
    reporter.backend.register_bind(reporter._bind)
    birch, elms = world / "new" / "birch" / "birch-3.pe64", sorted(world.glob("unseen/elm/*"))
    (damaged := tmp_path / "damaged").write_bytes(b"MZ")
    with zipfile.ZipFile(both := tmp_path / "both.zip", "w") as archive:
        archive.write(birch, "a.exe")
        archive.write(elms[2], "b")

    with started([*COMMAND, "karton", model, "--config-file", pipeline], tmp_path):
        eventually(lambda: any(bind.identity == "karton.kinsift" for bind in reporter.backend.get_binds()))
        for path in (damaged, birch, elms[0], elms[1], both):
            headers = {"type": "sample", "stage": "recognized", "kind": "archive" if path == both else "runnable"}
            classifier.send_task(
                karton.Task(headers, payload={"sample": karton.Resource(path.name, path.read_bytes())})
            )
        tasks = [eventually(lambda: reporter.backend.consume_routed_task(reporter.identity)) for _ in range(4)]
        sample = tasks[0].get_resource("sample")
        assert (sample.content, sample.sha256) == (birch.read_bytes(), hashlib.sha256(birch.read_bytes()).hexdigest())

    (cluster,) = records("status", model)[0]["growing"]
    assert cluster["size"] == 3
    assert {task.get_resource("sample").name: task.get_payload("tags") for task in tasks} == {
        birch.name: ["kinsift:birch"],
        elms[0].name: ["kinsift:unknown", f"kinsift:cluster:{cluster['cluster']}"],
        elms[1].name: ["kinsift:unknown", f"kinsift:cluster:{cluster['cluster']}"],
        both.name: ["kinsift:contains:birch", f"kinsift:contains:cluster:{cluster['cluster']}"],
    }
    assert "known; nearest birch, score" in tasks[0].get_payload("comments")[0]
    assert tasks[0].headers["origin"] == "karton.kinsift"
    assert "Traceback" not in (tmp_path / "log").read_text()


def test_missing_settings_and_a_stopped_redis_are_put_in_words(model, tmp_path):
    (file := tmp_path / "settings.ini").write_text("[redis]\nhost = 127.0.0.1\n")
    assert "Missing S3 configuration" in process("karton", model, "--config-file", file, cwd=tmp_path).stderr
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        file.write_text(SETTINGS.format(redis=closed.getsockname()[1], s3=closed.getsockname()[1]))
        done = process("karton", model, "--config-file", file, cwd=tmp_path, env=os.environ | ENVIRONMENT)
    assert (done.returncode, "cannot reach Karton's Redis" in done.stderr) == (2, True)
