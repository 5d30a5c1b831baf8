"""The app's server: where it listens, and who may use it."""

import base64
import errno
import ipaddress
import os
import secrets
import signal
import socket
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import uvicorn
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from common.errors import UserError
from common.system.commands import print_json
from common.system.progress import log

if TYPE_CHECKING:
    from common.serving.predictor import Predictor
    from common.serving.web import Page

USUAL_PORTS = range(7860, 7960)
TOKEN_VARIABLE = "OPTOTYPE_TOKEN"  # not a flag, which other users could read in the list of processes
SHORTEST_TOKEN = 16


def bind(host: str, port: int | None) -> socket.socket:
    """Quick, so that a mistake shows before the model is loaded."""
    try:
        family, *_, (address, *_) = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError) as error:
        raise UserError(f"--host={host} is not an address ({error}).") from error
    if not ipaddress.ip_address(address).is_loopback and len(_token()) < SHORTEST_TOKEN:
        raise UserError(
            f"Other machines could reach --host={host}, so it needs a token of {SHORTEST_TOKEN} characters "
            f"or more: export {TOKEN_VARIABLE}=$(openssl rand -hex 16)"
        )
    ports = USUAL_PORTS if port is None else [port]
    for number in ports:
        try:
            return socket.create_server((address, number), family=family)
        except (OSError, OverflowError) as error:
            if number == ports[-1] or getattr(error, "errno", None) != errno.EADDRINUSE:
                raise UserError(
                    f"Cannot listen on port {number} of {host}: {error}. Give another --port or --host."
                ) from error
    raise AssertionError


def serve(listener: socket.socket, page: Callable[[], "Page"], predictor: "Predictor[Any]") -> None:
    """Runs until it is stopped."""
    from fastapi import FastAPI

    from common.serving import http, web  # before the page, since it turns off Gradio's analytics

    address, port, *_ = listener.getsockname()
    url = f"http://{f'[{address}]' if ':' in address else address}:{port}/"

    @asynccontextmanager
    async def announce(_: FastAPI) -> AsyncIterator[None]:
        print_json({"url": url})
        log.info("Open %s in a browser, or POST pictures to %spredict. Ctrl-C stops.", url, url)
        yield

    # Or a reply's body would wait 40 ms for its head to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the uploads are deleted
    with tempfile.TemporaryDirectory(prefix="optotype-") as uploads:
        app = FastAPI(routes=[*http.Service(predictor).routes], lifespan=announce, openapi_url=None)
        web.mount(app, page(), predictor, uploads)
        guarded = Guard(app, _token()) if _token() else app
        config = uvicorn.Config(guarded, log_level="critical", ws="none", timeout_graceful_shutdown=2)
        uvicorn.Server(config).run([listener])


@dataclass
class Guard:
    """Programs give the token as a bearer's. A browser asks for it as the password, with any name."""

    app: ASGIApp
    token: bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        from common.serving.http import refusal

        if scope["type"] == "lifespan" or scope["path"] == "/health" or self._admits(Headers(scope=scope)):
            return await self.app(scope, receive, send)
        advice = "Give the token, as the password or as 'Authorization: Bearer TOKEN'."
        return await refusal(401, advice, {"WWW-Authenticate": 'Basic realm="optotype"'})(
            scope, receive, send
        )

    def _admits(self, headers: Headers) -> bool:
        scheme, _, given = headers.get("authorization", "").encode("latin-1").partition(b" ")
        if scheme.lower() == b"basic":
            with suppress(ValueError):
                given = base64.b64decode(given).partition(b":")[2]
        return secrets.compare_digest(given, self.token)


def _token() -> bytes:
    return os.fsencode(os.environ.get(TOKEN_VARIABLE, "").strip())
