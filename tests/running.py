"""The command line and a browser, as the tests of several areas drive them."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest
from typer.testing import CliRunner

COMMAND = [sys.executable, "-m", "kinsift"]


def kinsift(*arguments):
    """Run a command in this process. An error that the command would print in one line is raised."""
    from kinsift.cli.main import app

    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result


def records(*arguments):
    return [json.loads(line) for line in kinsift(*arguments, "--format", "jsonl").stdout.splitlines()]


def process(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.run([*COMMAND, *map(str, arguments)], text=True, timeout=300, **pipes | options)


@contextmanager
def serving(model, *options, **environment):
    """A client of `kinsift serve`. Its `server` is the process."""
    pytest.importorskip("fastapi", reason="the extra `serve` is not installed")
    httpx = pytest.importorskip("httpx", reason="httpx is the tests' client")
    command = [*COMMAND, "serve", model, "--port", "0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | environment) as server:
        try:
            said = server.stderr.readline()
            assert said.startswith("Serving "), said
            url = said.split()[-1]
            with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
                client.server = server
                yield client
        finally:
            server.terminate()
        assert "Traceback" not in (log := server.stderr.read()), log


@contextmanager
def chromium():
    playwright = pytest.importorskip("playwright.sync_api", reason="Playwright drives the browser")
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH")
    offline = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=program, args=offline) as browser,
    ):
        yield browser


@contextmanager
def page_in(browser, **settings):
    """A page that must end without script errors or dialogs. Its requests are collected in `page.requests`."""
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"], **settings) as context:
        page, errors = context.new_page(), []
        page.requests = []
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("dialog", lambda dialog: (errors.append("a dialog opened"), dialog.dismiss()))
        page.on("request", lambda request: page.requests.append(request.url))
        yield page
        assert errors == []
