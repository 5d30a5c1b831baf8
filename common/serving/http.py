"""`POST /predict` and `/health`, for programs."""

import asyncio
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from common.serving.predictor import Predictor, as_row
from common.system.progress import log

MOST_MEGABYTES = 50  # of one request
MOST_PICTURES = 256  # in one request
MOST_REQUESTS = 64  # being sent, waiting or being answered
SENDING_SECONDS = 120  # or a client that has stalled would keep its place for ever


class Upload(NamedTuple):
    content: bytes
    name: str


@dataclass(eq=False)
class _Waiting:
    pictures: list[Upload] | None = None  # None while they are being sent
    outcomes: list[Any] | None = None


class Service:
    """Requests that arrive while the model is busy make its next batch, so a lone one never waits."""

    def __init__(self, predictor: Predictor[Any]) -> None:
        self._predictor, self._turn = predictor, asyncio.Lock()
        self._queue: list[_Waiting] = []
        self.routes = [Route("/predict", self.predict, methods=["POST"]), Route("/health", self.health)]

    async def health(self, _: Request) -> JSONResponse:
        limits = {"megabytes": MOST_MEGABYTES, "pictures": MOST_PICTURES, "requests": MOST_REQUESTS}
        return JSONResponse({"status": "ok", "requests": len(self._queue), "limits": limits})

    async def predict(self, request: Request) -> JSONResponse:
        if len(self._queue) >= MOST_REQUESTS:
            return refusal(503, f"{MOST_REQUESTS} requests are waiting. Try again.", {"Retry-After": "1"})
        self._queue.append(own := _Waiting())
        try:
            async with asyncio.timeout(SENDING_SECONDS):
                own.pictures = await _receive(request)
            async with self._turn:
                if own.outcomes is None:
                    await self._answer_all()
            answered = zip(own.pictures, own.outcomes or (), strict=True)
            rows = [as_row(picture.name, outcome) for picture, outcome in answered]
            return JSONResponse(rows, 422 if any("error" in row for row in rows) else 200)
        except HTTPException as error:
            return refusal(error.status_code, error.detail)
        except (TimeoutError, ClientDisconnect):
            return refusal(408, f"The request did not arrive whole within {SENDING_SECONDS} seconds.")
        except Exception:  # the server's own log is off
            log.exception("A request to /predict failed.")
            return refusal(500, "The model failed. The server's log says why.")
        finally:
            self._queue.remove(own)

    async def _answer_all(self) -> None:
        batch = {each: each.pictures for each in self._queue if each.pictures and each.outcomes is None}
        stream = self._predictor.stream([each.content for pictures in batch.values() for each in pictures])
        outcomes = iter(await asyncio.to_thread(lambda: list(stream)))
        for waiting, pictures in batch.items():
            waiting.outcomes = list(islice(outcomes, len(pictures)))


def refusal(status: int, message: str, headers: dict[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"error": message}, status, headers)


async def _receive(request: Request) -> list[Upload]:
    """The files of a form, or the body as one picture."""
    too_large = HTTPException(413, f"A request may have {MOST_MEGABYTES} MB at most. Send smaller ones.")
    if int(request.headers.get("content-length", 0)) > MOST_MEGABYTES * 10**6:
        raise too_large
    received = 0

    async def counted() -> Any:  # a chunked request states no length
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        if received > MOST_MEGABYTES * 10**6:
            raise too_large
        return message

    limited = Request(request.scope, counted)
    if not request.headers.get("content-type", "").startswith("multipart/form-data"):
        return [Upload(await limited.body(), request.query_params.get("name", "picture"))]
    async with limited.form(max_files=MOST_PICTURES) as form:
        files = [part for _, part in form.multi_items()]
        if not files or not all(isinstance(file, UploadFile) for file in files):
            raise HTTPException(400, "Every part of the form must be a file, as in: curl -F file=@photo.jpg")
        return [
            Upload(await file.read(), file.filename or "picture")
            for file in files
            if isinstance(file, UploadFile)
        ]
