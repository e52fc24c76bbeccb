import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pandas as pd
import pytest
from running import kinsift, records, serving
from toy_samples import toy

import kinsift as library

pytest.importorskip("fastapi", reason="the extra `serve` is not installed")


@pytest.fixture(scope="module")
def folder(world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("serve")
    shutil.copy(world / "model", folder)
    return folder


@pytest.fixture(scope="module")
def client(folder):
    with serving(folder / "model", "--max-upload", "1", KINSIFT_CACHE=str(folder / "store")) as client:
        yield client


@pytest.fixture(scope="module")
def table_client(folder):
    data = toy("table")
    library.OpenSetClassifier().fit(pd.DataFrame(data.x[:, :12:3], columns=list("abcd")), data.y).save(folder / "table")
    with serving(folder / "table", KINSIFT_TOKEN="secret") as client:
        client.headers["Authorization"] = "Bearer secret"
        yield client


@pytest.fixture
def sample(world):
    return world / "new" / "birch" / "birch-3.pe64"


@pytest.mark.parametrize("task", ["classify", "explain"])
def test_a_file_gets_the_commands_answer_and_is_not_kept(client, folder, sample, task):
    reply = client.post(f"/{task}", params={"name": str(sample)}, content=sample.read_bytes())
    assert reply.json() == records(task, folder / "model", sample)
    assert not (folder / "store").exists()
    assert 'kinsift_verdicts_total{verdict="known"}' in client.get("/metrics").text


def test_a_name_is_never_taken_for_a_path(client, sample):
    (line,) = client.post("/classify", params={"name": str(sample)}, content=b"").json()
    assert line["verdict"] == "error"


def test_foreign_hosts_and_origins_and_large_uploads_are_refused(client):
    assert client.get("/health", headers={"Host": "rebound.example"}).status_code == 403
    assert client.post("/classify", headers={"Origin": "https://other.example"}).status_code == 403
    assert client.post("/classify", headers={"Origin": "null"}).status_code == 403
    assert client.post("/classify", content=bytes((1 << 20) + 1)).status_code == 413
    assert client.post("/classify", content=iter([bytes(1 << 19)] * 3)).status_code == 413
    assert client.post("/classify/rows", json=[[1]]).status_code == 409


def test_any_address_but_loopback_needs_a_token():
    from kinsift.server.guard import Policy

    for address in ("0.0.0.0", "::", "", "name.example"):
        with pytest.raises(ValueError, match="KINSIFT_TOKEN"):
            Policy(address)
    policy = Policy("0.0.0.0", "secret", ("Sift.example",))
    assert [policy.allows_host(host) for host in ("sift.example:80", "192.0.2.1:80", "other.example")] == [
        True,
        True,
        False,
    ]


def test_the_token_is_checked(table_client):
    for header in ("", "Bearer wrong", "Basic secret"):
        assert table_client.get("/model", headers={"Authorization": header}).status_code == 401
    assert table_client.get("/model").json()["input"] == "table"


def test_a_full_queue_is_refused_at_once_and_then_drains(world):
    with serving(world / "model", "--max-queue", "1") as client:
        with socket.create_connection((client.base_url.host, client.base_url.port), timeout=120) as holder:
            holder.sendall(
                b"POST /classify HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1\r\nExpect: 100-continue\r\n\r\n"
            )
            assert b" 100 " in holder.recv(999)  # so it holds the one place, and waits for its body
            assert client.post("/classify").status_code == 503
            holder.sendall(b"x")
            assert b" 200 " in holder.recv(999)
        assert any(client.post("/classify").status_code == 200 for _ in range(100))


def test_rows_are_judged_each_on_its_own(table_client):
    rows = [{"id": "mine", "a": 0, "b": 2, "c": 0, "d": 0}, [0, 0, 2, 0], [1], {"a": 1}, [0, "x", 0, 0]]
    found = {
        line["id"]: line["family"] or line["verdict"] for line in table_client.post("/classify/rows", json=rows).json()
    }
    assert found == {"mine": "class1", "1": "class2", "2": "error", "3": "error", "4": "error"}
    assert table_client.post("/explain/rows", json=rows[:1]).json()[0]["evidence"][0]["text"] == "b = 2"


def test_an_enrolment_is_taken_up_without_dropping_a_request(world, client, folder):
    data, replies, enrolled = (world / "unseen" / "elm" / "elm-1.elf64").read_bytes(), [], threading.Event()

    def ask():
        replies.append(client.post("/classify", content=data).json()[0]["family"])

    def keep_asking():
        while not enrolled.is_set() and len(replies) < 5000:
            ask()

    ask()
    asker = threading.Thread(target=keep_asking)
    asker.start()
    kinsift("enroll", folder / "model", world / "unseen" / "elm" / "elm-0.elf64", "--family", "elm")
    enrolled.set()
    asker.join()
    ask()
    assert (replies[0], replies[-1], set(replies)) == (None, "elm", {None, "elm"})
    (folder / "model").write_bytes(b"damaged")
    ask()
    assert (replies[-1], client.get("/health").json()["stale"]) == ("elm", True)
    shutil.copy(world / "model", folder)


def test_with_a_collection_uploads_are_remembered_and_grouped(world, model, tmp_path):
    with serving(model, "--collection", tmp_path / "c.db") as client:
        for task, path in zip(("classify", "explain"), world.glob("unseen/elm/*"), strict=False):
            client.post(f"/{task}", params={"name": path.name}, content=path.read_bytes())
        assert [each["size"] for each in client.get("/page/status").json()["clusters"]] == [2]
    assert records("status", model, "--collection", tmp_path / "c.db")[0]["samples"] == 2


def test_an_undo_takes_back_its_own_naming_alone_and_once(world, model, tmp_path):
    file = tmp_path / "c.db"
    lines = records("discover", model, world / "unseen", "--collection", file)
    clusters = {Path(line["id"]).parent.name: line["cluster"] for line in lines}
    with serving(model, "--edit", "--collection", file) as client:

        def post(route, **body):
            return client.post(f"/page/{route}", params={"view": "collection"}, json=body)

        def name(family):
            asked = {"cluster": clusters[family], "family": family}
            return post("name", previewed=post("preview", **asked).json()["outcome"], **asked).json()["receipt"]

        first, _ = name("elm"), name("ginkgo")
        kinsift("rename", model, "alder", "ash")
        assert [post("undo", receipt=receipt).status_code for receipt in (first, first, "")] == [200, 409, 409]
        assert set(library.load(model).classes_) == {"ash", "birch", "cedar", "dogwood", "ginkgo"}
        assert client.get("/page/samples").json()["counts"] == {"known": 4, "unknown": 8}


def test_a_moved_collection_is_reported_and_a_restored_one_is_taken_up(world, model, tmp_path):
    file, files = tmp_path / "c.db", world.glob("new/*/*")
    with serving(model, "--collection", file) as client:

        def statuses():
            reply = client.post("/classify", content=next(files).read_bytes())
            return reply.status_code, client.get("/health").status_code

        assert statuses() == (200, 200)
        moved = file.rename(tmp_path / "moved.db")
        assert (statuses(), file.exists()) == ((409, 503), False)
        assert "moved or deleted" in client.get("/page/state").json()["fault"]
        shutil.copy(moved, file)
        assert statuses() == (200, 200)
        assert records("status", model, "--collection", file)[0]["samples"] == 2
        file.write_bytes(b"something else" * 100)
        assert client.get("/health").json()["status"] == "failing"
        shutil.copy(moved, file)
        assert statuses() == (200, 200)


def test_without_edit_no_request_changes_the_model(client):
    asked = {"cluster": "c-1", "family": "x", "previewed": "", "receipt": ""}
    for route in ("preview", "name", "undo"):
        reply = client.post(f"/page/{route}", params={"view": "batch"}, json=asked)
        assert (reply.status_code, "--edit" in reply.json()["detail"]) == (409, True)


def test_the_pages_routes_need_the_token_and_the_page_itself_tells_nothing(table_client):
    stranger = {"Authorization": ""}
    for route in ("state", "samples", "status", "sample", "cluster", "compare"):
        assert table_client.get(f"/page/{route}", headers=stranger).status_code == 401
    assert "class1" not in table_client.get("/", headers=stranger).text


def test_schemathesis_finds_no_fault(table_client, tmp_path):
    pytest.importorskip("schemathesis", reason="schemathesis checks the service against its spec")
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{table_client.base_url}/openapi.json"]
    options = ["--checks", "all", "--max-examples", "10", "--seed", "0", "--header", "Authorization: Bearer secret"]
    done = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
