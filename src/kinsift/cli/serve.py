"""`kinsift serve`."""

from __future__ import annotations

import os
from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec
from typing import Annotated

import typer

from kinsift.cli import options as opt
from kinsift.cli.console import say
from kinsift.cli.reading import with_reading_options
from kinsift.cli.remembering import opened_for_discovery
from kinsift.errors import SettingError
from kinsift.inputs.options import Limits, ReadOptions

# Unless the options say otherwise. They are lower than the commands', since others wait for an upload's worker.
UNPACKED_BYTES = 1 << 30
EXPANSION = 8  # times the upload limit, if that is more
MEMBERS = 100_000


@with_reading_options
def serve(
    model_path: opt.ModelPath,
    host: Annotated[str, typer.Option(help="Any but loopback needs the variable KINSIFT_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8471,
    allow_host: Annotated[list[str] | None, typer.Option(help="A name by which clients call the service.")] = None,
    max_upload: Annotated[int, typer.Option(min=1, help="In MiB.")] = 128,
    max_queue: Annotated[int, typer.Option(min=1, help="Requests that may be under way at once.")] = 64,
    collection: opt.CollectionToWrite = None,
    edit: Annotated[bool, typer.Option("--edit", help="Let the page enrol a cluster into the model.")] = False,
    *,
    reading: ReadOptions,
) -> None:
    """Answer over HTTP, with a workbench for the browser. Uploads are never run, and their bytes never kept."""
    if not all(map(find_spec, ("fastapi", "uvicorn", "prometheus_client"))):
        raise SettingError("the service needs FastAPI: pip install 'kinsift[serve]'")
    import socket

    import uvicorn

    from kinsift.analysis.service import Service
    from kinsift.server.app import create_app
    from kinsift.server.guard import Policy
    from kinsift.server.workbench import Workbench

    policy = Policy(host, os.environ.get("KINSIFT_TOKEN"), tuple(allow_host or ()), max_upload << 20, max_queue)
    reading = _for_uploads(reading, policy.upload_bytes)
    family, name = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    database = opened_for_discovery(model_path, collection) if collection else None
    with (
        closing(Service(model_path, reading, database)) as service,
        socket.create_server((host, port), family=family) as listener,
    ):
        # Or the body of each reply would wait 40 ms for its header to be acknowledged.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        app = create_app(service, Workbench(service, edit), policy, reading.workers)
        say(f"Serving {model_path} at http://{name}:{listener.getsockname()[1]}")
        uvicorn.Server(uvicorn.Config(app, log_level="warning", server_header=False, ws="none")).run([listener])


def _for_uploads(reading: ReadOptions, upload_bytes: int) -> ReadOptions:
    if reading.scheduler:
        raise SettingError("the service reads uploads itself, so it takes no --scheduler")
    limits = reading.limits
    if limits.unpacked_bytes == Limits.unpacked_bytes:
        limits = replace(limits, unpacked_bytes=max(UNPACKED_BYTES, EXPANSION * upload_bytes))
    if limits.members == Limits.members:
        limits = replace(limits, members=MEMBERS)
    return replace(reading, limits=limits)
