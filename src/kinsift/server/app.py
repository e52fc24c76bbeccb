"""The routes, and through their types the OpenAPI spec."""

import time
from collections.abc import Callable
from typing import Annotated, Any

import anyio
import prometheus_client as prometheus
from fastapi import Body, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel, StrictBool, StrictFloat, StrictInt, StrictStr
from starlette.background import BackgroundTask
from starlette.requests import ClientDisconnect

from kinsift import __version__
from kinsift.analysis.explain.evidence import Evidence, Neighbour, Node
from kinsift.analysis.service import Service
from kinsift.errors import KinsiftError
from kinsift.model.summary import summary
from kinsift.model.verdicts import NOT_BENIGN, Verdict
from kinsift.outputs.text import printable
from kinsift.server.guard import Guard, Policy
from kinsift.server.messages import AsciiJSON, Upload
from kinsift.server.page_routes import page_routes
from kinsift.server.workbench import Workbench

Cell = StrictInt | StrictFloat | StrictStr | StrictBool | None
Rows = Annotated[list[dict[str, Cell] | list[Cell]], Body(description="Table rows, as objects or lists, or traces.")]


class Problem(BaseModel):
    detail: str


class Health(BaseModel):
    status: str
    reloads: int
    stale: bool


class Explained(BaseModel, extra="allow"):
    """A verdict's fields, and these."""

    neighbours: list[Neighbour]
    evidence: list[Evidence]
    new: list[Evidence]
    attended: list[Evidence]
    neighbourhood: list[Node]
    set_aside: dict[str, int]
    composition: dict[str, float] = {}


_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem, "description": why}
    for status, why in {
        400: "The body cannot be parsed.",
        401: "The token is missing or wrong.",
        403: "A foreign Host or Origin.",
        408: "The upload stalled.",
        409: "The model does not take such input, or so many samples at once, or the collection cannot be written.",
        413: "The upload is too large.",
        422: "The request is not as specified.",
        503: "The queue is full: try again.",
    }.items()
}
_BINARY = {"requestBody": {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}}


def create_app(service: Service, workbench: Workbench, policy: Policy, workers: int) -> FastAPI:
    # The stock documentation pages load their scripts from the internet.
    app = FastAPI(title="kinsift", version=__version__, description=NOT_BENIGN, docs_url=None, redoc_url=None)
    app.add_middleware(Guard, policy=policy)
    bearer = [Depends(HTTPBearer())] if policy.token else []  # for the spec: the guard checks the token
    guarded: dict[str, Any] = {"responses": _REFUSALS, "dependencies": bearer}
    turns, registry = anyio.CapacityLimiter(workers), prometheus.CollectorRegistry()
    prometheus.ProcessCollector(registry=registry)
    verdicts = prometheus.Counter("kinsift_verdicts", "Samples judged.", ["verdict"], registry=registry)
    seconds = prometheus.Histogram("kinsift_request_seconds", "Waiting and work.", ["task"], registry=registry)
    waiting = prometheus.Gauge("kinsift_requests_waiting", "Requests without a worker yet.", registry=registry)
    waiting.set_function(lambda: turns.statistics().tasks_waiting)

    async def answer(task: Callable[[Any], list[Any]], request: Any) -> Response:
        start = time.perf_counter()
        records = await anyio.to_thread.run_sync(lambda: [result.record() for result in task(request)], limiter=turns)
        seconds.labels(task.__name__).observe(time.perf_counter() - start)
        for record in records:
            verdicts.labels(record["verdict"]).inc()
        groups = service.remembers and any(record["verdict"] == "unknown" for record in records)
        return AsciiJSON(records, background=BackgroundTask(service.group) if groups else None)

    @app.post("/classify", response_model=list[Verdict], openapi_extra=_BINARY, **guarded)
    async def classify_file(file: Upload) -> Response:
        """A verdict for each sample in a program, archive, table or other file, sent as the body."""
        return await answer(service.classify, file)

    @app.post("/explain", response_model=list[Explained], openapi_extra=_BINARY, **guarded)
    async def explain_file(file: Upload) -> Response:
        """The same, with each verdict's evidence."""
        return await answer(service.explain, file)

    @app.post("/classify/rows", response_model=list[Verdict], **guarded)
    async def classify_rows(rows: Rows) -> Response:
        """A verdict for each row. Its `id` is the row's, or else its position."""
        return await answer(service.classify, rows)

    @app.post("/explain/rows", response_model=list[Explained], **guarded)
    async def explain_rows(rows: Rows) -> Response:
        """The same, with each verdict's evidence."""
        return await answer(service.explain, rows)

    @app.get("/model", **guarded)
    def model() -> dict[str, Any]:
        """What `kinsift info` shows."""
        return summary(service.model)

    @app.get("/health", responses={503: {"model": Health, "description": "The collection cannot be written."}})
    def health(response: Response) -> Health:
        """`stale` is true while the model file on disk does not open, and the last good model answers."""
        service.latest()
        usable = service.collection_fault() is None
        response.status_code = 200 if usable else 503
        stale = service.reload_error is not None
        return Health(status="ok" if usable else "failing", reloads=service.reloads, stale=stale)

    @app.get("/metrics", response_class=PlainTextResponse, responses={401: {}, 403: {}}, dependencies=bearer)
    def metrics() -> Response:
        """In Prometheus's text format."""
        return PlainTextResponse(prometheus.generate_latest(registry))

    routes = page_routes(workbench, policy, turns, lambda verdict: verdicts.labels(verdict).inc())
    app.include_router(routes, include_in_schema=False)
    app.add_exception_handler(KinsiftError, lambda _, error: AsciiJSON({"detail": str(error)}, 409))
    app.add_exception_handler(ClientDisconnect, lambda *_: AsciiJSON({"detail": "the upload was cut short"}, 400))
    app.add_exception_handler(RequestValidationError, _invalid)
    return app


def _invalid(_: Request, error: Any) -> Response:
    first = error.errors()[0]
    return AsciiJSON({"detail": printable(f"{'.'.join(map(str, first['loc'][:3]))}: {first['msg']}")}, 422)
