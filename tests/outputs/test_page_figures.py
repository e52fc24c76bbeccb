"""The page shows the commands' own figures, as a report and when served, in Chromium and in Firefox."""

import json
import os
import re
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import pandas as pd
import pytest
from running import chromium, kinsift, page_in, serving
from toy_samples import toy

import kinsift as library

# Sends the files, if there are any, then chooses each row in turn and reads the page.
READ_THE_PAGE = """async (files) => {
  const all = (selector, within = document) => [...within.querySelectorAll(selector)];
  const cells = (row) => all("td", row).map((cell) => cell.textContent);
  if (files.length) {
    const dropped = new DataTransfer();
    for (const [name, bytes] of files) dropped.items.add(new File([new Uint8Array(bytes)], name));
    document.querySelector("#file").files = dropped.files;
    document.querySelector("#file").dispatchEvent(new Event("change"));
    while (!all("#clusters article").length) await new Promise((resume) => setTimeout(resume, 100));
  }
  const samples = all("#samples tbody tr").map((row) => {
    row.click();
    const facts = all("#detail > table").slice(1).flatMap((table) => all("tr", table).map(cells));
    const [name, nearest] = [".name", ".nearest"].map((part) => row.querySelector(part)?.textContent ?? "-");
    const [, verdict, , cluster, score] = cells(row);
    return [name, verdict, nearest, cluster, score, facts, all("#detail .composition")[0]?.textContent ?? ""];
  });
  return { samples, counts: all("#counts button").map((b) => b.textContent), scores: all("#scores")[0].textContent };
}"""
# Firefox reaches no other machine: its services are off, and whatever is left goes to a proxy that refuses it.
FIREFOX_SETTINGS = {
    "network.proxy.type": 1,
    "network.proxy.socks": "127.0.0.1",
    "network.proxy.socks_remote_dns": True,
    "network.proxy.failover_direct": False,
    "network.proxy.allow_bypass": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disablePrefetch": True,
    "network.trr.mode": 5,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "browser.region.network.url": "",
    "datareporting.policy.dataSubmissionEnabled": False,
    "marionette.port": 0,
}


@contextmanager
def in_chromium(_):
    with chromium() as browser, page_in(browser) as page:

        def read(address, files):
            page.goto(address)
            return page.evaluate(READ_THE_PAGE, files)

        yield read


@contextmanager
def in_firefox(profile):
    """Through Marionette, Firefox's own protocol: messages of JSON, each after its length."""
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("Firefox is not on the PATH")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        settings = FIREFOX_SETTINGS | {"network.proxy.socks_port": closed.getsockname()[1]}
        (profile / "user.js").write_text(
            "".join(f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in settings.items())
        )
        command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
        environment = os.environ | {"HOME": str(profile), "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}
        with subprocess.Popen(
            command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as firefox:
            try:
                with marionette(firefox, profile / "MarionetteActivePort") as ask:
                    ask("WebDriver:NewSession", timeouts={"script": 120_000})

                    def read(address, files):
                        ask("WebDriver:Navigate", url=address)
                        script = f"return ({READ_THE_PAGE})(arguments[0])"
                        return ask("WebDriver:ExecuteScript", script=script, args=[files])["value"]

                    yield read
            finally:
                firefox.terminate()


@contextmanager
def marionette(firefox, port_file):
    deadline = time.monotonic() + 180
    while not (port_file.exists() and port_file.read_text()):
        assert firefox.poll() is None and time.monotonic() < deadline, "Firefox did not start"
        time.sleep(0.1)
    with (
        socket.create_connection(("127.0.0.1", int(port_file.read_text())), 180) as link,
        link.makefile("rb") as replies,
    ):

        def receive():
            length = b"".join(iter(lambda: replies.read(1) or b":", b":"))
            return json.loads(replies.read(int(length)))

        def ask(name, **parameters):
            message = json.dumps([0, 1, name, parameters]).encode()
            link.sendall(b"%d:%s" % (len(message), message))
            _, _, error, result = receive()
            assert error is None, error
            return result

        receive()
        yield ask


@pytest.fixture(scope="module", params=[in_chromium, in_firefox])
def read(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("profile")) as read:
        yield read


def printed(*arguments):
    return kinsift(*arguments).stdout.splitlines()


def assert_as_printed(shown, model, names):
    """Against the text that the commands print, so that no rounding of the test's own comes between."""
    table = [re.split(r"\s{2,}", line) for line in printed("classify", model, *names)[1:]]
    by_id = {row[0]: row for row in shown["samples"]}
    assert {id: [row[1], row[2], row[4]] for id, row in by_id.items()} == {
        id: [verdict, nearest, score] for verdict, _, nearest, score, id, *_ in table
    }
    for verdict in ("known", "unknown"):
        assert f"{[row[0] for row in table].count(verdict)}{verdict}" in shown["counts"]
    for block in "\n".join(printed("explain", model, *names)).strip().split("\n\n"):
        head, *lines = block.splitlines()
        row = by_id[head.split(": ")[0]]
        assert row[6] == next((line.split("made of ")[1] for line in lines if "made of " in line), "")
        listed = sorted(line.split() for line in lines if line.startswith("    "))
        assert sorted(" ".join(cells).split() for cells in row[5]) == listed
    threshold = next(line.split()[1] for line in printed("info", model) if line.startswith("threshold"))
    assert f"threshold {threshold}" in shown["scores"]


def test_programs(read, world, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = [shutil.copy(path, path.name) for path in (*world.glob("new/[ab]*/*"), *world.glob("unseen/elm/*"))]
    kinsift("report", model, *names, "-o", "r.html")
    clusters = {
        line["id"]: line["cluster"] or ""
        for line in map(json.loads, printed("discover", model, *names, "--format", "jsonl"))
    }
    with serving(model) as client:
        served = read(str(client.base_url), [[name, list((tmp_path / name).read_bytes())] for name in names])
    for shown in (read((tmp_path / "r.html").as_uri(), []), served):
        assert_as_printed(shown, model, names)
        assert {row[0]: row[3] for row in shown["samples"]} == clusters


def test_rows_with_far_scores(read, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, columns = toy("table"), [f"c{number}" for number in range(24)]
    library.OpenSetClassifier().fit(pd.DataFrame(data.x, columns=columns), data.y).save("model")
    rows = pd.DataFrame([*data.test[::12], data.test[0] * 1e6], columns=columns)
    rows.assign(id=[f"row{number}" for number in range(len(rows))]).to_csv("rows.csv", index=False)
    kinsift("report", "model", "rows.csv", "-o", "r.html")
    assert_as_printed(read((tmp_path / "r.html").as_uri(), []), "model", ["rows.csv"])
