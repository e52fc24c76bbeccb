"""The page and the routes behind it. They are the page's own, and no part of the service's interface."""

import json
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import closing
from typing import Annotated, Any
from urllib.parse import unquote

import anyio
from fastapi import APIRouter, Body, Header, Query, Request, Response
from fastapi.responses import HTMLResponse, StreamingResponse
from fastapi.routing import APIRoute

from kinsift.analysis.collection.browsing import Asked, Column
from kinsift.errors import KinsiftError
from kinsift.outputs.report.page import render
from kinsift.outputs.text import printable
from kinsift.server.guard import Policy
from kinsift.server.messages import AsciiJSON, Upload
from kinsift.server.wording import without_options
from kinsift.server.workbench import View, Workbench

Text = Annotated[str, Body(embed=True, max_length=1000)]
Page = Annotated[str, Header(alias="Page-Id", max_length=100)]
MOST_PASSWORDS = 20


class _PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def with_worded_refusals(request: Request) -> Response:
            try:
                return await handle(request)
            except KinsiftError as error:
                return AsciiJSON({"detail": _worded(error)}, 409)

        return with_worded_refusals


def _worded(error: KinsiftError) -> str:
    return printable(without_options(str(error)))


def page_routes(
    workbench: Workbench, policy: Policy, turns: anyio.CapacityLimiter, count: Callable[[str], None]
) -> APIRouter:
    routes = APIRouter(route_class=_PageRoute)

    @routes.get("/")
    def home() -> Response:
        """It is open to all, so it holds nothing of the model."""
        return HTMLResponse(render(None, needs_token=bool(policy.token)), headers={"X-Frame-Options": "DENY"})

    @routes.get("/page/state")
    def state(page: Page = "") -> Response:
        return AsciiJSON(workbench.state(page) | {"uploadLimit": policy.upload_bytes})

    @routes.post("/page/explain")
    async def explain(file: Upload, page: Page = "", archive_passwords: Annotated[str, Header()] = "") -> Response:
        """A line of JSON for each sample as it is ready, and a last line that says how it ended."""
        passwords = [unquote(each) for each in archive_passwords.split(",") if each][:MOST_PASSWORDS]

        async def lines() -> AsyncIterator[str]:
            ending: dict[str, Any] = {"end": None}
            with closing(workbench.explain(page, file, passwords)) as samples:
                try:
                    while sample := await anyio.to_thread.run_sync(next, samples, None, limiter=turns):
                        count(sample["verdict"])
                        yield json.dumps(sample, allow_nan=False) + "\n"
                except KinsiftError as error:
                    ending["end"] = _worded(error)
            yield json.dumps(ending) + "\n"

        return StreamingResponse(lines(), media_type="application/x-ndjson")

    @routes.post("/page/overview")
    def overview(keys: Annotated[list[str], Body(embed=True)], with_map: bool = True, page: Page = "") -> Response:
        return AsciiJSON(workbench.overview(page, keys, with_map))

    @routes.post("/page/close")
    def close(page: Page = "") -> None:
        workbench.desks.clear(page)

    @routes.get("/page/samples")
    def samples(
        search: str = "",
        verdict: str | None = None,
        cluster: str | None = None,
        sort: Column | None = None,
        descending: bool = False,
        first: Annotated[int, Query(ge=0)] = 0,
        chosen: str | None = None,
        seek: bool = False,
    ) -> Response:
        return AsciiJSON(workbench.samples(Asked(search, verdict, cluster, sort, descending, first, chosen, seek)))

    @routes.get("/page/status")
    def status() -> Response:
        return AsciiJSON(workbench.status())

    @routes.get("/page/sample")
    def sample(view: View, key: str, page: Page = "") -> Response:
        return AsciiJSON(workbench.sample(page, view, key))

    @routes.get("/page/compare")
    def compare(first: str, second: str, page: Page = "") -> Response:
        return AsciiJSON(workbench.compare(page, first, second))

    @routes.get("/page/cluster")
    def cluster(view: View, id: str, page: Page = "") -> Response:
        return AsciiJSON(workbench.cluster(page, view, id))

    @routes.get("/page/families")
    def families() -> Response:
        return AsciiJSON(workbench.families.overview())

    @routes.get("/page/family")
    def family(place: Annotated[int, Query(ge=0)], model: str, rule: bool = False) -> Response:
        return AsciiJSON(workbench.family(place, model, rule))

    @routes.post("/page/preview")
    def preview(view: View, cluster: Text, family: Text, page: Page = "") -> Response:
        return AsciiJSON(workbench.preview(page, view, cluster, family))

    @routes.post("/page/name")
    def name(view: View, cluster: Text, family: Text, previewed: Text, page: Page = "") -> Response:
        return AsciiJSON(workbench.name(page, view, cluster, family, previewed))

    @routes.post("/page/undo")
    def undo(receipt: Text, page: Page = "") -> None:
        workbench.undo(page, receipt)

    return routes
