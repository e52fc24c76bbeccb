"""The page and the routes behind it. They are the page's own, and no part of the service's interface."""

import json
from collections.abc import AsyncIterator, Callable
from contextlib import closing
from typing import Annotated, Any
from urllib.parse import unquote

import anyio
from fastapi import APIRouter, Body, Header, Query, Response
from fastapi.responses import HTMLResponse, StreamingResponse

from kinsift.analysis.collection.browsing import Asked, Column
from kinsift.errors import KinsiftError
from kinsift.outputs.report.page import render
from kinsift.server.guard import Policy
from kinsift.server.messages import AsciiJSON, Upload
from kinsift.server.workbench import View, Workbench

Text = Annotated[str, Body(embed=True, max_length=1000)]


def page_routes(
    workbench: Workbench, policy: Policy, turns: anyio.CapacityLimiter, count: Callable[[str], None]
) -> APIRouter:
    routes = APIRouter()
    page = render(None, needs_token=bool(policy.token))  # it is open to all, so it holds nothing of the model

    @routes.get("/")
    def home() -> Response:
        return HTMLResponse(page, headers={"X-Frame-Options": "DENY"})

    @routes.get("/page/state")
    def state() -> Response:
        return AsciiJSON(workbench.state() | {"uploadLimit": policy.upload_bytes})

    @routes.post("/page/explain")
    async def explain(file: Upload, archive_password: Annotated[str, Header()] = "") -> Response:
        """A line of JSON for each sample as it is ready, and a last line that says how it ended."""

        async def lines() -> AsyncIterator[str]:
            ending: dict[str, Any] = {"end": None}
            with closing(workbench.explain(file, unquote(archive_password))) as samples:
                try:
                    while sample := await anyio.to_thread.run_sync(next, samples, None, limiter=turns):
                        count(sample["verdict"])
                        yield json.dumps(sample, allow_nan=False) + "\n"
                except KinsiftError as error:
                    ending["end"] = str(error)
            yield json.dumps(ending) + "\n"

        return StreamingResponse(lines(), media_type="application/x-ndjson")

    @routes.post("/page/overview")
    def overview(keys: Annotated[list[str], Body(embed=True)]) -> Response:
        return AsciiJSON(workbench.overview(keys))

    @routes.get("/page/samples")
    def samples(
        search: str = "",
        verdict: str | None = None,
        cluster: str | None = None,
        sort: Column | None = None,
        descending: bool = False,
        first: Annotated[int, Query(ge=0)] = 0,
    ) -> Response:
        return AsciiJSON(workbench.samples(Asked(search, verdict, cluster, sort, descending, first)))

    @routes.get("/page/status")
    def status() -> Response:
        return AsciiJSON(workbench.status())

    @routes.get("/page/sample")
    def sample(view: View, key: str) -> Response:
        return AsciiJSON(workbench.sample(view, key))

    @routes.get("/page/compare")
    def compare(first: str, second: str) -> Response:
        return AsciiJSON(workbench.compare(first, second))

    @routes.get("/page/cluster")
    def cluster(view: View, id: str) -> Response:
        return AsciiJSON(workbench.cluster(view, id))

    @routes.post("/page/preview")
    def preview(view: View, cluster: Text, family: Text) -> Response:
        return AsciiJSON(workbench.preview(view, cluster, family))

    @routes.post("/page/name")
    def name(view: View, cluster: Text, family: Text, previewed: Text) -> Response:
        return AsciiJSON(workbench.name(view, cluster, family, previewed))

    @routes.post("/page/undo")
    def undo(receipt: Text) -> Response:
        return AsciiJSON(workbench.undo(receipt))

    return routes
