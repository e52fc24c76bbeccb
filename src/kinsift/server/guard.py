"""What a request must pass before any work is done for it."""

from __future__ import annotations

import asyncio
import hmac
import ipaddress
import os
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kinsift.errors import InputError

OPEN_PATHS = ("/", "/health", "/openapi.json")
UPLOAD_SECONDS = 120


@dataclass(frozen=True)
class Policy:
    address: str = "127.0.0.1"
    token: str | None = None
    hosts: tuple[str, ...] = ()  # names by which clients may call the service, besides localhost and its address
    upload_bytes: int = 128 << 20
    queue: int = 64

    def __post_init__(self) -> None:
        if not self.token and not _is_loopback(self.address):
            raise InputError(f"{self.address} is reachable from other machines: set KINSIFT_TOKEN to a secret first")

    def allows_host(self, header: str) -> bool:
        """A page can point a name of its own at this machine, but not a bare address."""
        try:
            name = urlsplit(f"//{header}").hostname or ""
        except ValueError:
            return False
        if _is_loopback(name) or name in map(str.lower, (*self.hosts, self.address)):
            return True
        return _address(name) is not None and not _is_loopback(self.address)


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def _is_loopback(name: str) -> bool:
    address = _address(name)
    return name == "localhost" if address is None else address.is_loopback


class Guard:
    """ASGI middleware. It counts on the event loop's one thread."""

    def __init__(self, app: ASGIApp, policy: Policy) -> None:
        self.app, self.policy, self.waiting = app, policy, 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
        elif refusal := self._refusal(scope):
            await JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)(scope, receive, send)
        else:
            work = scope["method"] == "POST"
            self.waiting += work
            try:
                await self.app(scope, self._limited(receive), send)
            finally:
                self.waiting -= work

    def _refusal(self, scope: Scope) -> HTTPException | None:
        headers, policy = Headers(scope=scope), self.policy
        host = headers.get("host", "")
        if not policy.allows_host(host):
            return HTTPException(403, "this Host is not the service's: to allow it, start with --allow-host")
        if "origin" in headers and headers["origin"].lower() not in (
            f"http://{host}".lower(),
            f"https://{host}".lower(),
        ):
            return HTTPException(403, "requests from other sites' pages are refused")
        if policy.token and scope["path"] not in OPEN_PATHS:
            scheme, _, token = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(
                token.encode("latin-1"), os.fsencode(policy.token)
            ):
                return HTTPException(
                    401, "send the token as: Authorization: Bearer TOKEN", {"WWW-Authenticate": "Bearer"}
                )
        if int(headers.get("content-length", 0)) > policy.upload_bytes:
            return self._too_large()
        if scope["method"] == "POST" and self.waiting >= policy.queue:
            return HTTPException(503, f"past the limit of {policy.queue} requests at once", {"Retry-After": "1"})
        return None

    def _too_large(self) -> HTTPException:
        return HTTPException(413, f"past the upload limit of {self.policy.upload_bytes:,} bytes")

    def _limited(self, receive: Receive) -> Receive:
        """A chunked body states no length, and a stalled one would hold its place in the queue for ever."""
        size = 0
        deadline: float | None = asyncio.get_running_loop().time() + UPLOAD_SECONDS

        async def limited() -> Message:
            nonlocal size, deadline
            try:
                async with asyncio.timeout_at(deadline):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, f"past the upload limit of {UPLOAD_SECONDS} seconds") from None
            size += len(message.get("body", b""))
            if size > self.policy.upload_bytes:
                raise self._too_large()
            if not message.get("more_body"):
                deadline = None  # a streamed reply goes on listening for the client to leave
            return message

        return limited
