"""The checks that every request passes before a route sees it, and the form of every answer."""

import ipaddress
import logging
import secrets
import traceback
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import urlsplit

from pydantic_core import to_json
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ann_knn.server.schemas import MAX_BYTES

JSON = "application/json"
OPEN_PATH = "/health"
LONGEST_ERROR = 1000  # characters; a message may quote what was sent
TOO_LARGE = f"The body is over the limit of {MAX_BYTES // 2**20} MB. Send fewer rows at a time."

log = logging.getLogger("ann_knn.server")


def json_response(
    value: object, status: int = HTTPStatus.OK, headers: Mapping[str, str] | None = None
) -> Response:
    """Return an answer. NaN becomes null, bytes become Base64, and dates become ISO text."""
    content = to_json(value, inf_nan_mode="null", bytes_mode="base64", fallback=str)
    return Response(content, status, headers, JSON)


def error_response(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    """Return a refusal."""
    text = message[:LONGEST_ERROR].encode(errors="backslashreplace").decode()
    return json_response({"error": text}, status, headers)


def is_loopback(host: str) -> bool:
    """Say whether a host name or an address can only mean this machine."""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


class Guard:
    """Refuses requests from web pages, without the token, or over the limit.

    A page can make a browser call a local server in two ways. It can post a form, which cannot
    have JSON's content type, or it can point its own name here, which shows in the Host header.
    """

    def __init__(self, app: ASGIApp, token: str | None, is_local: bool) -> None:
        self._app, self._is_local = app, is_local
        self._token = None if token is None else token.encode(errors="surrogateescape")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answer one request."""
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        refusal = self._refusal(scope)
        if refusal is not None:
            await refusal(scope, receive, send)
            return
        try:
            await self._app(scope, _limited(receive), send)
        except Exception as error:
            # The error's own message could quote the request, so only its place is logged.
            place = "".join(traceback.format_tb(error.__traceback__))
            log.error("A request failed with %s:\n%s", type(error).__name__, place)
            message = "The server failed on this request. Its log says where."
            await error_response(HTTPStatus.INTERNAL_SERVER_ERROR, message)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        if self._is_local and not is_loopback(_host_name(headers.get("host", ""))):
            message = "The Host header names another machine. Call localhost or 127.0.0.1."
            return error_response(HTTPStatus.BAD_REQUEST, message)
        if scope["path"] != OPEN_PATH and not self._has_token(headers):
            message = "The token is missing or wrong. Send the header Authorization: Bearer TOKEN."
            return error_response(HTTPStatus.UNAUTHORIZED, message, {"WWW-Authenticate": "Bearer"})
        if int(headers.get("content-length", 0)) > MAX_BYTES:
            return error_response(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, TOO_LARGE)
        return None

    def _has_token(self, headers: Headers) -> bool:
        if self._token is None:
            return True
        scheme, _, given = headers.get("authorization", "").partition(" ")
        is_right = secrets.compare_digest(given.strip().encode("latin-1"), self._token)
        return is_right and scheme.lower() == "bearer"


def check_content_type(headers: Headers) -> None:
    """Refuse a body that does not say that it is JSON."""
    if headers.get("content-type", "").partition(";")[0].strip().lower() != JSON:
        message = f"The body must be JSON. Send the header Content-Type: {JSON}."
        raise HTTPException(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, message)


def _host_name(header: str) -> str:
    try:
        parts = urlsplit(f"//{header}")
    except ValueError:
        return ""
    return "" if parts.username is not None else parts.hostname or ""


def _limited(receive: Receive) -> Receive:
    """A body that comes in chunks states no length, so it is counted as it is read."""
    size = 0

    async def counted() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > MAX_BYTES:
            raise HTTPException(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, TOO_LARGE)
        return message

    return counted
