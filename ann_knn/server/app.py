"""The routes, and their OpenAPI description."""

import asyncio
import json
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from importlib.metadata import version
from time import perf_counter
from typing import Any

from fastapi import FastAPI, Request, Response
from pydantic import BaseModel, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from ann_knn.errors import AnnKnnError, InputError, Option
from ann_knn.index import Index
from ann_knn.server import answers, schemas
from ann_knn.server.guard import (
    JSON,
    OPEN_PATH,
    Guard,
    check_content_type,
    error_response,
    json_response,
)
from ann_knn.support import threads
from ann_knn.support.types import Json

# Handing a request to a thread takes about as long as a quick search. So one plain query is
# answered on the event loop, for as long as the last of them took less than this.
QUICK_SECONDS = 0.002
SMALL_BYTES = 64 * 2**10  # of a body that is parsed on the event loop
PLAIN_FIELDS = {"vectors", "k"}
LARGEST_PLAIN_K = 100
MAX_WRITERS = 2
REFUSALS = (400, 401, 403, 413, 415, 503)
ABOUT = (
    f"A body is JSON of at most {schemas.MAX_BYTES // 2**20} MB. It has at most "
    f"{schemas.MAX_ROWS:,} queries or rows, and asks for at most {schemas.MAX_RESULTS:,} "
    "neighbours in all."
)


@dataclass
class Service:
    """The index that requests go to. A request reads it once, so it may be replaced at any time."""

    index: Index
    is_writable: bool
    # Changes take turns anyway, and waiting ones must not use up the threads that queries need.
    writers: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(MAX_WRITERS))


@dataclass
class Operation:
    """A route that takes a JSON body."""

    answer: Callable[[Index, Any], Json]
    request: type[BaseModel]
    response: Any
    writes: bool = False
    quick_on: int | None = None  # the id of the index on which the last plain query was quick

    async def handle(self, service: Service, request: Request, workers: int) -> Response:
        """Check a request, and answer it without holding up the others."""
        check_content_type(request.headers)
        if self.writes and not service.is_writable:
            message = "This server is read-only. Start it with --writable to allow changes."
            raise HTTPException(HTTPStatus.FORBIDDEN, message)
        content = await request.body()
        if len(content) <= SMALL_BYTES:
            body = self._parsed(content)
        else:
            body = await run_in_threadpool(self._parsed, content)
        index = service.index
        is_plain = not self.writes and _is_one_plain_query(body)

        def respond() -> Response:
            start = perf_counter()
            response = json_response(self.answer(index, body))
            if is_plain:
                self.quick_on = id(index) if perf_counter() - start < QUICK_SECONDS else None
            return response

        def respond_on_thread() -> Response:
            with threads.at_most(workers):  # a new thread does not inherit the limit
                return respond()

        if is_plain and self.quick_on == id(index):
            with suppress(threads.WouldBlockError), threads.without_blocking():
                return respond()
        async with service.writers if self.writes else nullcontext():
            return await run_in_threadpool(respond_on_thread)

    def _parsed(self, content: bytes) -> Any:
        try:
            return self.request.model_validate_json(content)
        except ValidationError as invalid:
            error = invalid.errors(include_input=False)[0]
            place = ".".join(str(part) for part in error["loc"]) or "the body"
            raise InputError(f"{place}: {error['msg']}. /docs describes each field.") from None


def _is_one_plain_query(body: Any) -> bool:
    is_one = len(getattr(body, "vectors", None) or ()) == 1
    is_shallow = (getattr(body, "k", None) or 0) <= LARGEST_PLAIN_K
    return is_one and is_shallow and body.model_fields_set <= PLAIN_FIELDS


def create_app(service: Service, token: str | None, is_local: bool) -> FastAPI:
    """Return the application. `is_local` says that it listens on loopback alone."""
    app = FastAPI(
        title="ann-knn",
        version=version("ann-knn"),
        description=ABOUT,
        redoc_url=None,
        redirect_slashes=False,
        responses={status: {"model": schemas.Error} for status in REFUSALS},
    )
    operations = {
        "/search": Operation(answers.search, schemas.Search, schemas.Hits),
        "/get": Operation(answers.get, schemas.Get, schemas.Records),
        "/predict": Operation(
            answers.predict, schemas.Predict, schemas.Predictions | schemas.Estimates
        ),
        "/add": Operation(answers.add, schemas.Add, schemas.Added, writes=True),
        "/update": Operation(answers.update, schemas.Update, schemas.Changed, writes=True),
        "/remove": Operation(answers.remove, schemas.Remove, schemas.Changed, writes=True),
    }
    security: Json = {"security": [{"token": []}]} if token else {}
    for path, operation in operations.items():
        _add_route(app, path, operation, service, security)

    @app.get("/info", response_model=dict[str, Any], openapi_extra=security)
    def info() -> Response:
        """Describe the index, as `ann-knn info --json` does."""
        return json_response(service.index.info())

    @app.get(OPEN_PATH, response_model=schemas.Health)
    async def health() -> Response:
        """Show that the server is answering. This needs no token."""
        return json_response({"status": "ok"})

    for error in (AnnKnnError, HTTPException, ClientDisconnect):
        app.add_exception_handler(error, _refused)
    app.add_middleware(Guard, token=token, is_local=is_local)
    if token:
        schemes = {"token": {"type": "http", "scheme": "bearer"}}
        app.openapi()["components"]["securitySchemes"] = schemes
    return app


def _add_route(
    app: FastAPI, path: str, operation: Operation, service: Service, security: Json
) -> None:
    workers = threads.count()

    async def route(request: Request) -> Response:
        return await operation.handle(service, request, workers)

    body = {"required": True, "content": {JSON: {"schema": operation.request.model_json_schema()}}}
    app.post(
        path,
        name=operation.answer.__name__,
        description=operation.answer.__doc__,
        response_model=operation.response,
        openapi_extra={"requestBody": body} | security,
    )(route)


async def _refused(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return error_response(error.status_code, error.detail, error.headers)
    if not isinstance(error, AnnKnnError):
        return error_response(HTTPStatus.BAD_REQUEST, str(error))
    is_input = isinstance(error, InputError)
    status = HTTPStatus.BAD_REQUEST if is_input else HTTPStatus.SERVICE_UNAVAILABLE
    return error_response(status, error.message(_as_field))


def _as_field(option: Option) -> str:
    return option.name if option.value is None else f'"{option.name}": {json.dumps(option.value)}'
